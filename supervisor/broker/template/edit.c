#include "supervisor/broker/template/edit.h"

#include "lib/clock.h"
#include "supervisor/broker/storage/removal.h"
#include "supervisor/broker/template/cache.h"
#include "supervisor/broker/template/revision.h"
#include "supervisor/broker/template/templates.h"
#include "supervisor/broker/template/versions.h"

struct edit {
	struct revision revision;
	struct tags tags;
	char item[ITEM_ID_SIZE]; /* the version that the reference meant; empty for all */
	uint64_t deadline_ms;
};

/* Or NULL, and the change has failed. */
static struct stock *version_of(struct broker *b, struct change *c)
{
	const struct entry *e = catalog_get(b, ((struct edit *)c)->item);

	if (e && entry_is_shown(e))
		return e->stock;
	if (catalog_is_ready(b, &c->failure))
		refuse(&c->failure, REFUSED_NO_TEMPLATE, "the template %s was removed meanwhile",
		       c->library.name);
	change_fail(b, c, &c->failure);
	return NULL;
}

static void succeed(struct broker *b, struct change *c, const struct stock *s)
{
	if (change_take_asker(c))
		versions_tell(b, c->asker.id, s);
	change_end(b, c);
}

static void written(struct broker *b, struct change *c)
{
	const struct stock *s;

	if (!revision_stops(b, (struct revision *)c) && (s = version_of(b, c)))
		succeed(b, c, s);
}

static bool resized(const struct broker *b, const struct change *c, const struct stock *s,
		    struct stock *new, struct refusal *obstacle)
{
	const struct template_size *size = &c->library.size;
	struct tags tags;

	*new = *s;
	new->spec.cpus = size->cpus ?: s->spec.cpus;
	new->spec.memory_bytes = size->memory_bytes ?: s->spec.memory_bytes;
	new->spec.disk_bytes = size->disk_bytes ?: s->spec.disk_bytes;
	new->warm = size->warm == WARM_UNSTATED ? library_warm(b, s) : size->warm;
	library_tags(b, s, &tags);
	if (new->warm > 0 && tags.count == 0)
		return refuse(obstacle, REFUSED_CONFLICT,
			      "only a version that has a tag is kept warm; tag it first");
	return library_fits(b, s->entry->item.tenant, &new->spec, new->warm, s, obstacle);
}

static void resize_in_turn(struct broker *b, struct change *c)
{
	const struct stock *s = version_of(b, c);
	struct stock new;

	if (s && resized(b, c, s, &new, &c->failure))
		revision_write(b, (struct revision *)c, s->entry, &new, written);
	else if (s)
		change_fail(b, c, &c->failure);
}

static void resize_baked(struct broker *b, struct change *c)
{
	revision_take_turn(b, (struct revision *)c, resize_in_turn);
}

/* Creates go on at the old size until the new one is known to work. */
static void resize(struct broker *b, struct change *c)
{
	struct revision *r = (struct revision *)c;
	const struct stock *s = version_of(b, c);
	struct stock new;

	if (!s)
		return;
	if (!resized(b, c, s, &new, &c->failure)) {
		change_fail(b, c, &c->failure);
	} else if (same_size(&new.spec, &s->spec)) {
		resize_baked(b, c);
	} else {
		const struct recruit recruit = library_recruit(&new, r->owner, s->entry->item.id);

		revision_bake(b, r, &recruit, resize_baked);
	}
}

static void tag_in_turn(struct broker *b, struct change *c)
{
	struct edit *e = (struct edit *)c;
	struct revision *r = &e->revision;
	const struct stock *s = version_of(b, c);
	struct tags tags = { .count = 0 };

	if (!s)
		return;

	const struct stock *loser = library_pick(b, r->owner, r->name, e->tags.text);
	struct stock new = *s;

	if (!tags_add_all(&tags, s->tags) || !tags_add_all(&tags, tags_span(&e->tags))) {
		tags_refuse(&c->failure);
		change_fail(b, c, &c->failure);
		return;
	}
	/* A return to an old version must not fail for want of room to keep it warm. */
	if (s->tags.len == 0 && s->warm > 0 &&
	    !library_fits(b, r->owner, &s->spec, s->warm, loser, &c->failure))
		new.warm = 0;
	new.tags = tags_span(&tags);
	revision_write(b, r, s->entry, &new, written);
}

static void tag(struct broker *b, struct change *c)
{
	revision_take_turn(b, (struct revision *)c, tag_in_turn);
}

static void untag_next(struct broker *b, struct change *c)
{
	struct edit *e = (struct edit *)c;
	struct revision *r = &e->revision;

	if (revision_stops(b, r) || !change_may_ask(b))
		return;
	for (const struct stock *s = library_first(b, r->owner, r->name); s;
	     s = library_next(b, s)) {
		struct tags kept = { .count = 0 };
		struct stock new = *s;
		const char *each;

		for (struct cursor rest = cursor_of(s->tags); cursor_string(&rest, &each) == 0;)
			if (!tags_have(tags_span(&e->tags), each))
				tags_add(&kept, each);
		new.tags = tags_span(&kept);
		if (new.tags.len < s->tags.len) {
			revision_write(b, r, s->entry, &new, untag_next);
			return;
		}
	}
	succeed(b, c, NULL);
}

static void untag(struct broker *b, struct change *c)
{
	revision_take_turn(b, (struct revision *)c, untag_next);
}

