#include "supervisor/broker/storage/depot_link.h"

#include "lib/log.h"
#include "supervisor/broker/save/settle.h"
#include "supervisor/broker/storage/quota.h"
#include "supervisor/broker/storage/record.h"
#include "supervisor/broker/template/enlist.h"

#define TURN_MESSAGES 64

static bool makes_item(enum depot_msg_type type)
{
	return type == DEPOT_SAVE || type == DEPOT_COPY || type == DEPOT_MAKE_VOLUME ||
	       type == DEPOT_IMPORT || type == DEPOT_APPEND || type == DEPOT_LINK;
}

static void note_name(struct depot_ask *ask, const struct depot_msg *m)
{
	cleanup_record struct record record = { .kind = 0 };
	struct error unused;

	ask->name[0] = '\0';
	if (m->item.kind == ITEM_VOLUME &&
	    (m->type == DEPOT_MAKE_VOLUME || m->type == DEPOT_AMEND) &&
	    record_parse(m->item.record, m->item.tenant, &record, &unused) == 0)
		memcpy(ask->name, record.name, sizeof(ask->name));
}

/* A save's size is not known yet: quota.h says how those are kept from overshooting. */
static bool reserve(struct broker *b, struct depot_ask *ask, struct depot_msg *m,
		    const struct entry *e, struct refusal *obstacle)
{
	uint64_t before = e ? item_charge_bytes(&e->item) : 0;
	bool sizes_volume = m->type == DEPOT_MAKE_VOLUME || m->type == DEPOT_COMMIT;
	struct item largest = m->item;

	if (m->type == DEPOT_IMPORT)
		largest.record.len = ITEM_RECORD_MAX;
	ask->quota_bytes = sizes_volume ? MAX(m->item.size_bytes, before) - before : 0;
	ask->catalog_bytes = makes_item(m->type) && !e ? entry_cost_bytes(&largest) : 0;
	if (!kind_is_stock(m->item.kind))
		m->bytes_max = ask->outside_quota ?
				       NO_QUOTA :
				       MAX(quota_room_bytes(b, m->item.tenant, m->item.id), before);
	return !ask->catalog_bytes ||
	       quota_takes_item(b, m->item.tenant, ask->catalog_bytes, obstacle);
}

bool depot_ask(struct broker *b, struct depot_ask *ask, struct depot_msg *m,
	       const struct channel_fds *fds, struct refusal *obstacle)
{
	if (!catalog_is_ready(b, obstacle))
		return false;
	if (b->depot.count == DEPOT_REQUESTS_MAX)
		return refuse(
			obstacle, REFUSED_BUSY,
			"the node has %d requests for its disk in progress, which is its limit",
			DEPOT_REQUESTS_MAX);

	const struct entry *e = catalog_get(b, m->item.id);

	if (e && !m->item.tenant[0]) {
		m->item.kind = e->item.kind;
		memcpy(m->item.tenant, e->item.tenant, sizeof(m->item.tenant));
	}
	if (!reserve(b, ask, m, e, obstacle))
		return false;
	m->id = ++b->depot.last_id;
	if (m->type == DEPOT_REMOVE && m->item.kind == ITEM_TEMPLATE)
		enlist_dismiss(b, m->item.id);

	int r = channel_send(b->depot.fd, depot_msg_fields, m, fds);

	if (r < 0)
		return refuse(obstacle, r == -EPIPE ? REFUSED_NOT_READY : REFUSED_BUSY,
			      "ask the node's depot: %s", strerror(-r));
	ask->id = m->id;
	ask->type = m->type;
	ask->kind = m->item.kind;
	ask->passing = m->passing || m->type == DEPOT_IMPORT;
	memcpy(ask->item, m->item.id, sizeof(ask->item));
	memcpy(ask->tenant, m->item.tenant, sizeof(ask->tenant));
	note_name(ask, m);
	list_append(&b->depot.asks, &ask->node);
	b->depot.count++;
	return true;
}

bool depot_is_naming(const struct broker *b, const char *tenant, const char *name)
{
	list_for_each(struct depot_ask, ask, &b->depot.asks)
		if (strcmp(ask->name, name) == 0 && strcmp(ask->tenant, tenant) == 0)
			return true;
	return false;
}

static void close_ask(struct broker *b, struct depot_ask *ask)
{
	list_remove(&ask->node);
	b->depot.count--;
	b->stirred = true;
}

