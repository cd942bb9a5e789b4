#include "supervisor/broker/sandbox/shelf.h"

#include <poll.h>
#include <stdlib.h>

#include "lib/msg/broker_msg.h"

void shelf_add(struct list *shelf, const struct core_msg *offer, struct channel_fds *fds)
{
	struct warm_slot *slot = malloc(sizeof(*slot));

	if (!slot)
		return;
	*slot = (struct warm_slot){
		.serial = offer->slot.serial,
		.template = offer->slot.template,
		.booted = offer->slot.booted,
		.fds = *fds,
	};
	memcpy(slot->sandbox, offer->slot.sandbox, sizeof(slot->sandbox));
	fds->count = 0;
	list_append(shelf, &slot->node);
}

void shelf_drop(struct warm_slot *slot)
{
	list_remove(&slot->node);
	channel_fds_done(&slot->fds);
	free(slot);
}

struct warm_slot *shelf_find(struct list *shelf, uint32_t template)
{
	list_for_each(struct warm_slot, slot, shelf) {
		struct pollfd stream = { .fd = slot->fds.fd[GRANT_FD_AGENT] };

		if (slot->template != template)
			continue;
		/* Its vmm may have died, and core's word of that be still on its way. */
		if (poll(&stream, 1, 0) == 0)
			return slot;
		shelf_drop(slot);
	}
	return NULL;
}

void shelf_give_up(struct list *shelf, uint64_t serial)
{
	list_for_each(struct warm_slot, slot, shelf)
		if (slot->serial == serial)
			shelf_drop(slot);
}
