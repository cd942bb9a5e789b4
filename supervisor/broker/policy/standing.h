/*
 * Who answers for a sandbox, what binds it, and what it has had. Every run and long-lived sandbox has
 * one, from its request on. Core holds it for the next broker, and a save's record has it, so it
 * follows pauses, checkpoints, forks and archives.
 *
 * standing.c has what one is, and standings.c its life: expected, given a slot, and left.
 */
#pragma once

#include "lib/list.h"
#include "lib/msg/channel.h"
#include "lib/policy/judge.h"
#include "supervisor/broker/access/authorise.h"

/* The node and the tenant have the other two. */
#define STANDING_LEVELS_MAX (LEVELS_MAX - 2)
#define STANDING_LEVELS_BYTES_MAX (64 * KIB)

struct broker;

/* A certificate's holder, who stays the same through a renewal. */
struct holder {
	char tenant[TENANT_NAME_MAX + 1];
	char name[sizeof(((struct peer *)0)->name)];
};

enum standing_kind {
	STANDING_RUN,
	STANDING_LASTING,
	STANDING_HELPER, /* the node's own sandbox, through which a client reaches a volume */
	STANDING_KINDS
};

struct standing {
	struct list node; /* in b->expected until it has a slot, and then in b->standings */
	unsigned int holders;
	uint32_t kind;		       /* enum standing_kind */
	uint64_t serial;	       /* of that slot, or 0 */
	char sandbox[SANDBOX_ID_SIZE]; /* empty until it first has one */
	struct holder maker; /* a child has its parent's; a key's sandbox has its minter */
	char task[TASK_SIZE];
	/* The key that made its family, after those that this was minted from. */
	uint32_t key_count;
	char keys[KEY_DEPTH_MAX][KEY_ID_SIZE];
	uint64_t expires_ms;	 /* that key's, as Unix time; or 0 */
	struct standing *parent; /* held; or NULL */
	uint64_t parent_serial;	 /* by which the next broker finds that */
	bool is_parent;		 /* or has been */
	uint32_t labels;
	/* What its guest has made the node record, as in allowance.h. A family uses its eldest's. */
	uint64_t recorded_bytes;
	/* Its own levels, as level_fields() has them: copies of its keys', then the sandbox's. */
	uint32_t level_count;
	struct buf levels;

	/* What it was granted. */
	char template[TEMPLATE_NAME_SIZE]; /* a checkpoint goes by that of its source */
	uint32_t cpus;
	uint64_t memory_bytes, disk_bytes;
	struct wish *wish;		    /* held; or NULL */
	const struct volume_mounts *mounts; /* never NULL; each has its name and id */
	uint64_t since_ms;		    /* its create or last resume, by the monotonic clock */

	uint64_t metered_ms; /* as in meters.h; not stored */

	/* While it is expected, as in fairness.h. */
	bool let_in, waits;
};

/* One that binds nothing, and has only a tenant. Or NULL. */
struct standing *standing_plain(const char *tenant);
/* For what a welcome peer asks for, with the levels of its keys, or with its parent. Or NULL, and why. */
struct standing *standing_new(const struct broker *b, const struct peer *peer,
			      enum standing_kind kind, struct refusal *obstacle);
/* It is in no list, and has no slot. Or NULL. */
struct standing *standing_copy(const struct standing *model);
struct standing *standing_hold(struct standing *s);
/* Leaves NULL. */
void standing_drop(struct standing **s);
#define cleanup_standing __attribute__((cleanup(standing_drop)))

/* Adds a level of the sandbox's own, unless the policy is empty or it has that already. */
bool standing_narrow(struct standing *s, struct span policy, struct refusal *obstacle);
/* Takes on the other's labels, and the levels of its sandbox. */
bool standing_inherit(struct standing *s, const struct standing *other, struct refusal *obstacle);
/* Takes levels as they are stored. Returns 0, -EBADMSG or -ENOMEM. */
int standing_set_levels(struct standing *s, struct span levels);
/* Leaves only what means something on another node: its labels, its template and its policies. */
bool standing_make_anonymous(struct standing *s);
/* With its ancestors'. */
uint32_t standing_level_count(const struct standing *s);

void standing_set_wish(struct standing *s, struct wish *wish);
/* Returns false for lack of memory. */
bool standing_set_mounts(struct standing *s, const struct volume_mounts *mounts);

/* A sealed file that the caller owns, or a negative errno. */
int standing_seal(const struct standing *s);
/* From such a file, or NULL. It lacks its slot, its wish and its parent. */
struct standing *standing_unseal(int fd);

/* The node's and the tenant's levels as they are now, its ancestors' and its own. Borrows them for this turn. */
void standing_authority(const struct broker *b, const struct standing *s, struct authority *out);
/* Likewise, for a welcome peer: with its key's levels, or if it is a guest, with its sandbox's. */
void peer_authority(const struct broker *b, const struct peer *peer, struct authority *out);

/*
 * What a peer may know of. A certificate sees all of its tenant's. A key sees what it, or a key minted
 * from it, has made, and a guest its own descendants. It borrows the peer, for this turn.
 */
struct viewer {
	const char *tenant;
	const char *key;	      /* its id; or NULL */
	const struct standing *guest; /* or NULL */
	bool blind;		      /* its key or its sandbox has gone */
};

struct viewer viewer_of(const struct broker *b, const struct peer *peer);
bool viewer_sees(const struct viewer *v, const struct standing *s);
bool standing_is_seen_by(const struct broker *b, const struct standing *s, const struct peer *peer);

bool standing_has_key(const struct standing *s, const char *id);
/* By any number of generations, but not none. */
bool standing_descends_from(const struct standing *s, const struct standing *ancestor);

/* Of those that have a slot. Or NULL. */
struct standing *standing_of_slot(const struct broker *b, uint64_t serial);
struct standing *standing_of_sandbox(const struct broker *b, const char *id);

/* It has been admitted; and, unless it is NULL or has its slot by then, it will not come after all. */
void standing_expect(struct broker *b, struct standing *s);
void standing_withdraw(struct broker *b, struct standing *s);
/* It has its slot, and is on record. standing_keep() must follow in the same turn. */
void standing_begin(struct broker *b, struct standing *s, uint64_t serial, const char *sandbox);
/* After a change to it: hands it to core again. Returns false if that could not be done. */
bool standing_keep(struct broker *b, struct standing *s, struct refusal *obstacle);
/*
 * It has lost its slot, by an end, a pause or a rollback. A second call does nothing. It ends no other
 * sandbox, as its callers may be walking a table of them: standings_tend() sees to its children.
 */
void standing_leave(struct broker *b, struct standing *s);
/* Ends the run or sandbox that has a slot, and records why. */
void standing_end(struct broker *b, struct standing *s, const char *why);
/* After a change of policy, for NULL that of the node: binds all that runs or waits to it. */
void standings_review(struct broker *b, const char *tenant);

/* For CORE_STANDING, CORE_ENDED and CORE_LOST. */
void standings_adopt(struct broker *b, uint64_t serial, const struct channel_fds *fds);
void standings_ended(struct broker *b, uint64_t serial, const char *why);
void standings_lost(struct broker *b, int standing_fd, const char *why);
/* Core has no more of those, nor of CORE_KEPT. The last broker may have left a review unfinished. */
void standings_adopted(struct broker *b);
/* Ends orphans and overdue runs, and lets in what has room now. Returns when it is next due. */
uint64_t standings_tend(struct broker *b);
void standings_done(struct broker *b);
