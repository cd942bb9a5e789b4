/*
 * How many warm slots a template has earned beyond its count. Each request that had to wait adds one.
 * After each period, half of those that no request came near are given back. No I/O, and no clock.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SURGE_PERIOD_MS 30000

/* Starts as zeros. */
struct surge {
	uint32_t extra;
	uint32_t untouched; /* the fewest warm slots that a request has left in this period */
	uint64_t until_ms;  /* its end, while there are any extra */
};

void surge_note_taken(struct surge *s, bool waited, uint32_t warm_left, uint64_t now_ms);
/* Holds extra to the bound, and lets it fall. Returns when to call again. */
uint64_t surge_tend(struct surge *s, uint32_t extra_max, uint64_t now_ms);
