#include "supervisor/broker/storage/archive.h"

#include <stdio.h>

#include "supervisor/broker/network/admit.h"
#include "supervisor/broker/policy/admission.h"
#include "supervisor/broker/policy/brands.h"
#include "supervisor/broker/sandbox/find.h"
#include "supervisor/broker/save/checkpoint.h"
#include "supervisor/broker/save/save.h"
#include "supervisor/broker/storage/heirloom.h"
#include "supervisor/broker/storage/holdings.h"
#include "supervisor/broker/storage/quota.h"
#include "supervisor/broker/storage/removal.h"
#include "supervisor/broker/storage/stored.h"
#include "supervisor/broker/storage/transfer.h"
#include "supervisor/broker/storage/travel.h"
#include "supervisor/broker/tell.h"
#include "supervisor/broker/template/enlist.h"
#include "supervisor/broker/volume/mount_rules.h"
#include "supervisor/broker/volume/volumes.h"

struct archive {
	struct transfer transfer;
	struct stored stored;
	struct record record; /* an import's */
	struct peer mover; /* who asks for a whole copy; the change's peer has the item's tenant */
};

static void release(struct broker *b, struct change *c)
{
	transfer_release(b, c);
	record_done(&((struct archive *)c)->record);
}

static void succeed(struct broker *b, struct archive *a)
{
	transfer_succeed(b, &a->transfer, stored_message(a->transfer.change.asker.id, &a->stored));
}

static bool has_room(const struct broker *b, const char *tenant, struct refusal *obstacle)
{
	uint32_t all = 0, own = 0;

	list_for_each(struct change, c, &b->changes.list) {
		all += c->release == release;
		own += c->release == release && strcmp(c->peer.tenant, tenant) == 0;
	}
	return (all < ARCHIVES_MAX && own < TENANT_ARCHIVES_MAX) ||
	       refuse(obstacle, REFUSED_BUSY,
		      "a tenant has at most %d exports and imports in progress, and a node %d",
		      TENANT_ARCHIVES_MAX, ARCHIVES_MAX);
}

static bool is_whole(const struct storage_request *q)
{
	return q->action == STORAGE_COPY_OUT || q->action == STORAGE_COPY_IN;
}

static void act_for(struct archive *a, const char *tenant)
{
	struct change *c = &a->transfer.change;

	a->mover = c->peer;
	c->op.peer = &a->mover;
	c->op.item_name = NULL;
	c->op.sandbox = a->stored.kind == ITEM_PAUSED && a->stored.sandbox[0] ? a->stored.sandbox :
										NULL;
	snprintf(c->peer.tenant, sizeof(c->peer.tenant), "%s", tenant);
	snprintf(c->storage.tenant, sizeof(c->storage.tenant), "%s", tenant);
}

/* Records the request, asks the depot, and gives the gateway its two descriptors. */
static void begin(struct broker *b, const struct broker_msg *m, struct depot_msg *order,
		  const struct stored *stored, step_fn *next)
{
	cleanup_fds struct channel_fds theirs = { .count = 0 };
	struct refusal obstacle;
	struct change *c = has_room(b, m->peer.tenant, &obstacle) ?
				   change_new(b, sizeof(struct archive), m->peer.tenant, m, next,
					      &obstacle) :
				   NULL;
	struct archive *a = (struct archive *)c;

	if (!c) {
		storage_refuse(b, m, NULL, &obstacle);
		return;
	}
	a->stored = *stored;
	c->release = release;
	c->op.item = a->stored.id;
	if (is_whole(&m->storage))
		act_for(a, order->item.tenant);
	if (!transfer_open(b, &a->transfer, "archive", &theirs))
		return;
	if (!change_ask(b, c, order, &(struct channel_fds){ { a->transfer.stream }, 1 }, next)) {
		change_fail(b, c, &c->failure);
		return;
	}
	transfer_hand_over(b, &a->transfer,
			   stored_message(m->id, order->type == DEPOT_EXPORT ? stored : NULL),
			   &theirs);
}

static void exported(struct broker *b, struct change *c)
{
	if (c->failed)
		change_fail(b, c, &c->failure);
	else
		succeed(b, (struct archive *)c);
}

