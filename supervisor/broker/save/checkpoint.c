#include "supervisor/broker/save/checkpoint.h"

#include "lib/clock.h"
#include "supervisor/broker/network/links.h"
#include "supervisor/broker/sandbox/find.h"
#include "supervisor/broker/save/save.h"
#include "supervisor/broker/storage/removal.h"
#include "supervisor/broker/storage/stored.h"
#include "supervisor/broker/tell.h"
#include "supervisor/broker/template/library.h"

struct checkpoint {
	struct change change;
	struct item item;	/* the one that is made first */
	char old[ITEM_ID_SIZE]; /* unless empty, the one that it then takes the place of */
	char sandbox[SANDBOX_ID_SIZE];
};

/* Only a fork has a use for the network, which may hold secrets; and nothing for the tokens. */
static bool record_of(const struct change *c, const struct sandbox *s, struct record *record,
		      struct refusal *obstacle)
{
	if (s->entry ? !entry_read(s->entry, record, obstacle) :
		       !(record->sandbox = sandbox_copy(s)))
		return s->entry ? false : refuse_no_memory(obstacle);

	struct sandbox *copy = record->sandbox;

	record->kind = ITEM_CHECKPOINT;
	memcpy(record->name, c->name, sizeof(record->name));
	copy->record.access_token[0] = copy->record.traffic_token[0] = '\0';
	copy->idempotency = (struct idempotency){ .key = "" };
	if (!c->storage.passing)
		wish_drop(&copy->wish);
	return true;
}

static void keep_for_forks(struct broker *b, struct change *c)
{
	const char *id = ((struct checkpoint *)c)->item.id;
	const struct entry *e = catalog_get(b, id);

	if (e && !e->doomed && pending_is_open(&c->asker) && monotonic_ms() < c->not_before_ms) {
		change_due(b, c->not_before_ms);
		return;
	}
	if (e && !e->doomed)
		removal_start(b, c->peer.tenant, id);
	change_end(b, c);
}

static void finish(struct broker *b, struct change *c, const char *id)
{
	const struct entry *e = catalog_get(b, id);

	if (c->failed || !e) {
		if (!c->failed)
			refuse(&c->failure, REFUSED_NO_CHECKPOINT,
			       "the checkpoint was removed meanwhile");
		change_fail(b, c, &c->failure);
		return;
	}
	if (change_take_asker(c))
		stored_tell(b, c->asker.id, e, false);
	change_end(b, c);
}

static void replaced(struct broker *b, struct change *c)
{
	struct checkpoint *k = (struct checkpoint *)c;

	removal_start(b, c->peer.tenant, k->item.id);
	finish(b, c, k->old);
}

/* The copy takes the old one's id, and so waits until nothing is being made from that. */
static void replace(struct broker *b, struct change *c)
{
	struct checkpoint *k = (struct checkpoint *)c;
	const struct entry *fresh = catalog_get(b, k->item.id), *old = catalog_get(b, k->old);
	cleanup_record struct record record = { .kind = 0 };
	struct depot_msg m = { .item = k->item };

	if (!fresh || !old || old->doomed || !entry_read(fresh, &record, &c->failure)) {
		c->failed = true;
		refuse(&c->failure, REFUSED_CONFLICT,
		       "the checkpoint %s was removed, or the node's depot restarted, meanwhile",
		       c->name);
		replaced(b, c);
	} else if (!change_needing(b, k->old, c) && change_may_ask(b)) {
		m.item.has_memory = fresh->item.has_memory;
		memcpy(m.item.id, k->old, sizeof(m.item.id));
		c->ask.outside_quota = true;
		save_copy(b, c, k->item.id, &m, &record, replaced);
	}
}

static void stored(struct broker *b, struct change *c)
{
	struct checkpoint *k = (struct checkpoint *)c;
	struct entry *e = catalog_get(b, k->item.id);

	if (c->aborted && e)
		removal_start(b, c->peer.tenant, k->item.id);
	if (change_stops(b, c))
		return;
	if (!e || (!c->storage.passing && !k->old[0])) {
		finish(b, c, k->item.id);
		return;
	}
	/* The sandbox is free again. */
	c->op.sandbox = memcpy(k->sandbox, c->sandbox, sizeof(k->sandbox));
	change_let_go(b, c);
	if (k->old[0]) {
		memcpy(c->item, k->old, sizeof(c->item));
		c->replaces = true;
		change_go(b, c, replace);
		return;
	}
	e->for_forks = true;
	if (pending_is_open(&c->asker))
		stored_tell(b, c->asker.id, e, false);
	c->not_before_ms = monotonic_ms() + PASSING_MAX_MS;
	change_go(b, c, keep_for_forks);
}

static void store(struct broker *b, struct change *c)
{
	struct checkpoint *k = (struct checkpoint *)c;
	cleanup_record struct record record = { .kind = 0 };
	struct depot_msg m = { .passing = c->storage.passing || k->old[0] };

	if (change_stops(b, c) || !b->catalog.listed)
		return;

	struct sandbox *s = find_sandbox(b, c->peer.tenant, c->sandbox);

	if (s && !change_has_turn(b, c, save_bound_bytes(s)))
		return;
	if (!s)
		find_refuse(b, c->peer.tenant, c->sandbox, &c->failure);
	else if (!s->entry)
		links_count_sent(b, s);
	if (!s || !record_of(c, s, &record, &c->failure)) {
		change_fail(b, c, &c->failure);
		return;
	}
	k->item.created_ms = realtime_ms();
	k->item.has_memory = !c->storage.disk_only && (!s->entry || s->entry->item.has_memory);
	m.item = k->item;
	if (s->entry)
		save_copy(b, c, s->entry->item.id, &m, &record, stored);
	else
		save_running(b, c, s, &m, &record, stored);
}

