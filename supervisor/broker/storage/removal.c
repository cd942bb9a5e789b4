#include "supervisor/broker/storage/removal.h"

#include <stdio.h>

#include "lib/clock.h"
#include "lib/log.h"
#include "supervisor/broker/drain.h"
#include "supervisor/broker/sandbox/find.h"
#include "supervisor/broker/sandbox/life.h"
#include "supervisor/broker/storage/stored.h"
#include "supervisor/broker/tell.h"
#include "supervisor/broker/template/versions.h"

/* Expired ones that are being removed at once. */
#define EXPIRING_MAX 16
/* Retention goes by a clock that may be set. */
#define LOOK_AGAIN_MS 60000

struct removal {
	struct change change;
	char item[ITEM_ID_SIZE]; /* or none, for any save of the sandbox */
	bool complained;
	union { /* for the answer */
		struct sandbox_record sandbox;
		struct stored stored;
	};
};

static void remove_next(struct broker *b, struct change *c);

static void removed(struct broker *b, struct change *c)
{
	struct removal *r = (struct removal *)c;

	if (c->failed && !change_outcome_is_unknown(c) && c->ask.cause != DEPOT_MISSING) {
		if (pending_is_open(&c->asker))
			change_refuse(b, c, &c->failure);
		if (!r->complained)
			log_line("remove the stored item %s: %s", c->ask.item, c->failure.message);
		r->complained = true;
		c->not_before_ms = monotonic_ms() + CHANGE_RETRY_MS;
	}
	change_go(b, c, remove_next);
}

static void answer(struct broker *b, struct removal *r)
{
	static struct broker_msg m = { .type = BROKER_SANDBOX };

	if (r->change.op.library) {
		versions_tell(b, r->change.asker.id, NULL);
		return;
	}
	if (r->change.op.storage) {
		tell_gateway(b, stored_message(r->change.asker.id, &r->stored), NULL);
		return;
	}
	m.id = r->change.asker.id;
	m.sandbox = r->sandbox;
	tell_gateway(b, &m, NULL);
}

static bool others_hold_sandbox(const struct broker *b, const struct change *c)
{
	list_for_each(struct change, other, &b->changes.list)
		if (c->sandbox[0] && !other->kills && strcmp(other->sandbox, c->sandbox) == 0)
			return true;
	return false;
}

static void remove_next(struct broker *b, struct change *c)
{
	struct removal *r = (struct removal *)c;
	struct depot_msg m = { .type = DEPOT_REMOVE };
	struct entry *e = r->item[0] ? catalog_get(b, r->item) :
				       find_paused(b, c->peer.tenant, c->sandbox);

	if (e)
		e->doomed = true;
	if (!b->catalog.listed || others_hold_sandbox(b, c))
		return;
	/* An erasure waits for this, and will tell of the failure itself. */
	if (!e || (c->aborted && r->complained)) {
		if (change_take_asker(c))
			answer(b, r);
		change_end(b, c);
	} else if (monotonic_ms() < c->not_before_ms) {
		change_due(b, c->not_before_ms);
	} else if (!change_needing(b, e->item.id, NULL) && change_may_ask(b)) {
		memcpy(m.item.id, e->item.id, sizeof(m.item.id));
		change_ask(b, c, &m, NULL, removed);
	}
}

/* It is never refused for lack of room: each makes some. Without memory, nothing can be promised. */
static struct removal *begin(struct broker *b, const char *tenant, const struct broker_msg *m)
{
	struct refusal unused;
	struct change *c = change_new(b, sizeof(struct removal), tenant, NULL, remove_next,
				      &unused);

	b->broken |= !c;
	if (c && m)
		change_take_question(b, c, m);
	return (struct removal *)c;
}

static struct removal *begin_item(struct broker *b, const char *tenant, const char *item,
				  const struct broker_msg *m)
{
	struct removal *r = begin(b, tenant, m);
	struct entry *e = catalog_get(b, item);

	if (e)
		e->doomed = true;
	if (r)
		snprintf(r->item, sizeof(r->item), "%s", item);
	return r;
}

void removal_start(struct broker *b, const char *tenant, const char *item)
{
	begin_item(b, tenant, item, NULL);
}

void removal_answer(struct broker *b, const struct broker_msg *m, const struct entry *e)
{
	struct removal *r = begin_item(b, m->peer.tenant, e->item.id, m);

	if (r)
		r->stored = stored_of(b, e);
}

