/* Gateways' questions that wait for an approver. Each is kept whole, to be asked again. */
#pragma once

#include "supervisor/broker/later.h"

#define TENANT_WAITERS_MAX 512
#define TENANT_WAITER_BYTES_MAX (4 * MIB)
#define NODE_WAITERS_MAX 4096
#define NODE_WAITER_BYTES_MAX (16 * MIB)

struct lobby {
	struct list waiters;	 /* oldest first */
	struct waiter *replayed; /* the one that is being asked again */
	uint64_t due_ms;	 /* for the next replay */
};

void lobby_init(struct lobby *l);

/* Keeps the question, unless it is kept already. NULL, and why, past a limit. */
struct waiter *lobby_enter(struct broker *b, struct lobby *l, const struct broker_msg *m,
			   struct refusal *obstacle);
/* One of these two follows. The first returns false if it was waiting for that one already. */
bool lobby_await(struct waiter *w, const char *approval);
void lobby_turn_away(struct lobby *l, struct waiter *w);

/*
 * Has those that wait for the approval, or for NULL all, asked again. Unless failure is NULL they are
 * to be refused so. Returns whether there are any.
 */
bool lobby_wake(struct lobby *l, const char *approval, const struct refusal *failure);
/* Whether the question in hand is one that is to be refused. */
bool lobby_has_failed(const struct lobby *l, const struct broker_msg *m,
		      char approval[APPROVAL_ID_SIZE], struct refusal *obstacle);
void lobby_replay(struct broker *b, struct lobby *l);
