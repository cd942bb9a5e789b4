/* The frames of a Connect stream: a flag, a big-endian length of 32 bits, and JSON. No I/O. */
#pragma once

#include "supervisor/gateway/problem.h"

#define CONNECT_TYPE "application/connect+json"
#define CONNECT_HEAD_BYTES 5

/* Each appends a frame, and returns 0 or a negative errno with out unchanged. */
int connect_put(struct buf *out, const json_t *message);
/* The last frame. error is NULL, or from problem_json_in(). */
int connect_put_end(struct buf *out, const json_t *error);

/*
 * Reads the client's frame at the start of in, whose message may have max bytes. Returns the frame's
 * length, 0 if more bytes are needed, or a negative errno with the problem.
 */
int connect_take(struct span in, size_t max, struct span *message, struct problem *problem);
