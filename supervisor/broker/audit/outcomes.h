/*
 * Records how runs, commands and transfers went, as the gateway tells it in lib/msg/outcome_msg.h.
 */
#pragma once

#include "supervisor/broker/broker.h"

/* Of operations in progress. Past this, the oldest one's result does not name its record. */
#define OUTCOMES_AWAITED_MAX 16384

/* For an operation that goes ahead. seq is that of its record, or 0 if it has none. */
void outcomes_expect(struct broker *b, uint64_t id, const struct operation *op, uint64_t seq);
void outcomes_hear(struct broker *b, const struct broker_msg *m);

/* Each forgets those that will never be told of. */
void outcomes_cancel(struct broker *b, uint64_t id);
void outcomes_drop_gateway(struct broker *b);
