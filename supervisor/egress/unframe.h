/*
 * The guest's DATA and END frames, taken apart as their bytes come, so that a connection never has to
 * hold a whole frame. It accepts exactly what relay_take() would.
 */
#pragma once

#include "supervisor/egress/side.h"

/* A DATA frame's length, its type, and the length of its data. */
#define DATA_HEAD_BYTES 12

struct unframer {
	uint8_t head[DATA_HEAD_BYTES];
	size_t head_len;
	size_t data_left;
};

/*
 * Adds the data to guest->in, and sets in_ended at the END. Returns 0, -EBADMSG for any other frame
 * or for bytes after the END, or an error of buf_put().
 */
int unframe(struct unframer *u, struct span bytes, struct side *guest);

/* Appends what goes before len bytes of data. Returns 0 or an error of buf_put(). */
int data_head_put(struct buf *out, size_t len);
