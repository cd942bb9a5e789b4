/*
 * The output of sandboxes that have ended, on the state disk. A tenant has two files: each output is
 * added to the newer, which when it is full takes the older one's place. So a tenant's own is all that
 * gives way to it, until the node's are over their total: then the largest tenant's does. Nothing is
 * synced, and what is read back is not trusted.
 */
#pragma once

#include "lib/msg/output_msg.h"
#include "supervisor/broker/policy/standing.h"

#define OUTPUT_FILE_BYTES (32 * MIB)
#define OUTPUT_FILE_SANDBOXES 8192
#define OUTPUT_NODE_BYTES (256 * MIB)

struct kept_output {
	char sandbox[SANDBOX_ID_SIZE];
	/* Besides its tenant's certificates, these keys and sandboxes may see it. */
	uint32_t key_count, parent_count;
	char keys[KEY_DEPTH_MAX][KEY_ID_SIZE];
	char parents[CHILD_DEPTH_MAX][SANDBOX_ID_SIZE];
	struct span frames; /* at most LOG_KEPT_BYTES */
};

struct output_store {
	int dir; /* borrowed; with -1, nothing is kept */
	uint64_t file_bytes_max, node_bytes_max;
	struct list tenants;
};

/* Returns 0 or a negative errno. In either case it can be used. */
int output_store_open(struct output_store *s, int dir);
void output_store_close(struct output_store *s);

/* It hides any earlier one of that sandbox. Returns 0 or a negative errno. */
int output_store_put(struct output_store *s, const char *tenant, const struct kept_output *output);
/* *out borrows bytes. The id may be in any letter case. Returns 0, -ENOENT or another negative errno. */
int output_store_get(struct output_store *s, const char *tenant, const char *sandbox,
		     struct buf *bytes, struct kept_output *out);
/* Returns 0 or a negative errno. */
int output_store_erase(struct output_store *s, const char *tenant);
