/* What the audit log says of an approval, besides its answer. */
#pragma once

#include "lib/msg/approval_msg.h"
#include "supervisor/broker/access/approvals.h"

/* The `held` record, which the webhook announces. Returns false, and why, if there is none. */
bool approval_record_ask(struct broker *b, const struct petition *p, const struct approval *a,
			 struct refusal *obstacle);
void approval_record_expiry(struct broker *b, const struct approval *a);
/* Makes the operation one by that peer on the approval, in the task of its request. It borrows both. */
void approval_record_about(const struct broker *b, const struct approval *a, struct peer *peer,
			   struct operation *op);
