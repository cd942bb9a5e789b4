#include "supervisor/core/pool/revivals.h"

#include <ctype.h>

static bool is_plain(const char *id)
{
	while (isalnum((unsigned char)*id))
		id++;
	return !*id;
}

static bool is_size(uint64_t bytes, uint64_t min, uint64_t unit)
{
	return bytes >= min && bytes % unit == 0;
}

int revivals_add(struct revivals *all, const struct revival *order, uint32_t queued,
		 struct error *err)
{
	if (!order->save[0] || !is_plain(order->save) || !is_plain(order->sandbox))
		return fail(err, -EINVAL, "an id has more than letters and digits");
	if (order->cpus == 0 ||
	    !is_size(order->memory_bytes, SANDBOX_MEMORY_MIN, SANDBOX_MEMORY_UNIT) ||
	    !is_size(order->disk_bytes, SANDBOX_DISK_MIN, SANDBOX_DISK_UNIT))
		return fail(err, -EINVAL, "no sandbox can have the size that its record gives");
	if (all->count == REVIVALS_MAX)
		return fail(err, -EBUSY, "%d saved sandboxes wait for room in the pool already",
			    REVIVALS_MAX);
	all->at[all->count++] = (struct waiting_revival){ *order, queued };
	return 0;
}

void revivals_remove(struct revivals *all, uint64_t token)
{
	uint32_t i = 0;

	while (i < all->count && all->at[i].order.token != token)
		i++;
	if (i < all->count)
		memmove(&all->at[i], &all->at[i + 1], (--all->count - i) * sizeof(*all->at));
}

void revivals_move_up(struct revivals *all, uint32_t place, uint32_t count)
{
	for (struct waiting_revival *w = all->at; w < all->at + all->count; w++)
		if (w->ahead > place)
			w->ahead -= MIN(w->ahead - place, count);
}

bool revivals_take_unfit(struct revivals *all, uint64_t pool_bytes, uint64_t *token,
			 struct error *why)
{
	for (const struct waiting_revival *w = all->at; w < all->at + all->count; w++) {
		uint64_t cost = revival_cost_bytes(&w->order);

		if (cost <= pool_bytes)
			continue;
		fail(why, 0,
		     "it needs %lluM with its overhead, and the node's whole pool has %lluM (pool.memory)",
		     ALIGN_UP(cost, MIB) / MIB, pool_bytes / MIB);
		*token = w->order.token;
		revivals_remove(all, *token);
		return true;
	}
	return false;
}
