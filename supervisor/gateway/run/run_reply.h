/*
 * Turns what the agent says into the reply of a run or an exec, whole or as lines. No I/O. The
 * agent is not trusted: its order, counts and sizes are checked here, and its text is made UTF-8.
 */
#pragma once

#include "lib/denials.h"
#include "supervisor/gateway/json/json_queue.h"
#include "supervisor/gateway/run/output.h"
#include "supervisor/gateway/run/run_request.h"
#include "supervisor/gateway/run/run_results.h"
#include "supervisor/gateway/run/transcript.h"

enum run_phase {
	RUN_DELIVERING, /* the agent does not have all of EXEC yet */
	RUN_STARTING,	/* it has yet to name the process, which for a run it never does */
	RUN_RUNNING,
	RUN_COLLECTING,
	RUN_IN_FILE,
	RUN_IN_RESULTS,
	RUN_OVER, /* only run_reply_finish() or run_reply_fail() is left to call */
};

struct run_timings {
	uint64_t queue_us, run_us, total_us;
};

struct run_reply {
	/* For the caller to send: as it fills if by_lines, and otherwise once it is finished. */
	struct json_queue json;
	enum run_phase phase;
	enum run_kind kind;
	bool by_lines, base64, collects, background;
	bool has_terms;
	bool begun; /* the reply has its first members */
	char sandbox[SANDBOX_ID_SIZE], template[TEMPLATE_NAME_SIZE];
	enum sandbox_start start;
	struct {
		struct output cutter;
		struct buf kept;
	} streams[2];
	uint32_t pid;
	struct process_end end;
	struct denials denials;
	struct transcript transcript; /* of RUN_ONCE */

	struct buf unparsed;	  /* the start of a frame */
	struct buf path, content; /* of the file that is arriving */
	uint32_t mode;
	json_t *paths; /* as keys: the files that were passed on */
	size_t paths_bytes;
	uint32_t entries;
	size_t collected_bytes;
	struct json_queue errors;
	struct run_results results;
};

/* All zero is a reply that only run_reply_done() and run_reply_held() may be called on. */
void run_reply_init(struct run_reply *r, const struct run_request *request,
		    const struct broker_msg *grant, bool by_lines);
void run_reply_done(struct run_reply *r);
size_t run_reply_held(const struct run_reply *r);

/* The agent has been sent all of EXEC. */
void run_reply_delivered(struct run_reply *r);
/* Takes the agent's next bytes. Returns 0, or a negative errno with the problem that ends the run. */
int run_reply_feed(struct run_reply *r, struct span bytes, struct problem *problem);
/* Ends a command that is running, with the output so far. */
void run_reply_time_out(struct run_reply *r);

void run_reply_finish(struct run_reply *r, const struct run_timings *timings);
/* Ends a reply that goes by lines and has begun, in any phase. */
void run_reply_fail(struct run_reply *r, const struct problem *problem);
