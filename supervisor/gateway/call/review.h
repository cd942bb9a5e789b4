/* Streams that stay open after the broker's yes, and asking it about them again when a policy changes. */
#pragma once

#include "lib/msg/review_msg.h"
#include "supervisor/gateway/call/broker_link.h"

/* All zero is one that is not watched. */
struct review {
	/* The owner fills in these two, and keeps the deed's bytes. */
	struct review_request request;
	/* What the request describes is no longer allowed. The review is forgotten by now. */
	void (*withdrawn)(struct review *r, const struct problem *why);

	struct list node;
	struct ask ask;
	struct buf body;
	bool watched, due;
};

/* Borrows the peer. */
void review_watch(struct review *r, const struct peer *peer, const char *sandbox);
void review_forget(struct review *r);

/* For BROKER_REVIEW. The tenant is empty for all. */
void reviews_start(const char *tenant);
/* Asks a new broker what the last one did not answer. */
void reviews_resume(void);
