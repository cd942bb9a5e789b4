/* Turns what the agent says of processes into JSON. No I/O, and the agent is not trusted. */
#pragma once

#include "lib/denials.h"
#include "lib/msg/agent_process_msg.h"
#include "supervisor/gateway/problem.h"

#define OOM_NOTICE "kiln: a process was killed because the sandbox ran out of memory\n"

/* How far the events of Start or Connect have come. It starts as zeros. */
struct process_events {
	enum {
		EVENTS_STARTING,
		EVENTS_RUNNING,
		EVENTS_ENDED,
		EVENTS_DONE
	} phase;
	bool terminal, timed_out;
	uint64_t offsets[OUTPUTS]; /* of what has been put in events */
	struct unfinished {
		uint8_t bytes[UTF8_CHAR_MAX - 1];
		size_t len;
	} unfinished[OUTPUTS]; /* a character: older SDKs decode each event on its own */
	struct denials denials;
};

void process_events_done(struct process_events *e);

/* Appends a frame's events, if any, to the array. Returns 0, -ENOMEM, or -EPROTO if it is out of order. */
int process_event(struct process_events *e, const struct agent_msg *m, json_t *events);
json_t *process_keepalive(void);

/* An item of a list. NULL when memory runs out. */
json_t *process_info_json(const struct process_info *info, enum dialect dialect);
