/* The warm slots that core has lent the broker. Dropping one closes its lease, which ends it. */
#pragma once

#include "lib/list.h"
#include "lib/msg/channel.h"
#include "lib/msg/core_msg.h"

struct warm_slot {
	struct list node;
	uint64_t serial;
	uint32_t template;
	bool booted;
	bool revived; /* made for one request, and taken already */
	char sandbox[SANDBOX_ID_SIZE];
	struct channel_fds fds;
};

/* From a CORE_OFFER. Takes the descriptors, unless there is no memory. */
void shelf_add(struct list *shelf, const struct core_msg *offer, struct channel_fds *fds);
/* The oldest of the template whose vmm is alive, or NULL. It stays on the shelf. */
struct warm_slot *shelf_find(struct list *shelf, uint32_t template);
void shelf_drop(struct warm_slot *slot);
/* Drops that slot if it is still here. */
void shelf_give_up(struct list *shelf, uint64_t serial);
