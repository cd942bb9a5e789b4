/* The broker's end of its channel to the depot, whose every word goes into the catalog. */
#pragma once

#include "lib/list.h"
#include "lib/msg/channel.h"
#include "lib/msg/depot_msg.h"
#include "supervisor/broker/access/authorise.h"

struct broker;

/* The asker sets done, and keeps this alive until it is called. There is no cancelling. */
struct depot_ask {
	/*
	 * With the answer, or with NULL and why not, which is also so when the link breaks. The catalog
	 * is up to date by then. Descriptors that it does not take are closed.
	 */
	void (*done)(struct broker *b, struct depot_ask *ask, const struct item *item,
		     struct channel_fds *fds, const struct refusal *obstacle);
	bool outside_quota; /* the asker's too */

	struct list node;
	uint64_t id;
	uint32_t type;
	/* After a failure: an enum depot_cause, or DEPOT_CAUSES if the link broke. */
	uint32_t cause;
	uint32_t kind;
	char item[ITEM_ID_SIZE];
	char tenant[TENANT_NAME_MAX + 1];
	char name[ITEM_NAME_SIZE]; /* of a volume that it makes */
	bool passing;
	/* What it may add, which others cannot have meanwhile. */
	uint64_t quota_bytes;
	size_t catalog_bytes;
};

/*
 * Fills in m's id, and bytes_max from its tenant's quota: the most that this item may count for in
 * all; but the asker of a layer or an upload sets that itself. For an item in the catalog it also
 * fills in the tenant and kind, unless there is a tenant. If it returns true, done follows later.
 */
bool depot_ask(struct broker *b, struct depot_ask *ask, struct depot_msg *m,
	       const struct channel_fds *fds, struct refusal *obstacle);
/* Whether an open request will give the tenant a volume of this name. */
bool depot_is_naming(const struct broker *b, const char *tenant, const char *name);

/* For CORE_DEPOT, whose channel it takes; or with -1. */
void depot_link_replace(struct broker *b, int fd);
/* When b->depot.fd is readable. */
void depot_link_hear(struct broker *b);
