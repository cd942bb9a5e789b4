/* What an authority's levels ask of the agent (lib/policy/terms.h). No I/O. */
#pragma once

#include "lib/policy/terms.h"
#include "supervisor/broker/access/authorise.h"

/* Which commands may get input. If not all, why says so. */
uint32_t terms_feeds(const struct authority *a, struct ruling *why);

/*
 * Encodes them, for a deed that the authority lets through. The variables are those that the node has
 * given the sandbox. *out lasts until the next call, and is empty if nothing is asked.
 */
bool terms_make(const struct authority *a, const struct deed *deed, bool approved,
		struct span variables, struct span *out, struct refusal *obstacle);
