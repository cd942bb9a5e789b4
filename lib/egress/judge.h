/*
 * Where a sandbox may go: only where both its grant and the operator's ceiling say so. Each function
 * that says no says why, in words for the sandbox's owner that do not repeat the host.
 */
#pragma once

#include "lib/egress/rule.h"

#define GRANTS_ABOVE_MAX 4

/* That of a sandbox above this one, in the form that follows. */
struct grant_above {
	struct span allow, base, deny;
};

/* Lists of rules. The grant is allow, and whatever of base is not in deny. */
struct egress_policy {
	struct span ceiling;
	struct span allow;
	struct span base; /* the ceiling's default grant, or empty */
	struct span deny; /* ranges */
	/* A child goes only where each of these would also let it. Its parent's is the first. */
	uint32_t above_count;
	struct grant_above above[GRANTS_ABOVE_MAX];
};

struct target {
	char name[HOST_NAME_SIZE]; /* as host_name_parse() leaves it; empty for a bare address */
	struct ip address;	   /* none until the name has been looked up */
	bool own;		   /* the address is one of the node's */
	uint16_t port;		   /* 0 for any: for a look-up */
};

/*
 * A name is judged before it is looked up, and again with each address that it turns out to have.
 * For a request, also give its method and its path with any query; else both are NULL.
 */
bool judge_target(const struct egress_policy *policy, const struct target *target,
		  const char *method, const char *path, struct error *why);

/* Whether a rule for the target has methods or a path, so that each request has to be judged. */
bool judge_needs_requests(const struct egress_policy *policy, const struct target *target);
/* Likewise for methods alone: a header that overrides the method would get around those. */
bool judge_needs_methods(const struct egress_policy *policy, const struct target *target);

/* Whether the rule is for that name, or for a domain above it. */
bool rule_names(const struct rule *rule, const char *name);

/* Whether one of the rules is for the target, and for the request unless method is NULL. */
bool rules_match(struct span rules, const struct target *target, const char *method,
		 const char *path);

/*
 * Whether a sandbox may ask for the rule. What it states must be within the ceiling; where it is
 * silent about ports, methods or paths, it gets what the ceiling has.
 */
bool ceiling_covers(struct span ceiling, const struct rule *rule);
/* The same for a list. The message names the first rule that is too much, and the setting. */
bool ceiling_admits(struct span ceiling, struct span rules, struct error *why);
