/* The volumes that a run or a create mounts, in both APIs. No I/O. */
#pragma once

#include "supervisor/gateway/problem.h"

/* From the body's `volumes`, or E2B's `volumeMounts`. Returns 0, or a negative errno with the problem. */
int mounts_read(const json_t *body, enum dialect dialect, struct volume_mounts *mounts,
		struct problem *problem);

/* That field's value. A new reference, or NULL when memory runs out. */
json_t *mounts_json(const struct volume_mounts *mounts, enum dialect dialect);

/* Appends an AGENT_MOUNT for each. Returns 0, or an error of agent_put(). */
int mounts_put(struct buf *frames, const struct volume_mounts *mounts);
