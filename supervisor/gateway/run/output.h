/* Cuts a stream of output down to its head and its tail, as it passes. */
#pragma once

#include "lib/text/json_bytes.h"

#define OUTPUT_UNLIMITED UINT64_MAX

struct output {
	bool text; /* cut between characters, and mark the gap */
	uint64_t head_max, tail_max;
	uint64_t total_bytes;
	uint64_t omitted_bytes;		/* known once it has ended */
	uint8_t partial[UTF8_CHAR_MAX]; /* the head's last character, while it is not whole */
	size_t partial_len;
	struct buf tail;
};

void output_init(struct output *o, uint64_t max_bytes, bool text);
void output_done(struct output *o);

/*
 * Each appends to out what can be passed on now, which for text never ends within a character
 * that may yet be finished. Each returns 0 or an error of buf_put().
 */
int output_feed(struct output *o, struct span bytes, struct buf *out);
int output_end(struct output *o, struct buf *out);
