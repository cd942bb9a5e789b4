/* The broker's end of its channel to the depot, and the items that the depot has told it of. */
#pragma once

#include "lib/channel.h"
#include "lib/depot_msg.h"
#include "lib/list.h"
#include "supervisor/broker/authorise.h"

struct broker;

/* The asker sets done, and keeps this alive until it is called. There is no cancelling. */
struct depot_ask {
	/*
	 * With the answer, or with NULL and why not, which is also so when the link breaks. The catalog
	 * is up to date by then. Descriptors that it does not take are closed.
	 */
	void (*done)(struct broker *b, struct depot_ask *ask, const struct item *item,
		     struct channel_fds *fds, const struct refusal *obstacle);
	struct list node;
	uint64_t id;
	uint32_t type;
};

/* Fills in m's id, and bytes_max from its tenant's quota. If it returns true, done follows later. */
bool depot_ask(struct broker *b, struct depot_ask *ask, struct depot_msg *m,
	       const struct channel_fds *fds, struct refusal *obstacle);
