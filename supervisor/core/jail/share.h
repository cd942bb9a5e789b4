/*
 * A slot's share of the CPUs, the memory and the state's disks. Each of these takes its vmm's cgroup
 * and sets that one's parent, which also holds its egress.
 */
#pragma once

#include "lib/msg/plan.h"

/*
 * Finds the disks of the mounted state in sysfs, and sets how they are shared. The limits are for
 * slots that begin from now on. After a failure they are kept for the disks that were found.
 */
int share_disks(const char *sysfs, const struct disk_share *share, struct error *err);

/* Holds it to the disks' limits, and keeps others from reclaiming memory_bytes of its own. */
int share_begin(int cgroup, uint64_t memory_bytes, struct error *err);
/* For one that has begun, after the limits have changed. */
int share_limit_disk(int cgroup, struct error *err);
/* Undoes share_begin(): a vmm cannot exit while its writes are held back. */
void share_end(int cgroup);

/* For one whose vmm was killed: whether that was for a lack of memory. index is the slot's. */
bool share_ran_out(int cgroup, uint32_t index);

/* An idle one gets only the CPU time that no other wants. Failure costs only speed. */
void share_set_cpu(int cgroup, uint32_t cpus, bool idle);
