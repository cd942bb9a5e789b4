/* Reading the time. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_S 1000000000ULL
/* A deadline that does not come. */
#define NEVER UINT64_MAX

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + now.tv_nsec;
}

static inline uint64_t monotonic_us(void)
{
	return clock_ns(CLOCK_MONOTONIC) / 1000;
}

static inline uint64_t monotonic_ms(void)
{
	return monotonic_us() / 1000;
}

/* Unix time. */
static inline uint64_t realtime_ms(void)
{
	return clock_ns(CLOCK_REALTIME) / 1000000;
}
