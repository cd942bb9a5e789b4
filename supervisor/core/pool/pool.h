/* The pool: a budget of memory, the slots that hold it, and the broker that hands them out. */
#pragma once

#include "supervisor/core/pool/enlisted.h"
#include "supervisor/core/pool/revivals.h"
#include "supervisor/core/pool/slot.h"
#include "supervisor/core/service/service.h"

struct pool {
	const struct plan *plan;
	struct service *broker;
	int kvm;
	uint32_t cpus;
	struct templates templates;
	struct enlisted enlisted;
	struct template dismissed; /* stands in for an enlisted one, for the slots that may outlast it */
	uint32_t queue_count;
	uint32_t queue[QUEUE_MAX];
	struct revivals revivals;
	bool closing;
	uint64_t slots_made;
	struct roster roster;
	uint32_t slots_end; /* none past this has ever been used */
	struct slot slots[SLOTS_MAX];
};

#define for_each_slot(slot, pool)                              \
	for (typeof(&(pool)->slots[0]) slot = (pool)->slots;   \
	     slot < (pool)->slots + (pool)->slots_end; slot++) \
		if (slot->roster)
/* All but the busy ones that rest. */
#define for_each_astir(slot, pool) list_for_each(struct slot, slot, &(pool)->roster.astir)

static inline uint32_t template_index(const struct pool *pool, const struct slot *slot)
{
	return slot->template - pool->templates.at;
}

/* pool is zeroed. It does nothing until it has a plan. */
int pool_init(struct pool *pool, int kvm, struct service *broker, struct error *err);
/*
 * Borrows the plan, and is done with the last. Busy sandboxes go on, even beyond the new budget. See
 * templates_set_plan() for when it may be called.
 */
void pool_set_plan(struct pool *pool, const struct plan *plan, uint32_t cpus);
int pool_begin_selftest(struct pool *pool, struct error *err);

/* Starts, offers, hurries and evicts slots as is due. Returns when to call again. */
uint64_t pool_tend(struct pool *pool, uint64_t now_ms);

/* What the broker says of its queue, its slots and its templates. Returns false for any other message, or a bad one. */
bool pool_heard(struct pool *pool, const struct core_msg *m, struct channel_fds *fds);
/* Hands it the sandboxes that the last one kept, and the egresses that run. */
void pool_broker_started(struct pool *pool);
/* Its requests, revivals and enlistments are gone. The slots that it held and did not keep end by their leases. */
void pool_broker_ended(struct pool *pool);

/* For a shutdown: no slot is made any more, and each busy one is told to finish. */
void pool_close(struct pool *pool);
uint32_t pool_busy(const struct pool *pool);

/* The budget, the queue and the templates. */
void pool_status(const struct pool *pool, struct node_status *status);
