/* Bringing labels into a sandbox, and so into its family and the volumes that any of them writes. */
#pragma once

#include "supervisor/broker/broker.h"
#include "supervisor/broker/policy/standing.h"

enum intake {
	INTAKE_DONE,
	INTAKE_AWAITED, /* the obstacle says what for, and b->stirred is set when to ask again */
	INTAKE_REFUSED,
};

/*
 * The data that bears the labels may go in only after INTAKE_DONE. By then core has them for the next
 * broker, each egress has been sent them, the volumes have them on the disk, and no save that lacks them
 * is under way. The standing need not have a slot. The source is for the audit log.
 */
enum intake labels_bring(struct broker *b, struct standing *s, uint32_t labels, const char *source,
			 struct refusal *obstacle);
/* The same for a question. Returns false if it is refused, or with *kept if it will be asked again. */
bool labels_admit(struct broker *b, const struct broker_msg *m, struct standing *s, uint32_t labels,
		  const char *source, bool *kept, struct refusal *obstacle);

/* What its policies say of its volumes, and of the wish's secrets. */
uint32_t labels_of_grant(const struct broker *b, const struct standing *s, const struct wish *wish);
/* What its policies say of the files that a run or a use puts in. */
uint32_t labels_of_uploads(const struct broker *b, const struct standing *s,
			   const struct broker_msg *m);

/* After a change of policy, or of brokers: brings in what the standing was granted, and does not wait. */
void labels_review(struct broker *b, struct standing *s);
/* For one that comes from a save: that, and what its writable volumes have been given since. */
enum intake labels_revive(struct broker *b, struct standing *s, struct refusal *obstacle);
