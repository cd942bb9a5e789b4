/*
 * The cgroup tree: /node holds the supervisor's programs. /pool has a cgroup for each slot's vmm, and
 * /egress one for its egress. Their work is tenants', like that of /depot, and so does not get the
 * node's share of the CPU.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/error.h"

int cgroup_init(struct error *err);

/* Makes the cgroup if it is missing. Returns its directory, for the caller. */
int cgroup_open(const char *path, struct error *err);
/* Blocks while the kernel reclaims what is over the limit. */
int cgroup_limit(int cgroup, uint64_t memory_bytes, uint32_t tasks, struct error *err);

/* An idle cgroup gets only the CPU time that no other wants. Failure costs only speed. */
void cgroup_set_idle(int cgroup, bool idle);
