/* Takes a fuzzer past a parser's first checks, which chance would seldom pass. */
#pragma once

#include <string.h>

#include "lib/buf.h"
#include "lib/util.h"

/*
 * Puts the start that the input's first byte picks, and then the rest of the input. Returns false
 * if there is no first byte, or no room.
 */
#define lead_in(out, starts, input) lead_in_among(out, starts, ARRAY_LEN(starts), input)

static inline bool lead_in_among(struct buf *out, const char *const *starts, size_t count,
				 struct span input)
{
	if (input.len == 0)
		return false;

	const char *start = starts[input.data[0] % count];

	return buf_put(out, start, strlen(start)) == 0 &&
	       buf_put(out, input.data + 1, input.len - 1) == 0;
}
