/*
 * What a policy holds until an approver answers. An approval is for one deed, by one asker, in one
 * sandbox, and is used once. It outlasts its request until its timeout, so that a client that asks
 * again joins it, and it outlasts the broker.
 */
#pragma once

#include "supervisor/broker/broker.h"
#include "supervisor/broker/policy/standing.h"

struct matter;

enum clearance {
	CLEARED, /* the approval is used up */
	CLEARANCE_AWAITED,
	CLEARANCE_REFUSED,
};

struct petition {
	const struct peer *peer;	 /* NULL for a guest's connection */
	const struct standing *standing; /* a run's has no sandbox yet; NULL for a plan */
	const struct holder *minter;	 /* with no standing: of the peer's key; or NULL */
	const struct deed *deed;
	const struct ruling *ruling; /* that asks */
	/* What else it is bound to and an approver sees, such as a run's template and network; or NULL. */
	json_t *context;
};

/*
 * For a gateway's question, of which nothing has been done. One that is awaited is kept, the gateway
 * has had BROKER_HELD, and broker_answer() gets it again after the answer or the timeout. The id is
 * for the operation's record, and is empty if there is no approval. One that is awaited is on record
 * already. With m NULL nothing is kept, and the asker has to ask again.
 */
enum clearance approvals_clear(struct broker *b, const struct broker_msg *m,
			       const struct petition *petition, char id[APPROVAL_ID_SIZE],
			       struct refusal *obstacle);
/* The same for a connection. Its asker calls again after links_answered(). */
enum clearance approvals_clear_connection(struct broker *b, const struct petition *petition,
					  char id[APPROVAL_ID_SIZE], struct refusal *obstacle);
/* The sandbox has lost its slot, so those that are for it are withdrawn. */
void approvals_drop_sandbox(struct broker *b, const char *sandbox);
/* Likewise for all of a tenant's, of which nothing is left. */
void approvals_drop_tenant(struct broker *b, const char *tenant);
/* After a change of what binds them: the questions that wait are asked again, in a later turn. */
void approvals_review(struct broker *b);

/* These three are for ask_approval.c. */
struct docket *approvals_docket(const struct broker *b);
/* Open or closed; or NULL. */
struct matter *approvals_find(struct broker *b, const char *id);
/* The answer is in the approval, and on record. */
void approvals_answered(struct broker *b, struct matter *matter);

void approvals_init(struct broker *b);
/* From b->state_dir. */
void approvals_load(struct broker *b);
void approvals_done(struct broker *b);
/* Sees to timeouts, and to the questions that have waited enough. */
void approvals_tend(struct broker *b);
uint64_t approvals_due_ms(const struct broker *b);
