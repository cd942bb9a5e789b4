/* The streams of operators' requests (lib/msg/admin.h), of which only so many are open at once. */
#pragma once

#include "lib/msg/channel.h"
#include "supervisor/broker/access/authorise.h"

/* All zero is none. */
struct admin_streams {
	int leases[ADMIN_OPEN_MAX]; /* the far end of each that the gateway may still hold */
	size_t count;
};

/*
 * Makes the descriptors for BROKER_ADMIN and for CORE_ADMIN, or says why not. Either way the caller
 * closes what is in them. The stream counts until every copy of the gateway's lease is closed.
 */
bool admin_streams_open(struct admin_streams *streams, struct channel_fds *gateway,
			struct channel_fds *server, struct refusal *obstacle);
void admin_streams_done(struct admin_streams *streams);
