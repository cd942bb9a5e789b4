/* Making, showing, committing and removing volumes, and who has one to write to. */
#pragma once

#include "supervisor/broker/broker.h"

/* For the vmm of a writer that we know to have ended, or that only an earlier broker knew of, to go. */
#define LOCK_WAIT_MS 10000

void volumes_init(struct broker *b);
void volumes_done(struct broker *b);
/* Returns when it is next due. */
uint64_t volumes_tend(struct broker *b);

/*
 * For STORAGE_MAKE_VOLUME to STORAGE_COMMIT, and STORAGE_SHOW and STORAGE_REMOVE of a volume. The
 * peer is welcome, the catalog is ready, and only a read or a write comes from other than a holder.
 */
void volumes_ask(struct broker *b, const struct broker_msg *m);

/* The long-lived sandbox that has the volume writable, be it starting, running or paused; or NULL. */
struct sandbox *volumes_writer(const struct broker *b, const struct entry *volume);

enum hold {
	HOLD_NONE,
	HOLD_PASSING, /* by something that will soon let go, or become one of the next */
	HOLD_RUN,
	HOLD_FIRM, /* by a long-lived sandbox */
};

/* What keeps a new writer from the volume; the obstacle names it. */
enum hold volumes_hold(const struct broker *b, const char *id, const char *name,
		       struct refusal *obstacle);
