/* What an operation's record says. docs/audit.md lists the fields. No I/O. */
#pragma once

#include "supervisor/broker/access/authorise.h"

/* The refusal is NULL for one that goes ahead or is held. NULL for lack of memory. */
json_t *account_of(const struct operation *op, const struct refusal *refusal);
