#include "supervisor/broker/pace.h"

#include <stdio.h>

#include "lib/clock.h"

bool pace_allows(struct pace *pace, const char *tenant, uint32_t at_once, uint32_t per_s)
{
	struct debt *least = pace->debts, *d = least, *end = d + PACED_TENANTS;
	uint64_t now_ms = monotonic_ms(), gap_ms = 1000 / per_s;

	for (; d < end && strcmp(d->tenant, tenant) != 0; d++)
		least = d->until_ms < least->until_ms ? d : least;
	if (d == end) {
		d = least;
		d->until_ms = 0;
		snprintf(d->tenant, sizeof(d->tenant), "%s", tenant);
	}
	if (d->until_ms >= now_ms + at_once * gap_ms)
		return false;
	d->until_ms = MAX(d->until_ms, now_ms) + gap_ms;
	return true;
}
