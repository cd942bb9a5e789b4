#include "supervisor/broker/storage/catalog.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/random.h>

#include "lib/clock.h"
#include "lib/list_sort.h"
#include "lib/log.h"
#include "lib/text/ascii.h"
#include "supervisor/broker/later.h"
#include "supervisor/broker/policy/admission.h"
#include "supervisor/broker/storage/record.h"
#include "supervisor/broker/template/shares.h"
#include "supervisor/broker/template/stock.h"

static const char *const nouns[ITEM_KINDS] = {
	[ITEM_PAUSED] = "paused sandbox", [ITEM_CHECKPOINT] = "checkpoint",
	[ITEM_VOLUME] = "volume",	  [ITEM_TEMPLATE] = "template",
	[ITEM_LAYER] = "layer",		  [ITEM_UPLOAD] = "upload",
};

bool catalog_is_ready(const struct broker *b, struct refusal *obstacle)
{
	return b->catalog.listed ||
	       refuse(obstacle, REFUSED_NOT_READY, "the node does not know what it has stored: %s",
		      b->node.state.disks > 0 ? "its depot is starting" :
						"it has no state disk; `kiln status` says why");
}

bool catalog_defers(struct broker *b, const struct broker_msg *m)
{
	struct refusal unused;

	return !b->catalog.listed && b->node.state.disks > 0 && later_ask(b, m, "", &unused);
}

struct entry *catalog_get(const struct broker *b, const char *id)
{
	list_for_each(struct entry, e, &b->catalog.entries)
		if (strcmp(e->item.id, id) == 0)
			return e;
	return NULL;
}

struct entry *catalog_find(const struct broker *b, const char *tenant, enum item_kind kind,
			   const char *name)
{
	struct entry *named = NULL;

	list_for_each(struct entry, e, &b->catalog.entries) {
		if (e->item.kind != kind || !entry_is_shown(e) ||
		    strcmp(e->item.tenant, tenant) != 0)
			continue;
		if (strcmp(e->item.id, name) == 0)
			return e;
		if (name[0] && strcmp(e->name, name) == 0)
			named = e;
	}
	return named;
}

struct entry *catalog_need(const struct broker *b, const char *tenant, enum item_kind kind,
			   const char *name, struct refusal *obstacle)
{
	if (!catalog_is_ready(b, obstacle))
		return NULL;

	struct entry *e = catalog_find(b, tenant, kind, name);

	if (!e)
		refuse(obstacle, kind == ITEM_VOLUME ? REFUSED_NO_VOLUME : REFUSED_NO_CHECKPOINT,
		       "the %s %s was not found", nouns[kind], name);
	return e;
}

bool entry_is_seen_by(const struct broker *b, const struct entry *e, const struct peer *peer)
{
	const struct viewer viewer = viewer_of(b, peer);
	struct refusal unused;

	if (viewer.blind || viewer.guest || strcmp(e->item.tenant, viewer.tenant) != 0)
		return false;
	if (viewer.key && e->item.kind == ITEM_VOLUME)
		return admission_judge_volume(b, peer, e->name, false, &unused);
	for (uint32_t i = 0; viewer.key && i < e->key_count; i++)
		if (strcmp(e->keys[i], viewer.key) == 0)
			return true;
	return !viewer.key;
}

struct entry *catalog_need_checkpoint(const struct broker *b, const struct peer *peer,
				      const char *name, struct refusal *obstacle)
{
	struct entry *e = catalog_need(b, peer->tenant, ITEM_CHECKPOINT, name, obstacle);

	if (!e || entry_is_seen_by(b, e, peer))
		return e;
	refuse(obstacle, REFUSED_NO_CHECKPOINT, "the checkpoint %s was not found", name);
	return NULL;
}

void refuse_damaged(struct refusal *refusal, enum item_kind kind, const char *name)
{
	const struct refusal cause = *refusal;

	if (cause.reason == REFUSED_DAMAGED)
		refuse(refusal, REFUSED_DAMAGED, "the %s %s is damaged: %s", nouns[kind], name,
		       cause.message);
}

bool entry_is_settled(const struct entry *e, struct refusal *obstacle)
{
	const char *name = e->item.kind == ITEM_PAUSED ? e->sandbox : e->name;

	return e->transit.stage == TRANSIT_NONE ||
	       refuse(obstacle, REFUSED_BUSY, "the %s %s is being moved %s the node %s",
		      nouns[e->item.kind], name[0] ? name : e->item.id,
		      e->transit.stage == TRANSIT_ARRIVING ? "from" : "to", e->transit.node);
}