static const struct entry *find_exported(struct broker *b, const struct broker_msg *m)
{
	const struct storage_request *q = &m->storage;
	const struct sandbox *s = NULL;
	struct refusal obstacle;
	const struct entry *e;

	if (q->kind == ITEM_PAUSED && !(s = find_idle(b, m)))
		return NULL;
	e = s ? s->entry : catalog_need(b, m->peer.tenant, q->kind, q->name, &obstacle);
	if (s && !e)
		refuse(&obstacle, REFUSED_CONFLICT,
		       "the sandbox %s is running; pause it, or export a checkpoint of it",
		       s->record.id);
	if (!e)
		storage_refuse(b, m, NULL, &obstacle);
	return e;
}

/* A save's archive holds its read-only volumes. */
static bool may_leave(const struct broker *b, const struct peer *peer, const struct record *record,
		      struct refusal *obstacle)
{
	if (!record->sandbox)
		return admission_judge_volume(b, peer, record->name, false, obstacle);

	const struct volume_mounts *mounts = &record->sandbox->record.mounts;

	for (const struct volume_mount *v = mounts->at; v < mounts->at + mounts->count; v++)
		if (v->mode != VOLUME_WRITABLE &&
		    !admission_judge_volume(b, peer, v->name, false, obstacle))
			return false;
	return true;
}

void archive_export(struct broker *b, const struct broker_msg *m)
{
	cleanup_record struct record record = { .kind = 0 };
	const struct entry *e = find_exported(b, m);
	struct depot_msg order = { .type = DEPOT_EXPORT };
	struct refusal obstacle;

	if (!e)
		return;
	order.item = e->item;

	bool is_read = entry_is_whole(e, &obstacle) && entry_read(e, &record, &obstacle);

	/* The depot will have written those on their way before it reads the volume. */
	record.labels = brands_of(b, e);
	if (!is_read || !may_leave(b, &m->peer, &record, &obstacle) ||
	    !travel_strip(&record, &obstacle) ||
	    !record_encode(&record, &order.item.record, &obstacle)) {
		storage_refuse(b, m, e, &obstacle);
		return;
	}

	struct stored stored = stored_of(b, e);

	begin(b, m, &order, &stored, exported);
}

void archive_copy_out(struct broker *b, const struct broker_msg *m)
{
	cleanup_record struct record record = { .kind = 0 };
	struct depot_msg order = { .type = DEPOT_EXPORT };
	struct refusal obstacle;
	const struct entry *e = holding_named(b, m, &obstacle);

	if (e)
		order.item = e->item;
	if (!e || !heirloom_pack(b, e, &record, &obstacle) ||
	    !record_encode(&record, &order.item.record, &obstacle)) {
		storage_refuse(b, m, e, &obstacle);
		return;
	}

	struct stored stored = stored_of(b, e);

	begin(b, m, &order, &stored, exported);
}

/* A read-only volume came in the archive. A writable one is whichever has its name here. */
static bool bind_volumes(struct broker *b, struct record *record, struct refusal *obstacle)
{
	struct sandbox_record *r = &record->sandbox->record;

	for (struct volume_mount *v = r->mounts.at; v < r->mounts.at + r->mounts.count; v++) {
		const struct entry *e = catalog_find(b, r->tenant, ITEM_VOLUME, v->name);
		const struct sandbox *writer = e ? volumes_writer(b, e) : NULL;

		v->id[0] = '\0';
		v->generation = MIN(v->generation, (uint64_t)INT64_MAX);
		if (v->mode != VOLUME_WRITABLE)
			continue;
		if (!e)
			return refuse(obstacle, REFUSED_CONFLICT,
				      "the sandbox has the writable volume %s, which is not in its "
				      "archive; export and import that first",
				      v->name);
		if (!entry_is_settled(e, obstacle))
			return false;
		if (writer)
			return refuse(
				obstacle, REFUSED_CONFLICT,
				"the sandbox needs the volume %s, whose one writer is the sandbox %s",
				v->name, writer->record.id);
		memcpy(v->id, e->item.id, sizeof(v->id));
		record->stale_memory = true;
	}
	return mounts_are_sound(&r->mounts, obstacle);
}

