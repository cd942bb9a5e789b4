/* Messages on a stream: each is a 32-bit length, and then its fields. */
#pragma once

#include "lib/msg/wire.h"

/* Appends a frame. Returns 0, or an error of wire_encode() with out unchanged. */
int frame_put(struct buf *out, wire_fn *fields, const void *message);

/*
 * Reads the frame at the start of in, which may take max bytes with its length. Returns how many it
 * takes, for the caller to drop once it is done with the message's spans; 0 if more bytes are
 * needed; or -EBADMSG or -EMSGSIZE.
 */
int frame_take(struct span in, size_t max, wire_fn *fields, void *message);
