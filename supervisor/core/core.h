/* What the parts of core share. There is one of each. */
#pragma once

#include "supervisor/core/pool/pool.h"

struct core {
	struct service broker, depot, keeper, net, gateways[GATEWAYS_MAX];
	struct pool pool; /* its plan is NULL until a configuration has fitted the machine */
	bool ready;
	bool changed; /* something that the status tells; cleared by whoever reports it */

	/* Why it cannot become ready, gravest first. Each is empty while all is well. */
	struct error no_kvm, no_disk, unfit;
	/* Warnings. */
	struct error stale_pool, no_user_data;

	char name[NODE_NAME_SIZE];
	struct identity_status identity;
	struct network_status network;
	struct state_status state;
	struct machine_status machine;
};

extern struct core core;
