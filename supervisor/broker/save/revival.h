/* Making a slot from a save: checking it, waiting for core, and attaching its volumes. */
#pragma once

#include "supervisor/broker/storage/change.h"
#include "supervisor/broker/storage/record.h"

/* So many of a tenant's can be with core at once, however few CPUs the node has. */
#define REVIVAL_TURN_MIN 4U

/* A change starts with this. It needs change.item, the save, until it has arrived. */
struct revival_change {
	struct change change;
	struct record record; /* the save's */
	bool from_disk;
	bool checked; /* or just written */
	/* Whether anybody still wants it. If not, it ends without a word. */
	bool (*is_wanted)(const struct broker *b, const struct revival_change *r);
	/* The slot is ready, and its guest is asleep. Unless this takes the lease, the slot ends. */
	step_fn *arrived;

	step_fn *after_check;
	uint64_t token; /* while core has it */
	uint64_t since_ms;
	uint32_t bay;
	uint64_t serial;
	char sandbox[SANDBOX_ID_SIZE];
	int lease, door;
};

/* As change_new(), for a save that is whole and may be revived so. It has yet to be recorded. */
struct revival_change *revival_new(struct broker *b, size_t size, const struct entry *save,
				   bool from_disk, const struct broker_msg *m,
				   struct refusal *obstacle);
/*
 * Judges the standing that is to have the slot, and expects it. It becomes the operation's. This must
 * have passed before the first step.
 */
bool revival_admit(struct broker *b, struct revival_change *r, struct standing *s,
		   struct refusal *obstacle);
/* Its first step. The slot gets the id change.sandbox, or a new one if that is empty. */
step_fn revival_begin;
/* For a step that has the save checked, and no more. */
void revival_check(struct broker *b, struct revival_change *r, step_fn *next);
/* For CORE_REVIVED. */
void revival_heard(struct broker *b, const struct core_msg *m, struct channel_fds *fds);

/*
 * Makes the sandbox, which it takes, the slot's, and has core keep it for life_allowed_ms(). Or frees it, and
 * says why not.
 */
bool revival_keep(struct broker *b, struct revival_change *r, struct sandbox *s, uint64_t life_ms,
		  struct refusal *obstacle);
