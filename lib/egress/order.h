/* All that one egress goes by. The broker makes it, and makes it anew after any change. */
#pragma once

#include "lib/egress/grant.h"
#include "lib/policy/judge.h"

struct egress_order {
	struct egress_policy policy;
	struct authority authority; /* the sandbox's policies, which can only take from that */
	uint32_t labels;	    /* that its family has had */
	bool records;		    /* each connection and each use of a secret, beforehand */
	struct egress_limits limits;
	struct egress_proxy proxy;
	uint32_t resolver_count;
	struct ip resolvers[RESOLVERS_MAX];
	struct span ca; /* the ceiling's */
	/* PEM: a short-lived CA under the one that guests trust. Empty if it has no TLS to end. */
	struct span issuer_cert, issuer_key;
	uint32_t credential_count;
	struct credential credentials[CREDENTIALS_MAX];
};

wire_fn egress_order_fields;
