/*
 * Commands in a long-lived sandbox, in AGENT_PROCESS frames. A command outlives its connections.
 *
 *   host: { PUT DATA* END } START  control*    agent: output, then files as for a run, DONE
 *   host: ATTACH  control*                     agent: output  DONE
 *   host: SELECT  control*  SYNC               agent: DONE
 *   host: LIST                                 agent: INFO*  DONE
 *
 *   control: DATA | END | RESIZE | SIGNAL | PASSED     (DATA is input, and END closes that)
 *   output:  STARTED  { STDOUT | STDERR | DENIED }  ENDED       (a terminal's is all STDOUT)
 *
 * An offset counts the bytes of one output from the command's start.
 */
#pragma once

#include "lib/msg/agent_msg.h"

#define OUTPUTS 2 /* standard output and error */
#define PROCESS_TAG_SIZE 257
/* Commands that run, or have left children that do. */
#define PROCESSES_MAX 1024
#define PROCESS_PID_MAX INT32_MAX
#define PROCESS_TIMEOUT_MAX_MS 9999999999ULL
#define PROCESS_OFFSET_MAX (1ULL << 53)

enum process_msg_type {
	/* Host to agent. */
	PROCESS_START,
	PROCESS_ATTACH,
	PROCESS_SELECT,
	PROCESS_LIST,
	PROCESS_RESIZE,
	PROCESS_SIGNAL,
	PROCESS_PASSED, /* offsets: so much has been passed on to a client */
	PROCESS_SYNC,	/* answered once all before it is done; a kill, once nothing is left */
	/* Agent to host. */
	PROCESS_STARTED,
	PROCESS_ENDED,
	PROCESS_INFO,
	PROCESS_MSG_TYPES
};

enum process_streams {
	STREAMS_PIPES,
	STREAMS_NO_INPUT, /* it reads /dev/null */
	STREAMS_TERMINAL,
	STREAMS_KINDS
};

struct terminal_size {
	uint16_t cols, rows;
};

struct process_selector {
	uint32_t pid; /* if there is no tag */
	char tag[PROCESS_TAG_SIZE];
};

struct process_start {
	struct span argv, collect; /* as for AGENT_EXEC */
	struct span env;	   /* strings, added to the context's */
	char cwd[PATH_MAX];	   /* unless empty, in place of the context's; it must exist */
	char tag[PROCESS_TAG_SIZE];
	uint64_t timeout_ms; /* 0 for none */
	uint32_t streams;    /* enum process_streams */
	struct terminal_size size;
	bool tied; /* when this connection ends, its input is closed or its terminal hung up */
};

struct process_end {
	uint32_t code;
	uint32_t signal; /* 0 unless one ended it */
	bool timed_out;
	bool oom_killed; /* it, or any of its children */
};

struct process_info {
	uint32_t pid;
	bool terminal;
	uint64_t started_ms; /* Unix time */
	char tag[PROCESS_TAG_SIZE];
	char user[AGENT_USER_SIZE];
	char cwd[PATH_MAX];
	struct span argv, env; /* strings; the variables are the request's own */
};

struct process_msg {
	uint32_t type; /* enum process_msg_type */
	union {
		struct process_start start;
		struct {
			struct process_selector which;
			bool resume; /* after what has been PASSED, and not at the offsets */
			uint64_t offsets[OUTPUTS];
		} attach;
		struct process_selector select;
		struct terminal_size size;
		uint32_t signal;
		uint64_t passed[OUTPUTS];
		struct {
			uint32_t pid;
			bool terminal;
			uint64_t offsets[OUTPUTS]; /* later than asked, if that is no longer kept */
		} started;
		struct process_end end;
		struct process_info info;
	};
};

wire_fn process_msg_fields;

static inline int process_msg_put(struct buf *out, const struct process_msg *m)
{
	return agent_put_family(out, AGENT_PROCESS, process_msg_fields, m);
}
