/*
 * What a sandbox may make from inside, as docs/subagents.md has it. A child is under its ancestors'
 * policies by its standing. Here it is also held to their number, and to what they were granted.
 */
#pragma once

#include "lib/egress/order.h"
#include "supervisor/broker/policy/fairness.h"

/* Whether it may have any. The obstacle may be NULL. */
bool children_are_allowed(const struct broker *b, const struct standing *s,
			  struct refusal *obstacle);

/* The rest pass whatever is no child. */

/* For a new one, with its wish and its mounts. lasting is NULL for a run. */
bool child_is_within(const struct broker *b, const struct standing *s,
		     const struct sandbox *lasting, struct refusal *obstacle);
/* A child's ports are public only if its parent's are, which a run's never are. */
void child_narrow_ports(struct broker *b, const struct standing *s, struct sandbox *lasting);
bool child_wish_is_within(const struct broker *b, const struct standing *s, const struct wish *wish,
			  struct refusal *obstacle);
/* As fairness_let_in(), by each ancestor's `children.max`. It changes nothing. */
enum share child_share(const struct broker *b, const struct standing *s, struct refusal *obstacle);
/* A save would outlast its parent. */
bool child_may_be_saved(const struct standing *s, struct refusal *obstacle);

/* Adds its ancestors' grants, limits and proxy to its own order, which borrows their wishes. */
void child_narrow_order(const struct broker *b, const struct standing *s,
			struct egress_order *order);
/* After a change of its network. As links_rewish(), for its descendants. */
bool children_rewish(struct broker *b, const struct standing *s);