/* A depot that restarts lists them afresh, so this marks them each time. */
static void await_removal(struct broker *b, struct change *c)
{
	struct edit *e = (struct edit *)c;
	bool any_left = !b->catalog.listed;

	if (change_stops(b, c))
		return;
	list_for_each(struct stock, s, &b->catalog.versions) {
		if (s->entry->passing || strcmp(s->name, e->revision.name) != 0 ||
		    !stock_is_of(s, e->revision.owner) ||
		    (e->item[0] && strcmp(s->entry->item.id, e->item) != 0))
			continue;
		cache_discard(b, s);
		any_left = true;
	}
	if (!any_left) {
		succeed(b, c, NULL);
	} else if (monotonic_ms() < e->deadline_ms) {
		change_due(b, e->deadline_ms);
	} else {
		refuse(&c->failure, REFUSED_FAILED,
		       "the template %s is hidden, but is not yet off the disk; the node keeps trying",
		       c->library.name);
		change_fail(b, c, &c->failure);
	}
}

static void remove_versions(struct broker *b, struct change *c)
{
	struct edit *e = (struct edit *)c;

	e->deadline_ms = monotonic_ms() + LATER_MAX_MS;
	e->revision.untidy = !e->item[0];
	revision_take_turn(b, &e->revision, await_removal);
}

static step_fn *const first_steps[TEMPLATE_ACTIONS] = {
	[TEMPLATE_RESIZE] = resize,
	[TEMPLATE_TAG] = tag,
	[TEMPLATE_UNTAG] = untag,
	[TEMPLATE_REMOVE] = remove_versions,
};

/* The version that it is about, or any of the name's if it is about them all. Or NULL, and why. */
static const struct stock *subject_of(const struct broker *b, const struct broker_msg *m,
				      bool *about_all, struct refusal *obstacle)
{
	const struct template_request *q = &m->library;
	const char *owner = owner_of(&m->peer, q);
	char name[TEMPLATE_REF_SIZE];
	bool is_bare = !reference_split(q->name, name);
	const struct stock *any = library_first(b, owner, name);

	*about_all = q->action == TEMPLATE_UNTAG || (q->action == TEMPLATE_REMOVE && is_bare);
	if (any && *about_all)
		return any;
	if (!any && enlist_configured(b, name))
		refuse(obstacle, REFUSED_FORBIDDEN,
		       "%s is one of the node's own templates, which only its configuration changes",
		       name);
	else if (!any && library_first(b, SHARED_TENANT, name))
		refuse(obstacle, REFUSED_FORBIDDEN,
		       "%s is a shared template, which an operator changes with --shared, or ?shared=true",
		       name);
	else
		return library_own(b, owner, q->name, obstacle);
	return NULL;
}

static bool tags_are_right(const struct broker *b, const struct template_request *q,
			   const struct stock *s, struct refusal *obstacle)
{
	const char *each;

	if (!tags_are_sound(q->tags, obstacle))
		return false;
	if (q->tags.len == 0 && (q->action == TEMPLATE_TAG || q->action == TEMPLATE_UNTAG))
		return refuse(obstacle, REFUSED_INVALID, "name at least one tag");
	if (q->action != TEMPLATE_UNTAG)
		return true;
	for (struct cursor rest = cursor_of(q->tags); cursor_string(&rest, &each) == 0;)
		if (!library_pick(b, s->entry->item.tenant, s->name, each))
			return refuse(obstacle, REFUSED_NO_TEMPLATE,
				      "the template %s has no tag \"%s\"", s->name, each);
	return true;
}

static bool has_room(const struct broker *b, const char *tenant, struct refusal *obstacle)
{
	uint32_t count = 0;

	list_for_each(struct change, c, &b->changes.list)
		count += c->release == revision_release && strcmp(c->peer.tenant, tenant) == 0;
	return count < TENANT_EDITS_MAX ||
	       refuse(obstacle, REFUSED_BUSY,
		      "a tenant has at most %d changes to its templates in progress",
		      TENANT_EDITS_MAX);
}

void edit_ask(struct broker *b, const struct broker_msg *m)
{
	const struct template_request *q = &m->library;
	const struct entry *checkpoint = q->action == TEMPLATE_REMOVE && q->or_checkpoint ?
						 catalog_find(b, m->peer.tenant, ITEM_CHECKPOINT,
							      q->name) :
						 NULL;
	struct refusal obstacle;
	struct change *c;
	bool about_all;

	if (checkpoint && entry_is_seen_by(b, checkpoint, &m->peer)) {
		removal_ask_template(b, m, checkpoint);
		return;
	}

	const struct stock *s = subject_of(b, m, &about_all, &obstacle);

	if (!s || !tags_are_right(b, q, s, &obstacle) ||
	    !(about_all || q->action == TEMPLATE_REMOVE || entry_is_whole(s->entry, &obstacle)) ||
	    !has_room(b, m->peer.tenant, &obstacle) ||
	    !(c = change_new(b, sizeof(struct edit), m->peer.tenant, m, first_steps[q->action],
			     &obstacle))) {
		template_refuse(b, m, &obstacle);
		return;
	}

	struct edit *e = (struct edit *)c;

	revision_init(&e->revision, owner_of(&m->peer, q), q->name);
	tags_add_all(&e->tags, q->tags);
	c->library.tags = tags_span(&e->tags);
	if (!about_all)
		c->op.item = memcpy(e->item, s->entry->item.id, sizeof(e->item));
	change_permit(b, c);
}
