/* The minted keys: all in memory, and each in a state file. A change blocks until it is on the disk. */
#pragma once

#include "lib/msg/key_msg.h"
#include "lib/policy/step.h"
#include "lib/tls/trust.h"
#include "supervisor/broker/policy/standing.h"

#define TENANT_KEYS_MAX 4096
#define TENANT_KEY_BYTES_MAX (8 * MIB)
#define NODE_KEYS_MAX 16384
#define NODE_KEY_BYTES_MAX (32 * MIB)

/* A pointer to one lasts until the keys next change. */
struct key {
	char id[KEY_ID_SIZE];
	char digest[DIGEST_SIZE];
	char parent[KEY_ID_SIZE]; /* empty if a certificate minted it */
	struct holder minter;	  /* of the first key of its chain; the tenant is the key's too */
	struct revocation certificate; /* the minter's */
	char name[KEY_NAME_SIZE];
	char task[TASK_SIZE];
	uint64_t created_ms, expires_ms; /* Unix time; it never outlasts its parent */
	struct span policy;
	/* The rest is empty unless it is a plan's. */
	struct span steps;
	char approval[APPROVAL_ID_SIZE];
	bool approved[PLAN_STEPS_MAX]; /* by step: it has yet to use that approval */
};

void keys_init(struct broker *b);
void keys_done(struct broker *b);
/* From b->state_dir. One that cannot be read is logged and unknown, as are those minted from it. */
void keys_load(struct broker *b);

/* Each returns NULL if there is none, or it has expired or been revoked. */
const struct key *key_of_peer(const struct broker *b, const struct peer *peer);
const struct key *key_by_id(const struct broker *b, const char *id);
/* Whether it is unknown only for now, as in doubts.h. */
bool key_is_in_doubt(const struct broker *b, const char *id);
/* For any text that is no known key's id: whether the end of those doubts could make it one. */
bool keys_may_have(const struct broker *b, const char *id);
const struct key *keys_find(const struct keys *keys, const struct peer *peer);
/* Gives a peer that names no task that of its key. */
void key_lend_task(const struct broker *b, struct peer *peer);
/* The next by id, which may be empty. */
const struct key *key_after(const struct broker *b, const char *id);

/* Those that it was minted from, eldest first, and then itself. Returns how many. */
uint32_t key_chain(const struct broker *b, const struct key *key,
		   const struct key *chain[KEY_DEPTH_MAX]);
/* Whether it is that one, or was minted from it. */
bool key_is_under(const struct broker *b, const struct key *key, const struct key *elder);
struct level key_level(const struct key *key);

/* Whether or not there is such a key. */
void key_id_of(const char *digest, char id[KEY_ID_SIZE]);
/* Fills in the id from the digest. Returns false if that is no digest, or its id is taken. */
bool key_name(const struct broker *b, struct key *key);
/* Forgets those that have expired first. */
bool keys_have_room(struct broker *b, const struct key *key, struct error *why);
/* Copies a named one, for which there is room. Returns 0 or a negative errno. */
int keys_add(struct broker *b, const struct key *key, struct error *err);
/*
 * Removing takes two steps: the first for each key, and then the second, which removes those that were
 * minted from them. They are gone whatever the results, but after a negative errno the next broker may
 * know them again.
 */
int keys_drop(struct broker *b, const struct key *key, struct error *err);
int keys_settle(struct broker *b, struct error *err);

/* Uses up a step's approval, for a gateway's question or 0. After a negative errno it must not count. */
int keys_spend(struct broker *b, const struct key *key, uint32_t step, uint64_t question,
	       struct error *err);
/* That question, or 0 if this broker saw none. */
uint64_t key_spender(const struct key *key, uint32_t step);

/* Of minting. */
struct pace *keys_pace(const struct broker *b);

wire_fn key_fields;