void depot_link_replace(struct broker *b, int fd)
{
	struct channel_fds none = { .count = 0 };
	struct refusal lost;

	close_fd(&b->depot.fd);
	catalog_clear(b);
	refuse(&lost, REFUSED_NOT_READY,
	       "the node's depot restarted; what was asked is done in full or not at all");
	while (!list_empty(&b->depot.asks)) {
		struct depot_ask *ask = container_of(b->depot.asks.next, struct depot_ask, node);

		close_ask(b, ask);
		ask->cause = DEPOT_CAUSES;
		ask->done(b, ask, NULL, &none, &lost);
	}
	b->depot.fd = fd;
}

static void explain(const struct broker *b, const struct depot_ask *ask, const char *problem,
		    struct refusal *obstacle)
{
	static const enum refusal_reason reasons[DEPOT_CAUSES] = {
		[DEPOT_BROKEN] = REFUSED_FAILED,      [DEPOT_MISSING] = REFUSED_NO_CHECKPOINT,
		[DEPOT_DAMAGED] = REFUSED_DAMAGED,    [DEPOT_FULL] = REFUSED_DISK_FULL,
		[DEPOT_IN_USE] = REFUSED_CONFLICT,    [DEPOT_BAD_ARCHIVE] = REFUSED_INVALID,
		[DEPOT_GUEST_FAULT] = REFUSED_FAILED,
	};

	if (ask->cause == DEPOT_OVER_QUOTA)
		quota_refuse(b, ask->tenant, obstacle);
	else if (ask->cause == DEPOT_MISSING && ask->kind != ITEM_CHECKPOINT)
		refuse(obstacle, ask->kind == ITEM_VOLUME ? REFUSED_NO_VOLUME : REFUSED_DAMAGED,
		       "%s", problem);
	else
		refuse(obstacle, reasons[ask->cause], "%s", problem);
}

static void note_outcome(struct broker *b, const struct depot_ask *ask, const struct depot_msg *m)
{
	struct entry *e = catalog_get(b, ask->item);
	bool done = m->type == DEPOT_DONE;

	if (ask->type == DEPOT_REMOVE) {
		if (e && (done || m->cause == DEPOT_MISSING))
			catalog_drop(b, e);
	} else if (done && (makes_item(ask->type) || (e && ask->type == DEPOT_AMEND))) {
		catalog_put(b, &m->item, ask->passing);
	} else if (done && e && e->item.kind == ITEM_VOLUME && ask->type != DEPOT_EXPORT &&
		   m->item.generation >= e->item.generation) {
		/* Answers come in any order, and a draft's size is not the volume's until its commit. */
		e->item.generation = m->item.generation;
		e->item.stored_bytes = m->item.stored_bytes;
		if (ask->type == DEPOT_COMMIT)
			e->item.size_bytes = m->item.size_bytes;
	}
}

static bool take_answer(struct broker *b, const struct depot_msg *m, struct channel_fds *fds)
{
	list_for_each(struct depot_ask, ask, &b->depot.asks) {
		struct refusal obstacle;

		if (ask->id != m->id)
			continue;
		close_ask(b, ask);
		note_outcome(b, ask, m);
		if (m->type == DEPOT_DONE) {
			ask->done(b, ask, &m->item, fds, NULL);
			return true;
		}
		ask->cause = m->cause;
		explain(b, ask, m->item.problem, &obstacle);
		ask->done(b, ask, NULL, fds, &obstacle);
		return true;
	}
	return false;
}

/* Returns whether more of the list may be waiting. */
static bool hear_one(struct broker *b)
{
	cleanup_fds struct channel_fds fds = { .count = 0 };
	static struct depot_msg m;
	int r = channel_receive(b->depot.fd, depot_msg_fields, &m, &fds);
	bool listing = r == 0 && !b->catalog.listed;

	if (listing && m.type == DEPOT_ITEM && b->catalog.count < 2 * ITEMS_MAX) {
		catalog_put(b, &m.item, false);
		return true;
	}
	if (listing && m.type == DEPOT_LISTED) {
		catalog_listed(b);
		settle_listed(b);
		b->stirred = true;
	} else if (r != -EAGAIN && !(r == 0 && (m.type == DEPOT_DONE || m.type == DEPOT_FAILED) &&
				     take_answer(b, &m, &fds))) {
		if (r != -EPIPE)
			log_line("the depot sent a bad message");
		depot_link_replace(b, -1);
	}
	return false;
}

void depot_link_hear(struct broker *b)
{
	for (int i = 0; i < TURN_MESSAGES && b->depot.fd >= 0 && hear_one(b); i++)
		;
}
