/*
 * A policy, as docs/policy.md has it. Its text is compiled once, by the gateway or the command. The
 * result is what messages carry and what is stored, so its layout is kept for ever. Empty bytes are
 * a policy that restricts nothing.
 */
#pragma once

#include <jansson.h>

#include "lib/config/value.h"
#include "lib/msg/wire.h"

#define POLICY_TEXT_MAX (64 * KIB)
#define POLICY_BYTES_MAX (32 * KIB)

/* Those of the node, a tenant, KEY_DEPTH_MAX keys, and a family's sandboxes, with some narrowed. */
#define LEVELS_MAX 16
#define KEY_DEPTH_MAX 4
#define CHILD_DEPTH_MAX 4
#define LEVEL_NAME_SIZE 80

enum level_kind {
	LEVEL_NODE,
	LEVEL_TENANT,
	LEVEL_KEY,
	LEVEL_SANDBOX,
	LEVEL_KINDS
};

struct level {
	uint32_t kind; /* enum level_kind */
	char name
		[LEVEL_NAME_SIZE]; /* the tenant's, or an id; empty for the node, or if it has none yet */
	struct span policy;	   /* borrowed */
};

/* All that binds somebody, from the top down. */
struct authority {
	uint32_t count;
	struct level levels[LEVELS_MAX];
};

/*
 * From YAML, and so from JSON. Returns 0, -ENOMEM, or -EINVAL with the first mistake and its line in
 * err, and all of them in mistakes unless that is NULL.
 */
int policy_compile(struct span text, struct buf *out, struct config_mistakes *mistakes,
		   struct error *err);
/* From a field of a request: a document, or its text as a string. */
int policy_compile_json(const json_t *value, struct buf *out, struct error *err);

/* Whether policy_compile() could have made it. Nothing else may be given to what reads one. */
bool policy_is_sound(struct span policy);
/* A document that compiles to the same rules. NULL for lack of memory. */
json_t *policy_json(struct span policy);

/* Each refuses a policy that is not sound. */
void policy_field(struct wire *w, struct span *policy);
void level_fields(struct wire *w, struct level *level);
