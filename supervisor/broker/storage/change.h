/*
 * Work on what is stored that takes more than one turn: a pause, a resume, a removal and so on. Each
 * names its sandbox and its item by id, and looks them up at each step, as either may have gone.
 */
#pragma once

#include "supervisor/broker/later.h"
#include "supervisor/broker/storage/depot_link.h"

#define CHANGES_MAX (2 * SLOTS_MAX)
#define CHANGE_RETRY_MS 5000

struct change;

/* It may be called any number of times. It goes on by setting the next, or by change_end(). */
typedef void step_fn(struct broker *b, struct change *c);

struct change {
	struct list node;
	/* Called after anything has stirred, and when due, unless the depot has a request of it. */
	step_fn *step;
	/* Unless NULL, these are called when it is freed, and by change_abort(). */
	step_fn *release, *interrupt;
	/* Unless NULL, this is called instead of a refusal to the gateway. */
	void (*refused)(struct broker *b, struct change *c, const struct refusal *why);

	char sandbox[SANDBOX_ID_SIZE]; /* which has no other change meanwhile, but for its kill */
	char item[ITEM_ID_SIZE];       /* which is not removed or replaced meanwhile */
	char name[ITEM_NAME_SIZE];     /* that it will give a checkpoint */
	bool blocks;		       /* the sandbox's uses and its timeout wait */
	bool kills, replaces, erases;
	bool aborted;		/* its sandbox has been killed, or its tenant erased */
	uint64_t storing_bytes; /* the most that it may add, once it has had its turn */
	uint64_t status_token;

	/* Who asked for what; for the node's own, the peer has only a tenant. */
	struct pending asker;
	struct peer peer;
	struct operation op; /* it borrows from the change, and holds its standing */
	union {
		struct storage_request storage;
		struct sandbox_use use;
		struct template_request library; /* without its tags */
	};

	/* The depot's last answer. */
	struct depot_ask ask;
	bool asking, failed;
	struct refusal failure;
	struct channel_fds fds;

	/* For settle.h. */
	void (*settled)(struct broker *b, struct change *c, const struct sandbox *s);
	uint64_t not_before_ms;
	char lost[ERROR_SIZE]; /* why its sandbox's slot has ended */
};

/*
 * One of size bytes, all zero past the struct, whose first step comes before the broker next sleeps.
 * It answers the question, unless m is NULL. Or NULL, and why.
 */
struct change *change_new(struct broker *b, size_t size, const char *tenant,
			  const struct broker_msg *m, step_fn *step, struct refusal *obstacle);
void change_take_question(struct broker *b, struct change *c, const struct broker_msg *m);
/* From here on it holds the sandbox, and its operation names it. */
void change_hold(struct change *c, const char *sandbox, bool blocks);
/* From here on its operation has that standing. */
void change_concern(struct change *c, struct standing *standing);
void change_let_go(struct broker *b, struct change *c);
/* Only its own step calls these, or its maker. The second records the refusal, and tells of it. */
void change_end(struct broker *b, struct change *c);
void change_fail(struct broker *b, struct change *c, const struct refusal *why);
/* The same refusal, for one that goes on. Its asker hears no more. */
void change_refuse(struct broker *b, struct change *c, const struct refusal *why);
/* Records its operation. If that is refused, the change has ended. */
bool change_permit(struct broker *b, struct change *c);
/* Whether the asker is there to be answered, which is then the caller's job. */
bool change_take_asker(struct change *c);
/* Has it stop at its next step. */
void change_abort(struct broker *b, struct change *c);
/* Whether it was aborted, and so has failed and ended. */
bool change_stops(struct broker *b, struct change *c);

void change_go(struct broker *b, struct change *c, step_fn *next);
void change_due(struct broker *b, uint64_t due_ms);
/* Whether the depot can take a request now. If not, the step is called again when it might. */
bool change_may_ask(struct broker *b);
/* The next step comes with the answer, or with c->failed at the next turn. Returns !c->failed. */
bool change_ask(struct broker *b, struct change *c, struct depot_msg *m,
		const struct channel_fds *fds, step_fn *next);
/* Whether it may store up to so much now, without overshooting a quota together with others. */
bool change_has_turn(struct broker *b, struct change *c, uint64_t bytes);
/* Whether core has told its status since the first call. */
bool change_has_status(struct broker *b, struct change *c);

/* The one that holds the sandbox, or NULL. A kill comes first. */
struct change *change_of(const struct broker *b, const char *sandbox);
/* Another that needs the item, or NULL. */
struct change *change_needing(const struct broker *b, const char *item, const struct change *but);
bool change_replaces(const struct broker *b, const char *item);
/* Whether one does, and the question has been kept for later. If it could not be, says why. */
bool change_defers_for(struct broker *b, const struct broker_msg *m, const struct entry *e,
		       struct refusal *obstacle);

void changes_tend(struct broker *b);
void changes_done(struct broker *b);

static inline bool change_outcome_is_unknown(const struct change *c)
{
	return c->failed && c->ask.cause == DEPOT_CAUSES;
}
