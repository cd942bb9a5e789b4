/* Reading the time, and its forms. */
#pragma once

#include <stdint.h>
#include <time.h>

#include "lib/util.h"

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

/* These two are for a file's times, which may be before 1970. */
static inline struct timespec timespec_of_ns(int64_t ns)
{
	const int64_t second = NS_PER_S, rest = ns % second;

	return (struct timespec){ ns / second - (rest < 0), rest < 0 ? rest + second : rest };
}

/* One that is over 292 years from then is brought within them. */
static inline int64_t timespec_ns(struct timespec time)
{
	const int64_t second = NS_PER_S, limit_s = INT64_MAX / second - 1;

	return MAX(MIN(time.tv_sec, limit_s), -limit_s) * second + time.tv_nsec;
}
