/* Watches an operation on a sandbox, and tells the broker how it went. */
#pragma once

#include "lib/msg/outcome_msg.h"
#include "supervisor/gateway/call/broker_link.h"

/* It starts as all zeros. */
struct outcome_watch {
	struct outcome outcome;
	struct peer peer; /* the exchange may be over by the time that it is told */
	uint64_t began_ms;
};

/* For the answer to a run's or a use's question. With any other, nothing will be told. */
void outcome_begin(struct outcome_watch *w, const struct ask *ask, const struct broker_msg *answer);
/* Notes what a frame of the agent's says of a command or a file. */
void outcome_hear(struct outcome_watch *w, const struct agent_msg *m);
/* The first one counts. With NULL, the client has gone. */
void outcome_fail(struct outcome_watch *w, const struct problem *problem);
/* Once the stream has closed. It is all zeros again. */
void outcome_tell(struct outcome_watch *w);
