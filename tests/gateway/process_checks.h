/* As checks.h, for commands in long-lived sandboxes. */
#pragma once

#include "supervisor/gateway/run/process_request.h"
#include "tests/gateway/checks.h"

/* The body of an exec, in place of a method's. */
#define METHOD_EXEC PROCESS_METHODS

/* Appends the frames in words, such as "SELECT(7,) DATA(hi) SYNC ", and a NUL. Each must decode. */
void trace_process_frames(struct span frames, struct buf *trace);
/* Appends the trace of the body's frames, or the problem's message. */
enum problem_code trace_process_request(int method, struct span body, size_t step,
					struct buf *trace);
/* The frames are well formed, and the same however the bytes are split. */
void check_process_request(int method, struct span body, size_t step);
/* Whatever the agent says, both APIs give JSON, with a start first and nothing after the end. */
void check_process_reply(struct span agent, size_t step);