static bool adopt_paused(struct broker *b, struct archive *a, struct refusal *obstacle)
{
	struct sandbox *s = a->record.sandbox;
	struct change *c = &a->transfer.change;
	const char *holder = find_holder_of_id(b, s->record.id);

	if (c->storage.name[0])
		return refuse(obstacle, REFUSED_INVALID,
			      "the archive holds a paused sandbox, which has no name");
	/* Another tenant's sandbox must not stand in the way. */
	if (holder && strcmp(holder, c->peer.tenant) == 0 && !c->storage.new_id)
		return refuse(obstacle, REFUSED_CONFLICT, "there is a sandbox %s already",
			      s->record.id);
	if (!sandbox_make_tokens(&s->record, obstacle) || !admit_import(b, s, obstacle))
		return false;
	if (c->storage.new_id || holder) {
		snprintf(s->record.id, sizeof(s->record.id), "%s%s", b->node.name, a->stored.id);
		a->record.renamed = true;
	}
	change_hold(c, s->record.id, true);
	c->op.wish = s->wish;
	return true;
}

static bool adopt_name(struct broker *b, struct archive *a, struct refusal *obstacle)
{
	struct change *c = &a->transfer.change;
	const char *tenant = c->peer.tenant;
	char *name = a->record.name;
	bool is_volume = a->record.kind == ITEM_VOLUME;

	if (c->storage.name[0])
		memcpy(name, c->storage.name, sizeof(a->record.name));
	if (!name[0])
		return true;
	if (!(is_volume ? volume_name_is_sound(name, obstacle) :
			  checkpoint_name_is_allowed(b, tenant, name, obstacle)))
		return false;
	c->op.item_name = name;
	if (catalog_find(b, tenant, a->record.kind, name) ||
	    (is_volume ? depot_is_naming : checkpoint_is_being_named)(b, tenant, name))
		return refuse(obstacle, REFUSED_CONFLICT, "there is a %s %s already",
			      is_volume ? "volume" : "checkpoint", name);
	if (!is_volume)
		memcpy(c->name, name, sizeof(c->name));
	return !is_volume || token_make(a->record.token, obstacle);
}

static bool disk_is_allowed(const struct broker *b, const struct sandbox_record *r,
			    struct refusal *obstacle)
{
	return r->disk_bytes <= enlist_disk_max(b, r->tenant) ||
	       refuse(obstacle, REFUSED_OVER_QUOTA,
		      "the archive's sandbox has a disk of %llu MiB; a tenant with a quota gets at most "
		      "the %llu MiB of this node's largest template, which its operator can raise",
		      r->disk_bytes / MIB, enlist_disk_max(b, r->tenant) / MIB);
}

/* Its importer answers for it from here on. */
static bool may_stay(const struct broker *b, struct archive *a, struct refusal *obstacle)
{
	const struct peer *peer = &a->transfer.change.peer;
	struct sandbox *s = a->record.sandbox;

	if (!s)
		return admission_judge_volume(b, peer, a->record.name, true, obstacle);
	memcpy(s->standing->maker.name, peer->name, sizeof(s->standing->maker.name));
	memcpy(s->standing->task, peer->task, sizeof(s->standing->task));
	return sandbox_equip(s) ? admission_judge(b, s->standing, obstacle) :
				  refuse_no_memory(obstacle);
}

static bool read_record(const struct entry *e, struct record *record, struct refusal *obstacle)
{
	struct error err;

	if (record_parse(e->item.record, e->item.tenant, record, &err) < 0)
		return refuse(obstacle, REFUSED_INVALID, "the archive cannot be used: %s",
			      err.text);
	if (record->kind != e->item.kind ||
	    (record->sandbox && record->sandbox->record.disk_bytes != e->item.size_bytes))
		return refuse(obstacle, REFUSED_INVALID,
			      "the archive cannot be used: its record does not describe its files");
	return true;
}