/* By its id: a passing checkpoint, or an item that cannot be reached otherwise. */
static struct entry *find_unlisted(const struct broker *b, const struct broker_msg *m)
{
	struct entry *e = catalog_get(b, m->storage.name);

	if (!e || e->doomed)
		return NULL;
	if (!e->item.tenant[0])
		return peer_is_operator(&m->peer) ? e : NULL;
	if (!entry_is_seen_by(b, e, &m->peer))
		return NULL;
	return e->for_forks || (e->item.kind == ITEM_PAUSED && !e->paused && !e->passing) ? e :
											    NULL;
}

void removal_ask(struct broker *b, const struct broker_msg *m)
{
	struct refusal obstacle;
	const struct entry *e = find_unlisted(b, m) ?:
					catalog_need_checkpoint(b, &m->peer, m->storage.name,
								&obstacle);
	const struct operation op = storage_operation(m, e);

	if (!e || !entry_is_settled(e, &obstacle))
		storage_refuse(b, m, e, &obstacle);
	else if (permit(b, m->id, &op))
		removal_answer(b, m, e);
}

void removal_ask_template(struct broker *b, const struct broker_msg *m, const struct entry *e)
{
	static const struct storage_request as = { STORAGE_REMOVE, .kind = ITEM_CHECKPOINT };
	struct refusal obstacle;
	const struct operation op = { .kind = OPERATION_STORAGE,
				      .peer = &m->peer,
				      .storage = &as,
				      .item = e->item.id,
				      .item_name = e->name[0] ? e->name : NULL,
				      .obstacle = entry_is_settled(e, &obstacle) ? NULL :
										   &obstacle };

	if (permit(b, m->id, &op))
		begin_item(b, m->peer.tenant, e->item.id, m);
}

void removal_kill(struct broker *b, struct sandbox *s, const struct broker_msg *m)
{
	struct removal *r = begin(b, s->record.tenant, m);
	struct entry *e = find_paused(b, s->record.tenant, s->record.id);

	if (!r)
		return;
	list_for_each(struct change, c, &b->changes.list)
		if (strcmp(c->sandbox, s->record.id) == 0)
			change_abort(b, c);
	change_hold(&r->change, s->record.id, true);
	r->change.kills = true;
	r->sandbox = s->record;
	r->sandbox.access_token[0] = r->sandbox.traffic_token[0] = '\0';
	r->sandbox.metadata = span_of(NULL, 0);
	if (e)
		e->doomed = true;
	if (s->asleep)
		life_drop(b, s);
	else if (!s->record.paused)
		life_end(b, s);
}

void removal_kill_unreadable(struct broker *b, struct entry *e, const struct broker_msg *m)
{
	struct removal *r = begin_item(b, m->peer.tenant, e->item.id, m);

	if (r)
		memcpy(r->sandbox.id, r->change.use.pass.sandbox, sizeof(r->sandbox.id));
}

static void expire(struct broker *b, struct sandbox *s)
{
	const struct peer owner = peer_of_tenant(s->record.tenant);
	const struct operation op = { .kind = OPERATION_EXPIRE,
				      .peer = &owner,
				      .template = s->record.template,
				      .sandbox = s->record.id,
				      .standing = s->standing,
				      .detail = "it was paused for as long as it may be" };
	struct refusal never;

	authorise(b->audit, b->trust, &op, &never);
	removal_kill(b, s, NULL);
}

/* The end of any change of a paused sandbox brings this round again. */
void removal_tend(struct broker *b)
{
	uint64_t now_ms = monotonic_ms(), wall_ms = realtime_ms(), wait_ms = NEVER;
	uint32_t expiring = 0;

	if (now_ms < b->catalog.due_ms) {
		change_due(b, b->catalog.due_ms);
		return;
	}
	list_for_each(struct change, c, &b->changes.list)
		expiring += c->kills;
	list_for_each(struct sandbox, s, &b->paused) {
		uint64_t expires_ms = s->record.expires_ms;

		if (expires_ms > wall_ms) {
			wait_ms = MIN(wait_ms, MIN(expires_ms - wall_ms, LOOK_AGAIN_MS));
		} else if (expires_ms && expiring < EXPIRING_MAX && !s->entry->doomed &&
			   s->entry->transit.stage == TRANSIT_NONE && !change_of(b, s->record.id) &&
			   !drain_keeps(b, s)) {
			expire(b, s);
			expiring++;
		}
	}
	b->catalog.due_ms = wait_ms == NEVER ? NEVER : now_ms + wait_ms;
	change_due(b, b->catalog.due_ms);
}
