/* The way to a target whose addresses are known: straight there, or through the order's proxy. */
#pragma once

#include "supervisor/egress/dial.h"
#include "supervisor/egress/filter.h"
#include "supervisor/egress/server.h"
#include "supervisor/egress/socks.h"

struct route {
	enum {
		ROUTE_START,
		ROUTE_FINDING_PROXY,
		ROUTE_DIALLING,
		ROUTE_GREETING
	} phase;
	struct passage *passage;
	struct server *server;
	struct task *task;
	int receive_bytes;
	struct addresses addresses;
	struct dial dial;

	uint64_t proxy_serial;
	struct target proxy; /* its port is 0 if there is none */
	struct lookup proxy_lookup;
	uint32_t next; /* of the addresses, for the proxy to try */
	enum socks_step step;
	uint64_t deadline_ms;
};

/* There is at least one address. It fills in the server, and the address of the passage's target. */
void route_init(struct route *r, struct passage *passage, struct server *server,
		const struct addresses *addresses, int receive_bytes, struct task *task);
/* Also for one that is all zeros. It leaves the server as it is. */
void route_done(struct route *r);

/* Due whenever the task runs. Returns 0, -EINPROGRESS, -EACCES for a refusal, or a failure. */
int route_advance(struct route *r, struct error *why);
/* Once it has connected: whether the order, as it is now, would lead the same way. */
bool route_is_allowed(struct route *r, struct error *why);
