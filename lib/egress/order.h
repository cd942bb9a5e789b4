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

/* How the reason for a refusal by a policy goes on to its rule, which ends it. */
#define BY_POLICY "refused by policy: "

/* As judge_target(), by the policies alone. What they ask about passes. */
bool order_policies_allow(const struct egress_order *order, const struct target *target,
			  const char *method, const char *path, struct error *why);
/* As judge_target() and its two neighbours, by the policies, the grant and the ceiling. */
bool order_allows(const struct egress_order *order, const struct target *target, const char *method,
		  const char *path, struct error *why);
bool order_needs_requests(const struct egress_order *order, const struct target *target);
bool order_needs_methods(const struct egress_order *order, const struct target *target);

/*
 * What the policies say to a look-up, a connection, or with a method a request. A level that judges the
 * target's requests asks about each of those, and any other about the connection, so none asks twice.
 */
struct ruling order_ruling(const struct egress_order *order, const struct target *target,
			   const char *method, const char *path);
