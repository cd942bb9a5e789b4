/* What the kernel can tell of a process that is too busy to answer. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* A number that changes while its cgroup reads or writes a disk, or fills memory. Spinning does not count. */
uint64_t work_done(pid_t pid);
