#include "supervisor/core/pool/surge.h"

#include "lib/clock.h"
#include "lib/util.h"

static void begin_period(struct surge *s, uint64_t now_ms)
{
	s->untouched = UINT32_MAX;
	s->until_ms = now_ms + SURGE_PERIOD_MS;
}

void surge_note_taken(struct surge *s, bool waited, uint32_t warm_left, uint64_t now_ms)
{
	s->untouched = MIN(s->untouched, warm_left);
	if (waited) {
		s->extra++;
		begin_period(s, now_ms);
	}
}

uint64_t surge_tend(struct surge *s, uint32_t extra_max, uint64_t now_ms)
{
	s->extra = MIN(s->extra, extra_max);
	if (now_ms >= s->until_ms) {
		s->extra -= (MIN(s->extra, s->untouched) + 1) / 2;
		begin_period(s, now_ms);
	}
	return s->extra > 0 ? s->until_ms : NEVER;
}
