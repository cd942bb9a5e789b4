/*
 * Reading what network a request asks for, in both APIs. No I/O.
 *
 * Each reader returns 0, or a negative errno with the problem. It puts an encoded struct egress_wish
 * into a buffer that was all zero, and which the caller wipes whatever is returned.
 */
#pragma once

#include "lib/sandbox.h"
#include "supervisor/gateway/problem.h"

/* From the body of a run or a create. Each leaves the wish empty if that asks for nothing. */
int wish_read_v1(json_t *body, struct buf *wish, struct problem *problem);
int wish_read_e2b(json_t *body, struct buf *wish, struct problem *problem);

/* From the body of a change. *parts is for struct sandbox_use. */
int wish_read_v1_change(json_t *body, struct buf *wish, uint32_t *parts, struct problem *problem);
int wish_read_e2b_change(json_t *body, struct buf *wish, uint32_t *parts, struct problem *problem);

/* The body of a create, less what is secret in it: a new reference, or NULL for lack of memory. */
json_t *wish_without_values(json_t *body);
