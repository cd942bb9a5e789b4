/*
 * The cgroup tree. /node holds the supervisor's programs, and has a reserve of CPU, memory and disk
 * time. /pool holds all that works for tenants: the depot, the builds, and slot-N for each slot, in
 * which its vmm and its egress have one share between them (share.h).
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/error.h"

#define CGROUP_DIR "/sys/fs/cgroup"

int cgroup_init(struct error *err);

/*
 * Makes the cgroup if it is missing, and likewise its parent, whose children are then apart only in
 * memory and tasks. Returns its directory, for the caller.
 */
int cgroup_open(const char *path, struct error *err);
/* Blocks while the kernel reclaims what is over the limit. */
int cgroup_limit(int cgroup, uint64_t memory_bytes, uint32_t tasks, struct error *err);

/* Nothing is reclaimed from /node below the first. /pool is held to the second. */
int cgroup_divide_memory(uint64_t node_bytes, uint64_t pool_bytes, struct error *err);
