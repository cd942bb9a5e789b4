/*
 * How core uses kiln-store, which keeps bakes on the state disk and runs with that as its root.
 *
 *   kiln-store find          reads a description of a bake on standard input, and answers with its key
 *   kiln-store seal KEY      takes what a vmm wrote, at the descriptors below, as the bake for KEY
 *   kiln-store check KEY     hashes its bake, drops the key if that is damaged, and answers as find
 *   kiln-store sweep KEY...  removes all other keys, and the bakes that no key names
 *
 * The bakes of users' templates are a cache, with keys of its own. GUEST is the id of the guest's kernel
 * and agent, and OWNER the directory that holds the root. Any of these may run beside any other.
 *
 *   kiln-store cache-find GUEST OWNER       as find; that counts as a use
 *   kiln-store cache-check KEY              as check
 *   kiln-store cache-seal KEY OWNER NUMBER  as seal; no other that runs has the number
 *   kiln-store cache-trim GUEST BYTES KEY...  drops those of no more use, and then the least recently
 *                                           used until it has freed so many bytes, but none of these
 *                                           keys. Answers with nothing if the cache is then empty
 *
 * On failure it writes the reason to standard output and exits with 1.
 */
#pragma once

#include "lib/msg/plan.h"

#define STORE_PROGRAM "/sbin/kiln-store"
#define STORE_BAKES "bakes" /* a directory for each, named by its content */
#define STORE_KEYS "keys"   /* a link for each, to its bake */
#define STORE_CACHE "cache" /* likewise; and KEY.owner, a link to its owner, made at its last use */
#define CACHE_BAKES_MAX 2048

/*
 * A file's mode says who made it: a tenant's sandbox or archive, a tenant's build or its bake, or else the node.
 * So a base or root still tells whose it is when it has lost all of its names.
 */
#define TENANT_MODE 0600
#define BUILT_MODE 0500
#define NODE_MODE 0400

enum bake_file {
	BAKE_STATE,
	BAKE_MEMORY,
	BAKE_DISK,
	BAKE_FILES
};
#define STORE_FD_FIRST 3 /* plus an enum bake_file */

extern const char *const bake_file_names[BAKE_FILES];

struct store_answer {
	char key[DIGEST_SIZE];
	bool found;
};

wire_fn store_answer_fields;
bool is_digest(const char *text);

/* What the cache should free: 0 while the disk is well clear of refusing work, with those bytes on it. */
uint64_t store_shortfall_bytes(const struct state_status *state, uint64_t coming_bytes);
