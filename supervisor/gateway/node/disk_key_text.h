/* The requests that bring the key of an encrypted state, with no I/O. */
#pragma once

#include "lib/msg/admin.h"
#include "lib/msg/broker_msg.h"
#include "supervisor/gateway/problem.h"

/* A buffer of this size is made once, so that no copy is left behind as it grows. */
#define DISK_KEY_BODY_MAX (4 * KIB)

static inline bool admin_brings_key(enum admin_action action)
{
	return action == ADMIN_UNLOCK || action == ADMIN_CHANGE_KEY;
}

/*
 * Puts an encoded disk_key_request in place of the JSON in body, which has room for it. Neither the
 * detail, nor the problem, nor memory that it frees holds any of the text.
 */
int disk_key_read_request(enum admin_action action, struct buf *body,
			  char detail[ADMIN_DETAIL_SIZE], struct problem *problem);
