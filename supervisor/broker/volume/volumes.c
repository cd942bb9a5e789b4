#include "supervisor/broker/volume/volumes.h"

#include "lib/clock.h"
#include "supervisor/broker/later.h"
#include "supervisor/broker/policy/admission.h"
#include "supervisor/broker/storage/quota.h"
#include "supervisor/broker/storage/record.h"
#include "supervisor/broker/storage/stored.h"
#include "supervisor/broker/tell.h"
#include "supervisor/broker/volume/claims.h"
#include "supervisor/broker/volume/contents.h"
#include "supervisor/broker/volume/mount_rules.h"
#include "supervisor/broker/volume/tenures.h"

/* A question that the depot is carrying out. */
struct volume_change {
	struct depot_ask ask;
	uint64_t id;
	struct stored was; /* of one that is removed */
	bool with_token;
};

/* A volume's token would outlast a key, and let its holder write what it may only read. */
static bool gets_token(const struct peer *peer)
{
	return !peer->key[0];
}

static struct sandbox *writer_of(const struct broker *b, const char *id)
{
	const struct list *tables[] = { &b->sandboxes, &b->starting, &b->paused };

	for (size_t i = 0; i < ARRAY_LEN(tables); i++)
		list_for_each(struct sandbox, s, tables[i])
			if (mounts_writable_bay(&s->record.mounts, id) >= 0)
				return s;
	return NULL;
}

struct sandbox *volumes_writer(const struct broker *b, const struct entry *volume)
{
	return writer_of(b, volume->item.id);
}

static bool is_changing(const struct broker *b, const char *id)
{
	list_for_each(struct depot_ask, ask, &b->depot.asks)
		if ((ask->type == DEPOT_COMMIT || ask->type == DEPOT_REMOVE) &&
		    strcmp(ask->item, id) == 0)
			return true;
	return false;
}

enum hold volumes_hold(const struct broker *b, const char *id, const char *name,
		       struct refusal *obstacle)
{
	const struct sandbox *s = writer_of(b, id);
	const struct tenure *t = tenures_find(b, id);

	if (s) {
		refuse(obstacle, REFUSED_CONFLICT,
		       "the volume %s takes one writer at a time, and the %s sandbox %s has it",
		       name, s->record.paused ? "paused" : "running", s->record.id);
		return s->lease >= 0 ? HOLD_PASSING : HOLD_FIRM;
	}
	if (t && t->kind == TENURE_RUN && !t->finishing) {
		refuse(obstacle, REFUSED_CONFLICT,
		       "the volume %s takes one writer at a time, and a run in the sandbox %s has it",
		       name, t->record.id);
		return HOLD_RUN;
	}
	if (!t && !claims_hold(b, id) && !is_changing(b, id))
		return HOLD_NONE;
	refuse(obstacle, REFUSED_CONFLICT,
	       "the volume %s takes one writer at a time, and another request still has it", name);
	return HOLD_PASSING;
}

static void on_changed(struct broker *b, struct depot_ask *ask, const struct item *item,
		       struct channel_fds *fds, const struct refusal *obstacle)
{
	cleanup_free struct volume_change *change = container_of(ask, struct volume_change, ask);
	const struct entry *e = catalog_get(b, ask->item);

	(void)fds;
	b->volumes.stirred = true;
	if (!item)
		tell_refusal(b, change->id, obstacle);
	else if (e)
		stored_tell(b, change->id, e, change->with_token);
	else
		tell_gateway(b, stored_message(change->id, &change->was), NULL);
}

/* Records it, has the depot do it, and answers. */
static void change(struct broker *b, const struct broker_msg *m, const struct entry *e,
		   struct depot_msg *order, const struct channel_fds *fds)
{
	struct refusal obstacle = no_memory;
	struct operation op = storage_operation(m, e);

	op.item = order->item.id;
	if (!permit(b, m->id, &op))
		return;

	struct volume_change *c = calloc(1, sizeof(*c));

	if (c) {
		c->ask.done = on_changed;
		c->id = m->id;
		c->with_token = gets_token(&m->peer);
		if (e)
			c->was = stored_of(b, e);
	}
	if (!c || !depot_ask(b, &c->ask, order, fds, &obstacle)) {
		storage_refuse(b, m, e, &obstacle);
		free(c);
	}
}

static bool name_is_free(const struct broker *b, const char *tenant, const char *name,
			 struct refusal *obstacle)
{
	return (!catalog_find(b, tenant, ITEM_VOLUME, name) && !depot_is_naming(b, tenant, name)) ||
	       refuse(obstacle, REFUSED_CONFLICT, "there is a volume %s already", name);
}

static bool give_record(struct item *item, const char *name, struct refusal *obstacle)
{
	struct record record = { .kind = ITEM_VOLUME };

	memcpy(record.name, name, sizeof(record.name));
	return token_make(record.token, obstacle) &&
	       record_encode(&record, &item->record, obstacle);
}

