/* Reckoning with sets of a fleet's nodes. */
#pragma once

#include "cli/fleet/fleet_file.h"
#include "lib/util.h"

#define NO_NODES ((struct node_set){})

static inline struct node_set node_set_of(size_t node)
{
	struct node_set set = {};

	node_set_add(&set, node);
	return set;
}

static inline struct node_set node_set_or(struct node_set a, struct node_set b)
{
	for (size_t i = 0; i < ARRAY_LEN(a.bits); i++)
		a.bits[i] |= b.bits[i];
	return a;
}

static inline struct node_set node_set_minus(struct node_set a, struct node_set b)
{
	for (size_t i = 0; i < ARRAY_LEN(a.bits); i++)
		a.bits[i] &= ~b.bits[i];
	return a;
}

static inline struct node_set node_set_and(struct node_set a, struct node_set b)
{
	return node_set_minus(a, node_set_minus(a, b));
}

static inline size_t node_set_count(struct node_set set)
{
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_LEN(set.bits); i++)
		count += __builtin_popcountll(set.bits[i]);
	return count;
}

static inline bool node_set_any(struct node_set set)
{
	return node_set_count(set) > 0;
}

/* The member whose turn it is, of a set that is not empty. */
static inline size_t node_set_pick(struct node_set set, uint64_t turn)
{
	size_t node = 0;

	for (turn %= MAX(node_set_count(set), 1); node < FLEET_NODES_MAX - 1; node++)
		if (node_set_has(&set, node) && turn-- == 0)
			break;
	return node;
}

/* All that the fleet file gives an address, or only those that are not retiring. */
static inline struct node_set node_set_all(const struct fleet *fleet, bool with_retiring)
{
	struct node_set set = {};

	for (size_t i = 0; i < fleet->node_count; i++)
		if (with_retiring || !fleet->nodes[i].retiring)
			node_set_add(&set, i);
	return set;
}
