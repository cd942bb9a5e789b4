/*
 * Whether the kernel has killed any process for lack of memory. This is for a run, which has the
 * guest to itself and no cgroup to count in. It is the main thread's.
 */
#pragma once

#include <stdbool.h>

/* What was killed so far does not count. It comes before a snapshot, to cost a refill nothing. */
void oom_start_counting(void);
/* Since then. It reads /proc/vmstat, so a run that succeeds does not ask. */
bool oom_has_killed(void);
