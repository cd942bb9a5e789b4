/* The saves that wait for a slot, oldest first, each with its place among the broker's requests. */
#pragma once

#include "lib/msg/core_msg.h"

struct revivals {
	uint32_t count;
	struct waiting_revival {
		struct revival order;
		uint32_t ahead; /* requests that were queued before it, and still are */
	} at[REVIVALS_MAX];
};

static inline uint64_t revival_cost_bytes(const struct revival *order)
{
	return size_cost_bytes(order->memory_bytes, order->cpus);
}

/* Fails if there are too many, or if the order is not sound: it may stem from an import. */
int revivals_add(struct revivals *all, const struct revival *order, uint32_t queued,
		 struct error *err);
void revivals_remove(struct revivals *all, uint64_t token);
/* So many requests have left the queue, from that place on. */
void revivals_move_up(struct revivals *all, uint32_t place, uint32_t count);
/* Removes one that the pool could not hold even if it were empty. Returns whether there was one. */
bool revivals_take_unfit(struct revivals *all, uint64_t pool_bytes, uint64_t *token,
			 struct error *why);