bool entry_is_whole(const struct entry *e, struct refusal *obstacle)
{
	return entry_is_sound(e, obstacle) && entry_is_settled(e, obstacle);
}

bool entry_is_sound(const struct entry *e, struct refusal *obstacle)
{
	const char *name = e->item.kind == ITEM_PAUSED ? e->sandbox : e->name;

	if (!e->item.problem[0])
		return true;
	refuse(obstacle, REFUSED_DAMAGED, "%s", e->item.problem);
	refuse_damaged(obstacle, e->item.kind, name[0] ? name : e->item.id);
	return false;
}

bool entry_read(const struct entry *e, struct record *record, struct refusal *obstacle)
{
	struct error err;
	int r = record_parse(e->item.record, e->item.tenant, record, &err);

	return r == 0 ||
	       refuse(obstacle, r == -ENOMEM ? REFUSED_BUSY : REFUSED_DAMAGED, "%s", err.text);
}

bool item_begin(struct item *item, enum item_kind kind, const char *tenant,
		struct refusal *obstacle)
{
	static const char alphabet[] = ITEM_ID_ALPHABET;
	uint8_t random[SANDBOX_ID_RANDOM];

	*item = (struct item){ .kind = kind, .created_ms = realtime_ms() };
	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		return refuse(obstacle, REFUSED_BUSY, "make an id: %m");
	for (size_t i = 0; i < sizeof(random); i++)
		item->id[i] = alphabet[random[i] % (sizeof(alphabet) - 1)];
	snprintf(item->tenant, sizeof(item->tenant), "%.*s", TENANT_NAME_MAX, tenant);
	return true;
}

bool item_name_is_sound(const char *name, struct refusal *obstacle)
{
	return (isalnum((unsigned char)name[0]) && !name[strspn(name, ALPHANUMERIC "._-")]) ||
	       refuse(obstacle, REFUSED_INVALID,
		      "a name is 1 to %d letters, digits, dots, dashes and underscores, and starts "
		      "with a letter or a digit",
		      ITEM_NAME_SIZE - 1);
}

static int compare_entries(const struct list *a, const struct list *b)
{
	const struct item *x = &container_of(a, struct entry, node)->item;
	const struct item *y = &container_of(b, struct entry, node)->item;

	if (x->created_ms != y->created_ms)
		return x->created_ms < y->created_ms ? -1 : 1;
	return strcmp(x->id, y->id);
}

static int compare_versions(const struct list *a, const struct list *b)
{
	const struct stock *x = container_of(a, struct stock, node);
	const struct stock *y = container_of(b, struct stock, node);
	const struct item *older = &x->entry->item, *newer = &y->entry->item;
	int by_age = (older->created_ms < newer->created_ms) -
		     (older->created_ms > newer->created_ms);

	return strcmp(x->name, y->name) ?: by_age ?: strcmp(older->id, newer->id);
}

size_t entry_cost_bytes(const struct item *item)
{
	return sizeof(struct entry) + item->record.len +
	       (item->kind == ITEM_PAUSED ?
			sizeof(struct sandbox) + sizeof(struct standing) + item->record.len :
			0) +
	       (kind_is_stock(item->kind) ? sizeof(struct stock) : 0);
}

/* One whose record cannot be read goes by its id, so that it can be seen and removed. */
static int read_stock(struct entry *e)
{
	struct stock *s = e->stock = malloc(sizeof(*s));
	struct error err;

	if (!s)
		return -ENOMEM;

	int r = stock_parse(e->item.record, s, &err);

	if (r == 0 && s->kind != e->item.kind)
		r = fail(&err, -EBADMSG, "its record is of another kind of item");
	if (r < 0) {
		*s = (struct stock){ .kind = e->item.kind };
		memcpy(s->name, e->item.id, sizeof(e->item.id));
		memcpy(s->version, e->item.id, sizeof(e->item.id));
		if (!e->item.problem[0])
			memcpy(e->item.problem, err.text, sizeof(e->item.problem));
	}
	s->entry = e;
	list_init(&s->node);
	memcpy(e->name, s->name, sizeof(e->name) - 1);
	return r;
}

/* After it has come or gone. */
static void note_change(struct catalog *c, const struct item *item)
{
	c->versions_changed |= item->kind == ITEM_TEMPLATE;
	if (c->listed && (kind_is_stock(item->kind) || item->root_serial || item->base_serial))
		shares_count(c);
}

static void add_stock(struct catalog *c, struct stock *s)
{
	if (s->kind != ITEM_TEMPLATE)
		list_append(&c->cache, &s->node);
	else if (c->listed)
		list_insert_sorted(&c->versions, &s->node, compare_versions);
	else
		list_append(&c->versions, &s->node);
}

