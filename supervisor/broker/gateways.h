/* The broker's links to the gateways. A request's id says which one it came by. */
#pragma once

#include "lib/msg/broker_msg.h"

struct gateway_link {
	int fd; /* -1 when there is none */
	uint32_t number;
	/* An answer may have been large: hear no more of the gateway until its channel has room. */
	bool await_room;
};

struct gateways {
	uint32_t count; /* none from here on was ever linked */
	struct gateway_link at[GATEWAYS_MAX];
};

/* The link that a request came by, or NULL if that has closed since. */
static inline struct gateway_link *gateways_find(struct gateways *all, uint64_t id)
{
	struct gateway_link *link = &all->at[ask_link(id) % GATEWAYS_MAX];

	return link->fd >= 0 && link->number == ask_link(id) ? link : NULL;
}