static bool fits_quota(struct broker *b, const struct entry *e, struct refusal *obstacle)
{
	return item_charge_bytes(&e->item) <= quota_room_bytes(b, e->item.tenant, e->item.id) ||
	       quota_refuse(b, e->item.tenant, obstacle);
}

static bool adopt_whole(struct broker *b, struct archive *a, const struct entry *e,
			struct refusal *obstacle)
{
	struct change *c = &a->transfer.change;

	if (!read_record(e, &a->record, obstacle) || !fits_quota(b, e, obstacle) ||
	    !heirloom_adopt(b, e, &c->storage.transit, &a->record, obstacle))
		return false;
	c->op.item_name = a->record.name[0] ? a->record.name : NULL;
	if (a->record.kind == ITEM_PAUSED)
		change_hold(c, a->record.sandbox->record.id, true);
	else if (a->record.kind == ITEM_CHECKPOINT)
		memcpy(c->name, a->record.name, sizeof(c->name));
	return true;
}

/* Makes the archive's record the one that is to be stored. */
static bool adopt(struct broker *b, struct archive *a, const struct entry *e,
		  struct refusal *obstacle)
{
	struct record *record = &a->record;

	if (!read_record(e, record, obstacle) || !travel_vet(record, obstacle) ||
	    !travel_strip(record, obstacle) || !fits_quota(b, e, obstacle))
		return false;
	if (record->sandbox) {
		struct sandbox_record *r = &record->sandbox->record;

		record->sandbox->foreign = true;
		r->started_ms = MIN(r->started_ms, e->item.created_ms);
		r->ends_ms = MIN(r->ends_ms, e->item.created_ms);
		if (!disk_is_allowed(b, r, obstacle) || !bind_volumes(b, record, obstacle))
			return false;
		if (record->kind == ITEM_PAUSED)
			return adopt_paused(b, a, obstacle);
	}
	return adopt_name(b, a, obstacle);
}

static void discard(struct broker *b, struct change *c)
{
	const struct entry *e = catalog_get(b, ((struct archive *)c)->stored.id);

	if (e)
		removal_start(b, c->peer.tenant, e->item.id);
	if (!change_stops(b, c))
		change_fail(b, c, &c->failure);
}

static void amended(struct broker *b, struct change *c)
{
	struct archive *a = (struct archive *)c;
	const struct entry *e = catalog_get(b, a->stored.id);

	if (c->failed || c->aborted || !e) {
		discard(b, c);
		return;
	}
	a->stored = stored_of(b, e);
	succeed(b, a);
}

static void imported(struct broker *b, struct change *c)
{
	struct archive *a = (struct archive *)c;
	const struct entry *e = catalog_get(b, a->stored.id);

	close_fd(&a->transfer.stream);
	if (!c->failed && !e)
		refuse(&c->failure, REFUSED_NOT_READY,
		       "the node's depot restarted; nothing was stored");
	if (c->failed || c->aborted || !e) {
		discard(b, c);
		return;
	}
	if (!change_has_turn(b, c, 0))
		return;
	/* A second record says what it turned out to be. */
	c->op.detail = "it has arrived";
	if ((is_whole(&c->storage) ? adopt_whole(b, a, e, &c->failure) :
				     adopt(b, a, e, &c->failure) && may_stay(b, a, &c->failure)) &&
	    authorise(b->audit, b->trust, &c->op, &c->failure))
		save_amend(b, c, e, &a->record, amended);
	else
		discard(b, c);
}

void archive_import(struct broker *b, const struct broker_msg *m)
{
	struct depot_msg order = { .type = DEPOT_IMPORT,
				   .keeps_generation = is_whole(&m->storage) };
	struct stored stored = { .kind = ITEM_PAUSED };
	struct refusal obstacle;

	if (is_whole(&m->storage) ?
		    !heirloom_begin(b, &m->storage, &order.item, &obstacle) :
		    !item_begin(&order.item, ITEM_PAUSED, m->peer.tenant, &obstacle)) {
		storage_refuse(b, m, NULL, &obstacle);
		return;
	}
	memcpy(stored.id, order.item.id, sizeof(stored.id));
	begin(b, m, &order, &stored, imported);
}
