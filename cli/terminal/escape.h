/* Finds "~." at the start of a typed line, which leaves a terminal that no longer answers. */
#pragma once

#include <stdbool.h>

#include "lib/cursor.h"

/* It starts as all zeros. */
struct escape {
	bool within_line;
	bool held; /* a tilde */
	bool leaves;
};

/*
 * Copies the keys that are to be passed on, and returns their count. "~~" gives one tilde. out has
 * room for one more than there are keys.
 */
size_t escape_filter(struct escape *escape, struct span keys, uint8_t *out);