static int read_record(struct entry *e)
{
	cleanup_record struct record record = { .kind = 0 };
	struct error err;
	int r = record_parse(e->item.record, e->item.tenant, &record, &err);

	if (r == 0 && record.kind != e->item.kind)
		r = fail(&err, -EBADMSG, "its record is of another kind of item");
	if (r < 0) {
		if (!e->item.problem[0])
			memcpy(e->item.problem, err.text, sizeof(e->item.problem));
		return r;
	}
	memcpy(e->name, record.name, sizeof(e->name));
	memcpy(e->token, record.token, sizeof(e->token));
	e->labels = record.labels;
	e->transit = record.transit;
	e->vouched = record.vouched;
	if (!record.sandbox)
		return 0;
	memcpy(e->sandbox, record.sandbox->record.id, sizeof(e->sandbox));
	memcpy(e->template, record.sandbox->record.template, sizeof(e->template));
	e->key_count = record.sandbox->standing->key_count;
	memcpy(e->keys, record.sandbox->standing->keys, sizeof(e->keys));
	if (e->item.kind == ITEM_PAUSED && !e->passing) {
		e->paused = record.sandbox;
		e->paused->entry = e;
		e->paused->record.paused = true;
		record.sandbox = NULL;
	}
	return 0;
}

static void set_expiry(struct broker *b, struct entry *e)
{
	struct sandbox_record *r = &e->paused->record;
	uint64_t own_ms = r->lifecycle.retention_ms, node_ms = b->rules.retention_ms;
	uint64_t retention_ms = MIN(own_ms ?: node_ms, node_ms ?: own_ms);

	r->expires_ms = retention_ms ? e->item.created_ms + retention_ms : 0;
	if (retention_ms)
		b->catalog.due_ms = 0;
}

void catalog_review_expiry(struct broker *b)
{
	list_for_each(struct entry, e, &b->catalog.entries)
		if (e->paused)
			set_expiry(b, e);
}

void catalog_put(struct broker *b, const struct item *item, bool passing)
{
	struct catalog *c = &b->catalog;
	struct entry *old = c->listed ? catalog_get(b, item->id) : NULL;
	struct entry *e = malloc(sizeof(*e) + item->record.len);

	if (e) {
		*e = (struct entry){ .item = *item,
				     .passing = passing,
				     .doomed = old && old->doomed };
		if (item->record.len > 0)
			memcpy(e->record, item->record.data, item->record.len);
		e->item.record.data = e->record;
	}
	if (!e || (kind_is_stock(item->kind) ? read_stock : read_record)(e) == -ENOMEM) {
		log_line("there is no memory to know of what is stored");
		b->broken = true;
		free(e);
		return;
	}
	if (old)
		catalog_drop(b, old);
	if (e->paused)
		set_expiry(b, e);
	c->count++;
	c->bytes += entry_cost_bytes(item);
	if (c->listed) {
		list_insert_sorted(&c->entries, &e->node, compare_entries);
		if (e->paused)
			sandboxes_add(&b->paused, e->paused);
		if (e->stock)
			add_stock(c, e->stock);
		note_change(c, &e->item);
		return;
	}
	if (e->item.problem[0])
		log_line("the stored item %s is damaged: %s", e->item.id, e->item.problem);
	list_append(&c->entries, &e->node);
}

void catalog_drop(struct broker *b, struct entry *e)
{
	b->catalog.count--;
	b->catalog.bytes -= entry_cost_bytes(&e->item);
	list_remove(&e->node);
	if (e->stock)
		list_remove(&e->stock->node);
	note_change(&b->catalog, &e->item);
	free(e->stock);
	sandbox_free(e->paused);
	explicit_bzero(e->record, e->item.record.len);
	free(e);
}

void catalog_listed(struct broker *b)
{
	list_sort(&b->catalog.entries, compare_entries);
	list_for_each(struct entry, e, &b->catalog.entries) {
		if (e->paused)
			list_append(&b->paused, &e->paused->node);
		if (e->stock)
			add_stock(&b->catalog, e->stock);
	}
	list_sort(&b->catalog.versions, compare_versions);
	shares_count(&b->catalog);
	b->catalog.versions_changed = true;
	list_sort(&b->paused, sandboxes_compare);
	b->catalog.listed = true;
	b->catalog.due_ms = 0;
}

void catalog_clear(struct broker *b)
{
	b->catalog.listed = false;
	list_for_each(struct entry, e, &b->catalog.entries)
		catalog_drop(b, e);
}
