/*
 * One key on several nodes. Its record leaves the node that has it, and another adopts that from
 * somebody who could have minted it there, or from an operator.
 */
#pragma once

#include "supervisor/broker/access/keys.h"

/* Appends its record, without its approvals: each of those is used once, where it was given. */
int key_copy_write(const struct key *key, struct buf *record);

/*
 * For a KEY_ADOPT from a welcome peer. Fills in the key, which borrows from the request, and sets *known
 * if the node has it already. Returns false if it is refused.
 */
bool key_copy_read(struct broker *b, const struct peer *peer, const struct key_request *q,
		   struct key *key, const struct key **known, struct refusal *obstacle);
