/*
 * A template's way to readiness: find its bake on the state disk or make one, then prove it by
 * warming a slot. kiln-store does the slow parts, for one of the configuration's templates at a time.
 * Users' templates share the table, and go their own way (enlisted.h).
 */
#pragma once

#include "lib/msg/vmm_msg.h"
#include "supervisor/core/backoff.h"
#include "supervisor/core/files.h"
#include "supervisor/core/jail/job.h"
#include "supervisor/core/pool/surge.h"

enum template_stage {
	STAGE_UNUSED,  /* nothing has this index, though busy slots may still point here */
	STAGE_UNKNOWN, /* waits its turn with the store */
	STAGE_FINDING,
	STAGE_BAKING, /* wants a slot that bakes */
	STAGE_SEALING,
	STAGE_PROVING, /* wants a slot that rehearses */
	STAGE_READY,
	STAGE_FAILED, /* tried again later, unless its stored files are at fault */
};

struct template
{
	const struct template_plan *plan; /* never NULL below the count */
	enum template_stage stage;
	struct template_files files;
	struct recruit *recruit; /* NULL unless it is enlisted */
	uint64_t party;		 /* its enlistment's */
	bool bake_suspect;	 /* bake again, whatever the store has */
	bool bake_fresh;	 /* made just now, so making it again will not help */
	struct backoff slot_backoff;
	struct backoff retry;
	struct surge surge;
	char problem[ERROR_SIZE];
};

struct templates {
	uint32_t count; /* of the configuration's */
	struct template at[TABLE_MAX];
	char guest_id[DIGEST_SIZE];
	struct job store;
	struct template *in_store;  /* whose turn it is */
	struct template *preferred; /* the default one, whose turn comes first */
	bool sweep_due;
	bool keeps_bakes; /* all of them: the system in the other slot may yet come back for its own */
	struct template *selftest; /* or NULL */
	uint64_t selftest_until_ms;
	bool changed; /* a template's public state; cleared by whoever reports it */
};

int templates_init(struct templates *all, struct error *err);

/*
 * A template keeps its index from plan to plan, because the broker's queue refers to it. For the same
 * reason a new one cannot have the index of one that the same plan drops.
 */
int templates_have_room(const struct templates *all, const struct plan *plan, struct error *err);
/*
 * For a plan that has room, while the store is idle. Templates that are new or differ start over,
 * and are STAGE_UNKNOWN or STAGE_FAILED.
 */
void templates_set_plan(struct templates *all, const struct plan *plan);
/* Adds the self-test's template for a while, to be baked whatever the store has. */
int templates_begin_selftest(struct templates *all, const struct plan *plan, struct error *err);

/* Does what is due. Returns when to call again. */
uint64_t templates_tend(struct templates *all, uint64_t now_ms);

/* What became of a slot that was started for t: it warmed or saved, or with problem it failed. */
void template_slot_done(struct templates *all, struct template *t, enum vmm_mode mode,
			const char *problem);

/* False for a slot from before the template's last setback, which says nothing of it now. */
bool template_expects(const struct template *t, enum vmm_mode mode);
/* Counts a slot that a READY template has lost. Returns whether it may try another, after a wait. */
bool template_bears_loss(struct template *t);
/* A jail for kiln-store. */
struct jail store_jail(const char *const *argv);
/* For jail.open_files: puts on standard input all that the bake is made from. */
int template_describe(const struct templates *all, const struct template *t, struct jail *jail,
		      struct error *err);

enum template_state template_state(const struct template *t);
enum vmm_mode template_next_mode(const struct template *t);
