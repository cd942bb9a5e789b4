/*
 * What the pool should do next, as a pure function. Waiting requests are served in order, taking
 * memory from slots that nobody waits for. Warm counts are refilled from what is left, and after them
 * the extra slots that demand has earned, which give way to everything else.
 */
#pragma once

#include "lib/node.h"

struct policy_template {
	uint64_t cost_bytes; /* of one slot */
	uint32_t available;  /* slots that are warming or warm, and not on their way out */
	uint32_t warm_target;
	bool can_start;
	bool baking; /* so its demand is its own, and never gives up */
	uint32_t warm_extra;
	bool yields; /* its demand is its own too, and takes only memory that is free */
};

struct policy_input {
	uint64_t free_bytes;
	uint64_t leaving_bytes; /* held by slots that are on their way out */
	uint64_t unkept_bytes;	/* of the budget, what no long-lived sandbox holds */
	uint32_t free_slots;
	uint32_t warming;
	uint32_t young; /* sandboxes handed over so lately that their answer may be moments away */
	uint32_t cpus;
	uint32_t template_count;
	struct policy_template templates[TABLE_MAX];
	uint32_t demand_count;
	uint32_t demands[TABLE_MAX + QUEUE_MAX]; /* a template each, most urgent first */
	/* The oldest save that waits for a slot: its cost, or 0, and how many demands are ahead of it. */
	uint64_t revival_bytes;
	uint32_t revival_turn;
};

struct decision {
	enum {
		DO_NOTHING,
		DO_START_NOW,
		DO_REVIVE,
		DO_REFILL,
		DO_EVICT
	} action;
	uint32_t template;
};

struct decision policy_decide(const struct policy_input *in);
