/* Turns what the agent says of processes into JSON. No I/O, and the agent is not trusted. */
#pragma once

#include "lib/agent_process_msg.h"
#include "supervisor/gateway/problem.h"

/* How far the events of Start or Connect have come. It starts as zeros. */
struct process_events {
	enum {
		EVENTS_STARTING,
		EVENTS_RUNNING,
		EVENTS_ENDED,
		EVENTS_DONE
	} phase;
	bool terminal, timed_out;
	uint64_t offsets[OUTPUTS];
};

/*
 * Takes a frame. Returns -EPROTO if it is out of order. Otherwise *event is a new reference, which is
 * NULL when memory runs out and for the last frame.
 */
int process_event(struct process_events *e, const struct agent_msg *m, json_t **event);
json_t *process_keepalive(void);

/* An item of a list. NULL when memory runs out. */
json_t *process_info_json(const struct process_info *info, enum dialect dialect);
