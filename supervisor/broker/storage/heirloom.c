#include "supervisor/broker/storage/heirloom.h"

#include "lib/clock.h"
#include "supervisor/broker/policy/brands.h"
#include "supervisor/broker/sandbox/find.h"
#include "supervisor/broker/save/checkpoint.h"
#include "supervisor/broker/storage/travel.h"
#include "supervisor/broker/volume/volumes.h"

/* By which the clock of the node that it comes from may be ahead. */
#define CLOCK_SLACK_MS (24 * 3600 * 1000ULL)

bool heirloom_pack(const struct broker *b, const struct entry *e, struct record *record,
		   struct refusal *obstacle)
{
	if (!entry_is_sound(e, obstacle) || !entry_read(e, record, obstacle))
		return false;
	record->labels = brands_of(b, e);
	record->transit = (struct transit){ .stage = TRANSIT_NONE };
	if (!record->sandbox)
		return true;

	struct volume_mounts *mounts = &record->sandbox->record.mounts;

	/* By this its next node knows whether the volume there is the one that its memory knows. */
	for (struct volume_mount *v = mounts->at; v < mounts->at + mounts->count; v++) {
		const struct entry *volume = catalog_get(b, v->id);

		if (v->mode == VOLUME_WRITABLE && volume)
			v->generation = volume->item.generation;
	}
	return true;
}

bool heirloom_begin(const struct broker *b, const struct storage_request *q, struct item *item,
		    struct refusal *obstacle)
{
	bool is_taken = catalog_get(b, q->name);

	if (strspn(q->name, ITEM_ID_ALPHABET) != SANDBOX_ID_RANDOM || q->name[SANDBOX_ID_RANDOM])
		return refuse(obstacle, REFUSED_INVALID, "%s is not an item's id", q->name);
	if (!tenant_name_is_sound(q->tenant))
		return refuse(obstacle, REFUSED_INVALID, "tenant is not a tenant's name");
	if (q->transit.stage != TRANSIT_NONE && q->transit.stage != TRANSIT_ARRIVING)
		return refuse(obstacle, REFUSED_INVALID, "a copy is settled or arriving");
	list_for_each(struct depot_ask, ask, &b->depot.asks)
		is_taken |= strcmp(ask->item, q->name) == 0;
	if (is_taken)
		return refuse(obstacle, REFUSED_CONFLICT, "there is an item %s already", q->name);
	*item = (struct item){ .kind = ITEM_PAUSED };
	memcpy(item->id, q->name, sizeof(item->id));
	memcpy(item->tenant, q->tenant, sizeof(item->tenant));
	return true;
}

static bool bind_volumes(const struct broker *b, struct record *record, struct refusal *obstacle)
{
	const struct sandbox_record *r = &record->sandbox->record;

	for (const struct volume_mount *v = r->mounts.at; v < r->mounts.at + r->mounts.count; v++) {
		const struct entry *e = catalog_find(b, r->tenant, ITEM_VOLUME, v->id);

		if (v->mode != VOLUME_WRITABLE)
			continue;
		if (!e || strcmp(e->item.id, v->id) != 0)
			return refuse(
				obstacle, REFUSED_CONFLICT,
				"the sandbox %s has the writable volume %s, which must come first",
				r->id, v->name);
		if (volumes_hold(b, v->id, e->name, obstacle) != HOLD_NONE)
			return false;
		record->stale_memory |= e->item.generation != v->generation;
	}
	return true;
}

static bool name_is_free(const struct broker *b, const char *tenant, const struct record *record,
			 struct refusal *obstacle)
{
	bool is_volume = record->kind == ITEM_VOLUME;
	const char *name = record->name;

	if (!name[0])
		return true;
	if (catalog_find(b, tenant, record->kind, name) ||
	    (is_volume ? depot_is_naming : checkpoint_is_being_named)(b, tenant, name))
		return refuse(obstacle, REFUSED_CONFLICT,
			      "the tenant has another %s called %s here",
			      is_volume ? "volume" : "checkpoint", name);
	return is_volume || checkpoint_name_is_allowed(b, tenant, name, obstacle);
}

/* What would be left of it in an ordinary archive must be as sound as that is. */
static bool is_sound(const struct entry *e, const struct record *record, struct refusal *obstacle)
{
	cleanup_record struct record stripped = { .kind = 0 };

	if (e->item.created_ms > realtime_ms() + CLOCK_SLACK_MS || e->item.generation > INT64_MAX)
		return refuse(obstacle, REFUSED_INVALID,
			      "the archive is dated over a day ahead of this node's clock, or its "
			      "generation is invalid");
	return entry_read(e, &stripped, obstacle) && travel_strip(&stripped, obstacle) &&
	       travel_vet(&stripped, obstacle) && travel_vet_private(record, obstacle);
}

bool heirloom_adopt(const struct broker *b, const struct entry *e, const struct transit *transit,
		    struct record *record, struct refusal *obstacle)
{
	struct sandbox *s = record->sandbox;

	if (!is_sound(e, record, obstacle))
		return false;
	record->transit = *transit;
	if (s) {
		record->vouched = s->record.lifecycle.auto_resume &&
				  (record->vouched || !s->foreign);
		s->foreign = true;
	}
	if (record->kind != ITEM_PAUSED)
		return name_is_free(b, e->item.tenant, record, obstacle);
	if (find_holder_of_id(b, s->record.id))
		return refuse(obstacle, REFUSED_CONFLICT, "there is a sandbox %s already",
			      s->record.id);
	return bind_volumes(b, record, obstacle);
}
