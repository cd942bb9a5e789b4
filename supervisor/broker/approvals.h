/*
 * What a policy holds until an approver answers. An approval is for one deed, by one asker, in one
 * sandbox, and is used once. It outlasts its request until its timeout, so that a client that asks
 * again joins it, and it outlasts the broker.
 */
#pragma once

#include "supervisor/broker/broker.h"
#include "supervisor/broker/standing.h"

enum clearance {
	CLEARED, /* the approval is used up */
	CLEARANCE_AWAITED,
	CLEARANCE_REFUSED,
};

struct petition {
	const struct peer *peer;	 /* NULL for a guest's connection */
	const struct standing *standing; /* a run's has no sandbox yet */
	const struct deed *deed;
	const struct ruling *ruling; /* that asks */
	/* What else it is bound to and an approver sees, such as a run's template and network; or NULL. */
	json_t *context;
};

/*
 * For a gateway's question, of which nothing has been done. One that is awaited is kept, the gateway
 * has had BROKER_HELD, and broker_answer() gets it again after the answer or the timeout. The id is
 * for the operation's record, whatever the result.
 */
enum clearance approvals_clear(struct broker *b, const struct broker_msg *m,
			       const struct petition *petition, char id[APPROVAL_ID_SIZE],
			       struct refusal *obstacle);
/* The same for a connection. Its asker calls again after links_answered(). */
enum clearance approvals_clear_connection(struct broker *b, const struct petition *petition,
					  char id[APPROVAL_ID_SIZE], struct refusal *obstacle);
/* The sandbox has lost its slot, so those that are for it are withdrawn. */
void approvals_drop_sandbox(struct broker *b, const char *sandbox);
