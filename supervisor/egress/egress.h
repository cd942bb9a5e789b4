/* What all of one sandbox's connections share: the order, the way to the broker, and the meters. */
#pragma once

#include "lib/egress/link_msg.h"
#include "supervisor/egress/loop.h"
#include "supervisor/egress/pace.h"

/* Past this many refused or broken streams a second, the guest's next ones wait in the hatch. */
#define WASTED_PER_S 500
/* Refusals past this many a second are told to the guest alone. */
#define REPORTS_PER_S 50

struct egress_setup {
	int core_fd, hatch_fd; /* both are taken */
	struct ledger *ledger;
	uint16_t resolver_port;
	bool (*is_own)(const struct ip *address);
};

struct egress {
	struct egress_setup setup;
	bool ended; /* core or the vmm has gone, or an order made no sense */

	/* NULL until the first. Any egress_hear() may free it. Each serial counts changes. */
	struct egress_order *order;
	struct buf order_bytes;
	uint64_t order_serial, proxy_serial;

	struct watch core, link, hatch, keys;
	struct task listener, porter, key_tender;
	struct pace opens, bytes_up, bytes_down, wasted, reports;
};

extern struct egress egress;

/* After loop_init(). From then on, loop_turn() does the work. */
int egress_init(const struct egress_setup *setup, struct error *err);
void egress_done(void);

/*
 * Takes in what core and the broker have sent. It is due between reading what the guest wants and
 * judging that. It only wakes connections, and never calls into one.
 */
void egress_hear(void);
/* Sends it to the broker. Returns 0 or a negative errno. */
int egress_tell(const struct link_msg *m);
/* For the audit log. port is 0 for a look-up. */
void egress_report(const char *host, uint16_t port, const char *why);
/* Counts a stream or a request that came to nothing. */
void egress_count_waste(void);

/* How much more the sandbox may send. */
uint64_t egress_bytes_left(void);
/* Says that it is nothing, and returns -EACCES. */
int egress_spent(struct error *why);
/* How a refusal names a limit's settings. */
#define LIMIT_SETTING(name) "(network.limits." name ", within the node's egress.limits." name ")"
