/*
 * Who answers for a sandbox, what binds it, and what it has had. Every run and long-lived sandbox has
 * one, from its request on. Core holds it for the next broker, and a save's record has it, so it
 * follows pauses, checkpoints, forks and archives.
 */
#pragma once

#include "lib/broker_msg.h"
#include "lib/list.h"
#include "lib/policy/judge.h"

struct broker;
struct refusal;

/* A certificate's holder, who stays the same through a renewal. */
struct holder {
	char tenant[TENANT_NAME_MAX + 1];
	char name[sizeof(((struct peer *)0)->name)];
};

struct standing {
	struct list node; /* in b->standings, for as long as it has a slot */
	unsigned int holders;
	uint64_t serial;	       /* of that slot, or 0 */
	char sandbox[SANDBOX_ID_SIZE]; /* empty until it first has one */
	struct holder maker; /* a child has its parent's; a key's sandbox has its minter */
	char task[TASK_SIZE];
	uint32_t
		key_count; /* the key that made its family, after those that this was minted from */
	char keys[KEY_DEPTH_MAX][KEY_ID_SIZE];
	struct standing *parent; /* held; or NULL */
	uint32_t labels;
	/* What its guest has made the node record, as in allowance.h. A family uses its eldest's. */
	uint64_t recorded_bytes;
	/* Its own levels, as level_fields() has them: copies of its keys', then the sandbox's. */
	struct buf levels;
};

struct standing *standing_hold(struct standing *s);
/* Leaves NULL. */
void standing_drop(struct standing **s);
#define cleanup_standing __attribute__((cleanup(standing_drop)))

/* The node's and the tenant's levels as they are now, its ancestors' and its own. Borrows them for this turn. */
void standing_authority(const struct broker *b, const struct standing *s, struct authority *out);
/* Likewise, for a welcome peer: with its key's levels, or if it is a guest, with its sandbox's. */
void peer_authority(const struct broker *b, const struct peer *peer, struct authority *out);

/*
 * Whether the peer may know of it. A certificate sees all of its tenant's. A key sees what it, or a key
 * minted from it, has made, and a guest its own descendants.
 */
bool standing_is_seen_by(const struct broker *b, const struct standing *s, const struct peer *peer);

/* Of those that have a slot. Or NULL. */
struct standing *standing_of_slot(const struct broker *b, uint64_t serial);
struct standing *standing_of_sandbox(const struct broker *b, const char *id);

/* After a change to it: hands it to core again. Returns false if that could not be done. */
bool standing_keep(struct broker *b, struct standing *s, struct refusal *obstacle);
/* Ends the run or sandbox that has a slot, and records why. */
void standing_end(struct broker *b, struct standing *s, const char *why);
/* After a change of policy, for NULL that of the node: binds all that runs or waits to it. */
void standings_review(struct broker *b, const char *tenant);
