#include "supervisor/broker/template/versions.h"

#include <stdio.h>

#include "supervisor/broker/tell.h"
#include "supervisor/broker/template/templates.h"

#define PLACE_SIZE sizeof(((struct template_version *)0)->place)

struct page {
	struct buf records;
	uint32_t left;
	bool more;
};

static struct page page_begin(uint32_t limit)
{
	static uint8_t room[SANDBOX_PAGE_BYTES];

	return (struct page){ { room, 0, sizeof(room), room, sizeof(room) }, limit, false };
}

static void page_add(struct page *p, const struct template_version *v)
{
	p->more = p->left-- == 0 || wire_encode(template_version_fields, v, &p->records) < 0;
}

static void page_tell(struct broker *b, uint64_t id, const struct page *p)
{
	static struct broker_msg m = { .type = BROKER_TEMPLATES };

	m.id = id;
	m.page.records = buf_span(&p->records);
	m.page.more = p->more;
	tell_gateway(b, &m, NULL);
}

/* Their order as text is the catalog's, since a comma comes before all that a name can have. */
static void place_of(const struct stock *s, char place[PLACE_SIZE])
{
	snprintf(place, PLACE_SIZE, "%s,%016llx%s", s->name,
		 ~(unsigned long long)s->entry->item.created_ms, s->entry->item.id);
}

static void add_version(const struct broker *b, struct page *p, const struct stock *s)
{
	const struct item *item = &s->entry->item;
	struct template_version v = {
		.owner = stock_is_of(s, SHARED_TENANT) ? OWNER_SHARED : OWNER_TENANT,
		.size = { s->spec.cpus, s->spec.memory_bytes, s->spec.disk_bytes,
			  library_warm(b, s) },
		.created_ms = item->created_ms,
		.root_bytes = item->size_bytes,
	};
	struct tags tags;

	library_tags(b, s, &tags);
	v.tags = tags_span(&tags);
	place_of(s, v.place);
	memcpy(v.name, s->name, sizeof(v.name) - 1);
	memcpy(v.version, s->version, sizeof(v.version));
	snprintf(v.problem, sizeof(v.problem), "%s",
		 enlist_configured(b, s->name) ?
			 "one of the node's own templates now has its name" :
			 item->problem);
	page_add(p, &v);
}

static void add_configured(const struct broker *b, struct page *p, const struct template_plan *t)
{
	struct template_version v = { .owner = OWNER_NODE };

	if (!t->problem[0])
		v.size = (struct template_size){ t->spec.cpus, t->spec.memory_bytes,
						 t->spec.disk_bytes, t->warm };
	memcpy(v.name, t->name, sizeof(v.name));
	memcpy(v.problem, t->problem, sizeof(v.problem));
	snprintf(v.place, sizeof(v.place), "%s,", t->name);
	for (uint32_t i = 0; i < b->node.template_count; i++)
		if (b->node.templates[i].state == TEMPLATE_FAILED &&
		    strcmp(b->node.templates[i].name, t->name) == 0)
			memcpy(v.problem, b->node.templates[i].problem, sizeof(v.problem));
	page_add(p, &v);
}

/* The first of the configuration's that is wanted, and whose name is after that one; or NULL. */
static const struct template_plan *configured_after(const struct broker *b,
						    const struct template_request *q,
						    const char *after)
{
	const struct template_plan *first = NULL;

	for (uint32_t i = 0; !q->shared && i < b->node.template_count; i++) {
		const char *name = b->node.templates[i].name;

		if (strcmp(name, after) > 0 && (!first || strcmp(name, first->name) < 0) &&
		    (!q->name[0] || strcmp(name, q->name) == 0))
			first = enlist_configured(b, name) ?: first;
	}
	return first;
}

static bool is_wanted(const struct broker *b, const struct broker_msg *m, const struct stock *s)
{
	const struct template_request *q = &m->library;
	const char *owner = owner_of(&m->peer, q);
	char place[PLACE_SIZE];

	if (!entry_is_shown(s->entry) || (q->name[0] && strcmp(s->name, q->name) != 0) ||
	    !(stock_is_of(s, owner) || stock_is_of(s, SHARED_TENANT)))
		return false;
	place_of(s, place);
	return strcmp(place, q->after) > 0 &&
	       (stock_is_of(s, owner) || !library_first(b, owner, s->name));
}

void versions_list(struct broker *b, const struct broker_msg *m)
{
	const struct template_request *q = &m->library;
	const struct operation op = template_operation(&m->peer, q);
	struct page p = page_begin(q->limit);
	char after[sizeof(q->after)];

	if (!permit(b, m->id, &op))
		return;
	snprintf(after, sizeof(after), "%.*s", (int)strcspn(q->after, ","), q->after);

	const struct template_plan *t = configured_after(b, q, after);

	list_for_each(struct stock, s, &b->catalog.versions) {
		if (p.more || !is_wanted(b, m, s))
			continue;
		for (; t && !p.more && strcmp(t->name, s->name) <= 0;
		     t = configured_after(b, q, t->name))
			add_configured(b, &p, t);
		if (!p.more)
			add_version(b, &p, s);
	}
	for (; t && !p.more; t = configured_after(b, q, t->name))
		add_configured(b, &p, t);
	page_tell(b, m->id, &p);
}

void versions_tell(struct broker *b, uint64_t id, const struct stock *s)
{
	struct page p = page_begin(1);

	if (s)
		add_version(b, &p, s);
	page_tell(b, id, &p);
}

void versions_show(struct broker *b, const struct broker_msg *m)
{
	const struct template_request *q = &m->library;
	const struct template_plan *t = q->shared ? NULL : enlist_configured(b, q->name);
	const struct operation op = template_operation(&m->peer, q);
	struct page p = page_begin(1);
	const struct stock *s = NULL;
	struct refusal obstacle;

	if (!t && !(s = library_find(b, owner_of(&m->peer, q), q->name, &obstacle))) {
		template_refuse(b, m, &obstacle);
		return;
	}
	if (t)
		add_configured(b, &p, t);
	else
		add_version(b, &p, s);
	if (permit(b, m->id, &op))
		page_tell(b, m->id, &p);
}
