/* What an operator's request and its reply must look like, with no I/O. Neither is trusted. */
#pragma once

#include "lib/msg/admin.h"
#include "lib/msg/broker_msg.h"
#include "supervisor/gateway/problem.h"

/* A longer string is recorded as its SHA-256. */
#define ADMIN_DETAIL_STRING_MAX 100
/* A longer refusal is cut. */
#define ADMIN_MESSAGE_MAX (64 * KIB)

/*
 * Checks that the body is a JSON object, and sums it up for the audit log. An empty one becomes {},
 * and a byte order mark is dropped. Returns 0, or a negative errno with the problem.
 */
int admin_read_request(struct buf *body, char detail[ADMIN_DETAIL_SIZE], struct problem *problem);

/* Finds the JSON object in an encoded admin_reply, or else the problem. Both borrow the bytes. */
int admin_read_reply(struct span bytes, struct span *object, struct problem *problem);