static void checked(struct broker *b, struct change *c)
{
	if (c->failed && !c->aborted) {
		refuse_damaged(&c->failure, ITEM_PAUSED, c->sandbox);
		change_fail(b, c, &c->failure);
	} else {
		change_go(b, c, store);
	}
}

/* A copy shares its source's files unread, and forks take a passing one to be whole. */
static void check(struct broker *b, struct change *c)
{
	struct depot_msg m = { .type = DEPOT_CHECK };

	if (change_stops(b, c) || !change_may_ask(b))
		return;

	const struct sandbox *s = find_sandbox(b, c->peer.tenant, c->sandbox);

	if (!s || !s->entry) {
		change_go(b, c, store);
		return;
	}
	memcpy(m.item.id, s->entry->item.id, sizeof(m.item.id));
	m.item.has_memory = s->entry->item.has_memory && !c->storage.disk_only;
	change_ask(b, c, &m, NULL, checked);
}

bool checkpoint_name_is_allowed(const struct broker *b, const char *tenant, const char *name,
				struct refusal *obstacle)
{
	bool taken = library_has_name(b, tenant, name);

	for (uint32_t i = 0; i < b->node.template_count; i++)
		taken |= b->node.templates[i].state != TEMPLATE_UNUSED &&
			 strcmp(b->node.templates[i].name, name) == 0;
	if (taken)
		return refuse(obstacle, REFUSED_CONFLICT,
			      "%s is the name of a template, so no checkpoint can have it", name);
	return item_name_is_sound(name, obstacle);
}

bool checkpoint_is_being_named(const struct broker *b, const char *tenant, const char *name)
{
	list_for_each(struct change, c, &b->changes.list)
		if (strcmp(c->name, name) == 0 && strcmp(c->peer.tenant, tenant) == 0)
			return true;
	return false;
}

static bool may_have_name(const struct broker *b, const struct broker_msg *m,
			  const struct entry **old, struct refusal *obstacle)
{
	const char *name = m->storage.name;

	if (!name[0] || m->storage.passing)
		return true;
	*old = catalog_find(b, m->peer.tenant, ITEM_CHECKPOINT, name);
	/* It would take that template's place for all of the tenant. */
	if (m->peer.key[0] && library_has_name(b, SHARED_TENANT, name))
		return refuse(
			obstacle, REFUSED_CONFLICT,
			"%s is the name of a shared template, so no key's checkpoint can have it",
			name);
	return checkpoint_name_is_allowed(b, m->peer.tenant, name, obstacle) &&
	       (!*old ||
		(m->storage.replace && strcmp((*old)->name, name) == 0 &&
		 entry_is_seen_by(b, *old, &m->peer)) ||
		refuse(obstacle, REFUSED_CONFLICT,
		       "there is a checkpoint %s already; remove it, or choose another name",
		       name));
}

void checkpoint_ask(struct broker *b, const struct broker_msg *m)
{
	const struct storage_request *q = &m->storage;
	struct sandbox *s = find_idle(b, m);
	const struct entry *old = NULL;
	struct refusal obstacle;
	struct item item;
	struct change *c;

	if (!s)
		return;
	if (q->name[0] && checkpoint_is_being_named(b, m->peer.tenant, q->name)) {
		refuse(&obstacle, REFUSED_CONFLICT, "a checkpoint %s is being made", q->name);
		if (!later_ask(b, m, "", &obstacle))
			storage_refuse(b, m, NULL, &obstacle);
		return;
	}
	if (!lacks_writable_volume(s, q->passing ? "forked" : "checkpointed", &obstacle) ||
	    !may_have_name(b, m, &old, &obstacle) || (old && !entry_is_settled(old, &obstacle)) ||
	    (s->entry && !entry_is_whole(s->entry, &obstacle)) ||
	    !item_begin(&item, ITEM_CHECKPOINT, m->peer.tenant, &obstacle) ||
	    !(c = change_new(b, sizeof(struct checkpoint), m->peer.tenant, m, check, &obstacle))) {
		storage_refuse(b, m, NULL, &obstacle);
		return;
	}

	struct checkpoint *k = (struct checkpoint *)c;

	k->item = item;
	if (old)
		memcpy(k->old, old->item.id, sizeof(k->old));
	if (!q->passing)
		memcpy(c->name, q->name, sizeof(c->name));
	change_hold(c, s->record.id, false);
	change_concern(c, s->standing);
	c->op.item = old ? k->old : k->item.id;
	c->op.detail = q->passing ? "for forks" : q->disk_only ? "disk only" : NULL;
	if (change_permit(b, c))
		s->ask_id = 0;
}

void checkpoint_show(struct broker *b, const struct broker_msg *m)
{
	struct refusal obstacle;
	const struct entry *e = catalog_need_checkpoint(b, &m->peer, m->storage.name, &obstacle);
	const struct operation op = storage_operation(m, e);

	if (!e)
		storage_refuse(b, m, NULL, &obstacle);
	else if (permit(b, m->id, &op))
		stored_tell(b, m->id, e, false);
}
