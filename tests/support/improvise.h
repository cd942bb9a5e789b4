/* Makes messages from a fuzzer's bytes, which would seldom be of just the right length by themselves. */
#pragma once

#include "lib/msg/wire.h"
#include "lib/util.h"

#define IMPROVISED_MAX (16 * KIB)

/*
 * Reads a message from the bytes and the zeros that follow them in room. Returns its encoding, which
 * lies in room, or an empty span if it is bad.
 */
static inline struct span improvise(wire_fn *fields, void *message, struct span bytes,
				    uint8_t room[IMPROVISED_MAX])
{
	struct wire w = { .in = cursor_of(span_of(room, IMPROVISED_MAX)) };

	memset(room, 0, IMPROVISED_MAX);
	memcpy(room, bytes.data, MIN(bytes.len, IMPROVISED_MAX));
	fields(&w, message);
	return span_of(room, w.error ? 0 : IMPROVISED_MAX - w.in.left);
}

/* A byte of length and that many bytes, or all that is left. */
static inline struct span next_stretch(struct cursor *input)
{
	struct span stretch;
	uint64_t len = 0;

	cursor_uint(input, 1, &len);
	cursor_take(input, MIN(len, input->left), &stretch);
	return stretch;
}

static inline uint8_t next_byte(struct cursor *input)
{
	uint64_t byte = 0;

	cursor_uint(input, 1, &byte);
	return byte;
}
