/* Judging what a run or a use would do in its sandbox, and the terms on which the agent is to do it. */
#pragma once

#include "supervisor/broker/access/approvals.h"

/* What has been decided, and is needed for the record and the terms. All zero is none. */
struct leave {
	struct buf deed; /* encoded; a run's, for as long as it waits for a slot */
	char rule[RULING_RULE_SIZE];
	char approval[APPROVAL_ID_SIZE];
};

/*
 * For BROKER_ASK_RUN or BROKER_ASK_USE, once all else has been checked, as it may use up an approval.
 * Returns as approvals_clear(). A run's leave is to be freed with buf_done() of its deed.
 */
enum clearance deeds_clear(struct broker *b, const struct broker_msg *m, const struct standing *s,
			   struct leave *leave, struct refusal *obstacle);

/* Each gives the terms of one that has been cleared, which last until the next call. */
bool deeds_use_terms(const struct broker *b, const struct broker_msg *m, const struct standing *s,
		     const struct leave *leave, struct span *terms, struct refusal *obstacle);
/* It also judges it again, as a policy may have changed while it waited. */
bool deeds_run_terms(const struct broker *b, const struct standing *s, const struct leave *leave,
		     struct span *terms, struct refusal *obstacle);

/* Has the gateways ask again about the tenant's open streams, or for NULL about all. */
void deeds_review(struct broker *b, const char *tenant);
/* For BROKER_ASK_REVIEW. */
void deeds_ask_review(struct broker *b, const struct broker_msg *m);