static void make(struct broker *b, const struct broker_msg *m)
{
	const char *tenant = m->peer.tenant, *name = m->storage.name;
	uint64_t bytes = m->storage.size_bytes ?: VOLUME_BYTES_DEFAULT;
	struct depot_msg order = { .type = DEPOT_MAKE_VOLUME };
	struct refusal obstacle;

	if (volume_name_is_sound(name, &obstacle) && volume_size_is_sound(&bytes, &obstacle) &&
	    admission_judge_volume(b, &m->peer, name, true, &obstacle) &&
	    name_is_free(b, tenant, name, &obstacle) && disk_has_room(b, &obstacle) &&
	    (bytes <= quota_room_bytes(b, tenant, "") || quota_refuse(b, tenant, &obstacle)) &&
	    item_begin(&order.item, ITEM_VOLUME, tenant, &obstacle) &&
	    give_record(&order.item, name, &obstacle)) {
		order.item.size_bytes = bytes;
		change(b, m, NULL, &order, NULL);
	} else {
		storage_refuse(b, m, NULL, &obstacle);
	}
}

/* Sandboxes that only read it keep what they have. */
static void remove_volume(struct broker *b, const struct broker_msg *m, const struct entry *e)
{
	struct depot_msg order = { .type = DEPOT_REMOVE, .wait_ms = LOCK_WAIT_MS };
	struct refusal obstacle;

	if (!entry_is_settled(e, &obstacle)) {
		storage_refuse(b, m, e, &obstacle);
		return;
	}
	tenures_hear(b);

	enum hold hold = volumes_hold(b, e->item.id, e->name, &obstacle);
	struct tenure *t = tenures_find(b, e->item.id);

	if (t)
		t->wanted = true;
	memcpy(order.item.id, e->item.id, sizeof(order.item.id));
	if (hold == HOLD_NONE)
		change(b, m, e, &order, NULL);
	else if (hold != HOLD_PASSING || !later_ask(b, m, "", &obstacle))
		storage_refuse(b, m, e, &obstacle);
}

static struct tenure *find_push(const struct broker *b, const struct broker_msg *m)
{
	list_for_each(struct tenure, t, &b->volumes.tenures)
		if (t->draft >= 0 && t->ask_id == m->storage.push_id &&
		    ask_link(t->ask_id) == ask_link(m->id) &&
		    strcmp(t->record.tenant, m->peer.tenant) == 0)
			return t;
	return NULL;
}

static void commit(struct broker *b, const struct broker_msg *m)
{
	struct refusal obstacle = { REFUSED_NOT_READY,
				    "the push was cut off, and changed nothing" };
	struct depot_msg order = { .type = DEPOT_COMMIT };
	struct tenure *t = find_push(b, m);
	const struct volume_mount *volume = t ? &t->record.mounts.at[0] : NULL;
	const struct entry *e =
		t ? catalog_need(b, m->peer.tenant, ITEM_VOLUME, volume->id, &obstacle) : NULL;

	if (!e || !admission_judge_volume(b, &m->peer, e->name, true, &obstacle)) {
		storage_refuse(b, m, e, &obstacle);
		return;
	}

	cleanup_fds struct channel_fds draft = { { take_fd(&t->draft) }, 1 };

	memcpy(order.item.id, volume->id, sizeof(order.item.id));
	order.item.generation = volume->generation;
	order.item.size_bytes = MAX(t->draft_bytes, e->item.size_bytes);
	change(b, m, e, &order, &draft);
}

static void show_or_remove(struct broker *b, const struct broker_msg *m)
{
	struct refusal obstacle;
	const struct entry *e = catalog_need(b, m->peer.tenant, ITEM_VOLUME, m->storage.name,
					     &obstacle);
	const struct operation op = storage_operation(m, e);

	if (!e || !admission_judge_volume(b, &m->peer, e->name, m->storage.action == STORAGE_REMOVE,
					  &obstacle))
		storage_refuse(b, m, e, &obstacle);
	else if (m->storage.action == STORAGE_REMOVE)
		remove_volume(b, m, e);
	else if (permit(b, m->id, &op))
		stored_tell(b, m->id, e, gets_token(&m->peer));
}

void volumes_ask(struct broker *b, const struct broker_msg *m)
{
	if (m->storage.action == STORAGE_MAKE_VOLUME)
		make(b, m);
	else if (m->storage.action == STORAGE_COMMIT)
		commit(b, m);
	else if (m->storage.action == STORAGE_SHOW || m->storage.action == STORAGE_REMOVE)
		show_or_remove(b, m);
	else
		contents_ask(b, m);
}

/* The claims go first, since they may hurry a helper. */
uint64_t volumes_tend(struct broker *b)
{
	uint64_t claims_ms = claims_tend(b), tenures_ms = tenures_tend(b);

	return b->volumes.stirred ? 0 : MIN(claims_ms, tenures_ms);
}

void volumes_init(struct broker *b)
{
	list_init(&b->volumes.claims);
	b->volumes.due_ms = NEVER;
	tenures_init(b);
}

void volumes_done(struct broker *b)
{
	tenures_done(b);
}
