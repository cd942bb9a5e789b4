/* Telling a silent process that the node holds up from one that is stopped, spins or sleeps. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The CPU time after which one that is silent counts as spinning. */
#define HELD_UP_SPIN_S 2

/*
 * Whether its main thread waits in the kernel, as for a sync or a throttled disk, or is short of CPU.
 * It is asked once a round, and is_first begins the count of its CPU time.
 */
bool held_up(pid_t pid, bool is_first);
