/* What kiln-lease tells kiln-net for a DHCP or time client. The client may be in hostile hands. */
#pragma once

#include "lib/config/network.h"
#include "lib/msg/wire.h"

/* A DHCP option holds 51 routes at most, unless it comes in parts. */
#define LEASE_ROUTES_MAX 64
/* udhcpc keeps no shorter one, and renews a longer one after 25 days. */
#define LEASE_MIN_S 30
#define LEASE_MAX_S (365 * 24 * 3600)

enum lease_event {
	LEASE_HELD,	  /* granted or renewed; from the time client, the clock is in step */
	LEASE_NONE,	  /* a DHCP client also says this when it starts */
	LEASE_UNANSWERED, /* the client goes on asking */
	LEASE_EVENTS,
};

struct lease {
	struct ip address; /* with no family if there is no lease */
	uint32_t seconds;
	uint32_t mtu; /* 0 if the server gave none that can be used */
	uint32_t route_count;
	struct ip_route routes[LEASE_ROUTES_MAX];
	uint32_t resolver_count;
	struct ip resolvers[RESOLVERS_MAX];
};

struct lease_msg {
	uint32_t event; /* enum lease_event */
	struct lease lease;
};

/* What it reads is fit to give to the kernel. */
wire_fn lease_msg_fields;
