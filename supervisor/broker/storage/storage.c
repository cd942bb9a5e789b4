#include "supervisor/broker/storage/storage.h"

#include "lib/clock.h"
#include "supervisor/broker/save/amend.h"
#include "supervisor/broker/save/checkpoint.h"
#include "supervisor/broker/save/clone.h"
#include "supervisor/broker/save/pause.h"
#include "supervisor/broker/save/resume.h"
#include "supervisor/broker/storage/archive.h"
#include "supervisor/broker/storage/erase.h"
#include "supervisor/broker/storage/holdings.h"
#include "supervisor/broker/storage/record.h"
#include "supervisor/broker/storage/removal.h"
#include "supervisor/broker/storage/stored.h"
#include "supervisor/broker/storage/transit.h"
#include "supervisor/broker/storage/usage.h"
#include "supervisor/broker/template/templates.h"
#include "supervisor/broker/volume/volumes.h"

static void show(struct broker *b, const struct broker_msg *m)
{
	(m->storage.kind == ITEM_VOLUME ? volumes_ask : checkpoint_show)(b, m);
}

static void remove_item(struct broker *b, const struct broker_msg *m)
{
	(m->storage.kind == ITEM_VOLUME ? volumes_ask : removal_ask)(b, m);
}

/* Each is called for a welcome peer, with the catalog ready. */
static void (*const handlers[STORAGE_ACTIONS])(struct broker *b, const struct broker_msg *m) = {
	[STORAGE_PAUSE] = pause_ask,
	[STORAGE_CHECKPOINT] = checkpoint_ask,
	[STORAGE_ROLLBACK] = resume_rollback,
	[STORAGE_FORK] = clone_fork,
	[STORAGE_RETAIN] = amend_retention,
	[STORAGE_LIST] = stored_list,
	[STORAGE_SHOW] = show,
	[STORAGE_REMOVE] = remove_item,
	[STORAGE_MAKE_VOLUME] = volumes_ask,
	[STORAGE_READ] = volumes_ask,
	[STORAGE_WRITE] = volumes_ask,
	[STORAGE_PUSH] = volumes_ask,
	[STORAGE_COMMIT] = volumes_ask,
	[STORAGE_EXPORT] = archive_export,
	[STORAGE_IMPORT] = archive_import,
	[STORAGE_USAGE] = usage_ask,
	[STORAGE_ERASE] = erase_ask,
	[STORAGE_INVENTORY] = holdings_ask,
	[STORAGE_COPY_OUT] = archive_copy_out,
	[STORAGE_COPY_IN] = archive_import,
	[STORAGE_MARK] = transit_mark,
	[STORAGE_DISCARD] = transit_discard,
};

static bool caller_suffices(const struct storage_request *q, struct refusal *obstacle)
{
	return q->caller == CALLER_HOLDER || q->action == STORAGE_READ ||
	       q->action == STORAGE_WRITE ||
	       refuse(obstacle, REFUSED_BAD_TOKEN, "this request needs an API key");
}

/* Before anything is looked up, as a refusal's record would tell of another tenant's item. */
static bool role_reaches(const struct broker_msg *m, struct refusal *obstacle)
{
	return m->storage.action < STORAGE_INVENTORY || peer_is_operator(&m->peer) ||
	       refuse(obstacle, REFUSED_FORBIDDEN, "this needs the role operator");
}

void storage_ask(struct broker *b, const struct broker_msg *m)
{
	struct refusal obstacle;

	if (peer_is_welcome(b->trust, &m->peer, &obstacle) &&
	    caller_suffices(&m->storage, &obstacle) && role_reaches(m, &obstacle)) {
		if (catalog_defers(b, m))
			return;
		if (catalog_is_ready(b, &obstacle)) {
			handlers[m->storage.action](b, m);
			return;
		}
	}
	storage_refuse(b, m, NULL, &obstacle);
}

uint64_t storage_tend(struct broker *b)
{
	if (b->stirred || (b->stored_due_ms != NEVER && monotonic_ms() >= b->stored_due_ms)) {
		b->stirred = false;
		b->stored_due_ms = NEVER;
		changes_tend(b);
		removal_tend(b);
		change_due(b, later_replay(b));
	}

	uint64_t volumes_ms = volumes_tend(b), templates_ms = templates_tend(b);

	record_wipe();
	return b->stirred ? 0 : MIN(b->stored_due_ms, MIN(volumes_ms, templates_ms));
}

void storage_init(struct broker *b)
{
	b->depot.fd = -1;
	b->rules.quota_bytes = NO_QUOTA;
	b->stored_due_ms = NEVER;
	list_init(&b->depot.asks);
	list_init(&b->catalog.entries);
	list_init(&b->paused);
	list_init(&b->changes.list);
	list_init(&b->pending);
	list_init(&b->later.list);
	volumes_init(b);
	templates_init(b);
}

void storage_done(struct broker *b)
{
	templates_done(b);
	changes_done(b);
	volumes_done(b);
}
