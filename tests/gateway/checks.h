/*
 * What must hold for any input, shared by the property tests and the fuzzers. Each feeds its input
 * in pieces of at most "step" bytes, and aborts if a rule is broken.
 */
#pragma once

#include "supervisor/gateway/run/run_reply.h"

#define TEST_BUF BUF_INIT(1 * GIB)
#define NO_PROBLEM PROBLEM_CODES

/* Writes "METHOD path[body]" for each request, with "close " first if it ends the connection. */
enum problem_code trace_http(struct span input, size_t step, struct buf *trace);
/* The requests are the same however the bytes are split. */
void check_http(struct span input, size_t step);

/* The frames are a well-formed run, and the same however the bytes are split. */
void check_run_input(struct span input, size_t step, bool by_lines);

/* What is passed on, as an operator's request or as the node's reply, is a JSON object. */
void check_admin_request(struct span input);
void check_admin_reply(struct span input);

/* Appends the output as it is cut, and returns how many bytes were left out. */
uint64_t cut_output(struct span input, size_t step, uint64_t max, bool text, struct buf *out);
/* The result is a head and a tail of the input, as long as they may be. */
void check_output(struct span input, size_t step, uint64_t max, bool text);

/*
 * The reply to what an agent says: an array of the lines, or of the one document. If the agent
 * stops short the run times out. NULL, with the problem, if a whole reply fails.
 */
json_t *reply_to(struct span agent, size_t step, const struct run_request *request, bool by_lines,
		 struct problem *problem);
/* The reply is well-formed JSON, and a whole one is the same however the bytes are split. */
void check_run_reply(struct span agent, size_t step, const struct run_request *request);
