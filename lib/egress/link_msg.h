/* What the broker and an egress say to each other. The broker trusts no egress. */
#pragma once

#include "lib/egress/order.h"

/* Where a sandbox that may have children finds the node's APIs. */
#define INWARD_HOST "kiln.internal"
#define INWARD_PORT 80
#define INWARD_URL "http://" INWARD_HOST

/*
 * What outlasts an egress, in EGRESS_FD_LEDGER. The broker carries it from one of a sandbox's slots
 * to the next, and writes to it only before the slot's first order.
 */
struct ledger {
	uint64_t bytes_out;
};

enum link_msg_type {
	/*
	 * Broker to egress, with a sealed struct egress_order: first of all, and after any change to
	 * what it is made of. Egress hears the link before it judges anything, so a change that has
	 * been sent binds whatever the guest does next.
	 */
	LINK_ORDER,
	/* Egress to broker: refused, for the audit log. It is dropped if the broker is behind. */
	LINK_REFUSED,
	/* Egress to broker: placeholder, of a role whose keys it wants. */
	LINK_ASSUME,
	/* Broker to egress: the same, with the channel on which they come (lib/aws/role_msg.h). */
	LINK_KEYS,
	/* Egress to broker: the guest connects to INWARD_HOST. */
	LINK_CALL,
	/* Broker to egress: a stream to a gateway; or none, and called. It is dropped if egress is behind. */
	LINK_CALLED,
	LINK_MSG_TYPES
};

struct link_msg {
	uint32_t type; /* enum link_msg_type */
	union {
		struct {
			char host[HOST_NAME_SIZE]; /* a name or an address */
			uint16_t port;		   /* 0 for a look-up */
			char why[ERROR_SIZE];
		} refused;
		struct {
			bool denied; /* else it failed */
			char why[ERROR_SIZE];
		} called;
		char placeholder[PLACEHOLDER_SIZE];
	};
};

wire_fn link_msg_fields;
