/*
 * The state file of a saved sandbox. Unlike a bake's, it is kept for ever, and may come from anywhere.
 * docs/storage.md has the format: what is written under a version never changes.
 */
#pragma once

#include "supervisor/vmm/snapshot/snapshot.h"

#define SAVE_VERSION 1
/* The first that could be frozen. Nothing newer is said to an agent without a look at its version. */
#define SAVE_AGENT_VERSION_MIN 5

struct save_state {
	uint32_t version;
	uint32_t agent_version;
	uint32_t device_count; /* those that later releases added stay as after a reset */
	struct streams_state streams;
	struct pages changed;
	struct snapshot machine; /* its extents are the base's */
};

/* No state of a guest of that size is longer. */
static inline size_t save_state_max(uint64_t memory_bytes)
{
	return 2 * MIB + memory_bytes / 16384;
}

/* Zeroed; or NULL. */
struct save_state *save_state_new(void);
void save_state_free(struct save_state **s);
#define cleanup_save_state __attribute__((cleanup(save_state_free)))

wire_fn save_state_fields;
/* Into a new one. */
int save_state_parse(struct save_state *s, struct span file, struct error *err);
