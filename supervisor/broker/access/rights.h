/* Who a peer is, and what its role lets it ask for. What no table here allows is refused. */
#pragma once

#include "supervisor/broker/access/authorise.h"

struct broker;

/* One ROLE_ bit, or 0. A key has only the role of a key, whatever its connection's certificate. */
uint32_t peer_role(const struct peer *peer);
/* For a welcome peer. */
bool role_suffices(const struct operation *op, struct refusal *refusal);

/*
 * Refuses a question that its peer's key or role rules out, before anything is looked up or queued
 * for it. Returns whether it did.
 */
bool rights_turn_away(struct broker *b, const struct broker_msg *m);
