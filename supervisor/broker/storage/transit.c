#include "supervisor/broker/storage/transit.h"

#include <stdio.h>

#include "lib/msg/holding_msg.h"
#include "supervisor/broker/drain.h"
#include "supervisor/broker/policy/brands.h"
#include "supervisor/broker/save/checkpoint.h"
#include "supervisor/broker/save/save.h"
#include "supervisor/broker/storage/holdings.h"
#include "supervisor/broker/storage/removal.h"
#include "supervisor/broker/storage/stored.h"
#include "supervisor/broker/tell.h"
#include "supervisor/broker/volume/claims.h"
#include "supervisor/broker/volume/mount_rules.h"
#include "supervisor/broker/volume/volumes.h"

struct marking {
	struct change change;
	struct transit before;
};

static bool refuse_stage(const struct entry *e, struct refusal *obstacle)
{
	return refuse(obstacle, REFUSED_CONFLICT,
		      "the item %s is %s, or has another ticket; somebody else may be moving it",
		      e->item.id, transit_stage_names[e->transit.stage]);
}

/* A new attempt takes a leaving item over, which leaves the last one's ticket worthless. */
static bool may_follow(const struct entry *e, const struct transit *next, struct refusal *obstacle)
{
	enum transit_stage now = e->transit.stage;
	bool is_own = e->transit.ticket == next->ticket;
	bool follows = false;

	if (next->stage == TRANSIT_LEAVING)
		follows = now == TRANSIT_NONE || now == TRANSIT_LEAVING;
	else if (next->stage == TRANSIT_LEFT)
		follows = is_own && (now == TRANSIT_LEAVING || now == TRANSIT_LEFT);
	else if (next->stage == TRANSIT_NONE)
		follows = is_own && (now == TRANSIT_LEAVING || now == TRANSIT_ARRIVING);
	return follows || refuse_stage(e, obstacle);
}

static bool refuse_in_use(const struct entry *e, struct refusal *obstacle)
{
	return refuse(obstacle, REFUSED_BUSY, "the item %s is in use", e->item.id);
}

/* Its writer goes with it, and is marked first. */
static bool volume_is_still(const struct broker *b, const struct entry *e, struct refusal *obstacle)
{
	const struct sandbox *writer = volumes_writer(b, e);

	if (writer && writer->entry && writer->entry->transit.stage != TRANSIT_NONE)
		return true;
	if (volumes_hold(b, e->item.id, e->name, obstacle) != HOLD_NONE)
		return writer ? false : refuse_in_use(e, obstacle);
	list_for_each(struct claim, claim, &b->volumes.claims)
		if (mounts_writable_bay(&claim->mounts, e->item.id) >= 0)
			return refuse_in_use(e, obstacle);
	return true;
}

/* Nothing that has begun can still change it. */
static bool is_still(struct broker *b, const struct entry *e, struct refusal *obstacle)
{
	const char *tenant = e->item.tenant;

	if (e->item.kind == ITEM_VOLUME)
		return brands_of(b, e) == e->labels ? volume_is_still(b, e, obstacle) :
						      refuse_in_use(e, obstacle);
	if (e->paused ?
		    change_of(b, e->sandbox) || sandboxes_find(&b->sandboxes, tenant, e->sandbox) :
		    e->name[0] && checkpoint_is_being_named(b, tenant, e->name))
		return refuse_in_use(e, obstacle);
	return true;
}

static void marked(struct broker *b, struct change *c)
{
	struct entry *e = catalog_get(b, c->item);

	if (c->failed && e && !change_outcome_is_unknown(c))
		e->transit = ((struct marking *)c)->before;
	if (c->failed) {
		change_fail(b, c, &c->failure);
		return;
	}
	if (e && e->paused && e->transit.stage == TRANSIT_NONE && c->storage.life_ms)
		drain_adopt(b, e->paused, c->storage.life_ms);
	if (change_take_asker(c))
		tell_gateway(b, stored_message(c->asker.id, NULL), NULL);
	change_end(b, c);
}

static void name_stage(struct change *c, const struct entry *e)
{
	memcpy(c->item, e->item.id, sizeof(c->item));
	memcpy(c->storage.tenant, e->item.tenant, sizeof(c->storage.tenant));
	memcpy(c->storage.sandbox, e->sandbox, sizeof(c->storage.sandbox));
	snprintf(c->storage.detail, sizeof(c->storage.detail), "%s, for the node %s",
		 transit_stage_names[c->storage.transit.stage],
		 c->storage.transit.node[0] ? c->storage.transit.node : e->transit.node);
	c->op.item = c->item;
	c->op.item_name = NULL;
	c->op.sandbox = e->paused ? c->storage.sandbox : NULL;
	c->op.detail = c->storage.detail;
}

void transit_mark(struct broker *b, const struct broker_msg *m)
{
	cleanup_record struct record record = { .kind = 0 };
	const struct transit *next = &m->storage.transit;
	bool leaves = next->stage == TRANSIT_LEAVING;
	struct refusal obstacle;
	struct entry *e = holding_named(b, m, &obstacle);
	struct change *c;

	if (!e || !may_follow(e, next, &obstacle) ||
	    (change_needing(b, e->item.id, NULL) && !refuse_in_use(e, &obstacle)) ||
	    (leaves && (!entry_is_sound(e, &obstacle) || !is_still(b, e, &obstacle))) ||
	    !entry_read(e, &record, &obstacle) ||
	    !(c = change_new(b, sizeof(struct marking), m->peer.tenant, m, marked, &obstacle))) {
		storage_refuse(b, m, e, &obstacle);
		return;
	}
	name_stage(c, e);
	if (!change_permit(b, c))
		return;
	((struct marking *)c)->before = e->transit;
	if (next->stage == TRANSIT_LEFT)
		record.transit.stage = TRANSIT_LEFT;
	else
		record.transit = leaves ? *next : (struct transit){ .stage = TRANSIT_NONE };
	/* No use may begin while the depot writes this. */
	if (leaves)
		e->transit = *next;
	save_amend(b, c, e, &record, marked);
}

static bool may_go(const struct broker *b, const struct entry *e, uint64_t ticket,
		   struct refusal *obstacle)
{
	const struct sandbox *writer = e->item.kind == ITEM_VOLUME ? volumes_writer(b, e) : NULL;

	if ((e->transit.stage != TRANSIT_LEFT && e->transit.stage != TRANSIT_ARRIVING) ||
	    e->transit.ticket != ticket)
		return refuse_stage(e, obstacle);
	if (change_needing(b, e->item.id, NULL))
		return refuse_in_use(e, obstacle);
	return !writer || refuse(obstacle, REFUSED_CONFLICT,
				 "the volume %s must outlast its writer, the sandbox %s", e->name,
				 writer->record.id);
}

void transit_discard(struct broker *b, const struct broker_msg *m)
{
	struct storage_request said = m->storage;
	struct refusal obstacle;
	const struct entry *e = holding_named(b, m, &obstacle);

	if (!e || !may_go(b, e, m->storage.transit.ticket, &obstacle)) {
		storage_refuse(b, m, e, &obstacle);
		return;
	}

	struct operation op = storage_operation(m, e);

	memcpy(said.tenant, e->item.tenant, sizeof(said.tenant));
	op.storage = &said;
	op.sandbox = e->paused ? e->sandbox : NULL;
	if (permit(b, m->id, &op))
		removal_answer(b, m, e);
}
