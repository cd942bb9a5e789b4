/* Numbers as people write them: 4, 512M, 1.5 GiB, 30s. */
#pragma once

#include <stdint.h>

#define DAY_MS (24 * 3600 * 1000ULL)

enum units {
	UNITS_COUNT, /* digits alone */
	UNITS_BYTES, /* B, K, M, G or T, with or without i and B: all are powers of 1024 */
	UNITS_MS,    /* ms, s, m, h or d */
};

struct units_text {
	char text[32];
};

/*
 * Letter case does not matter, and a part of a byte or millisecond counts as a whole one. Returns
 * 0, -ENODATA for a number other than 0 that lacks its unit, -ERANGE, or -EINVAL.
 */
int units_parse(enum units units, const char *text, uint64_t *value);

/* The value in the largest unit that keeps it exact, though up to a week in hours. */
struct units_text units_text(enum units units, uint64_t value);
