/* A steady rate, of which a second's worth may come at once. Those who ask first are served first. */
#pragma once

#include "lib/clock.h"
#include "lib/util.h"

#define NS_PER_MS 1000000

struct pace {
	uint64_t paid_ns; /* when all that has been taken will have been earned */
};

static inline uint64_t pace_after(const struct pace *p, uint32_t amount, uint64_t per_s,
				  uint64_t now_ms)
{
	return MAX(p->paid_ns, now_ms * NS_PER_MS) + amount * NS_PER_S / per_s;
}

/* When that much more could go: now_ms or later. */
static inline uint64_t pace_when(const struct pace *p, uint32_t amount, uint64_t per_s,
				 uint64_t now_ms)
{
	uint64_t paid_ms = pace_after(p, amount, per_s, now_ms) / NS_PER_MS;

	return MAX(paid_ms, now_ms + 1000) - 1000;
}

/* The same, and books it. */
static inline uint64_t pace_take(struct pace *p, uint32_t amount, uint64_t per_s, uint64_t now_ms)
{
	uint64_t when_ms = pace_when(p, amount, per_s, now_ms);

	p->paid_ns = pace_after(p, amount, per_s, now_ms);
	return when_ms;
}
