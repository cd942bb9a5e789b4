/* Which decisions go into the audit log, and what happens when one cannot. */
#pragma once

#include "supervisor/broker/authorise.h"

/*
 * Records the decision on an operation; if that is not to allow it, *refusal says why. Returns whether
 * it may go ahead, and if not, *refusal says why not.
 */
bool trail_record(struct audit *audit, const struct operation *op, bool allowed,
		  struct refusal *refusal);
