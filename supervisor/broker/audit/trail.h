/* Which decisions go into the audit log, and what happens when one cannot. */
#pragma once

#include "supervisor/broker/access/authorise.h"

/* Whether its policies keep only its lifecycle and refusals. */
bool trail_is_light(const struct broker *b, const struct standing *s);

/*
 * Records the decision on an operation; if that is not to allow it, *refusal says why. Returns whether
 * it may go ahead, and if not, *refusal says why not.
 */
bool trail_record(struct audit *audit, const struct operation *op, bool allowed,
		  struct refusal *refusal);
