#include "tests/egress/stopped_clock.h"

#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

uint64_t stopped_ms;

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	if (clock_id != CLOCK_MONOTONIC || stopped_ms == 0)
		return (int)syscall(SYS_clock_gettime, clock_id, tp);
	*tp = (struct timespec){ (time_t)(stopped_ms / 1000), (long)(stopped_ms % 1000 * 1000000) };
	return 0;
}
