/* What each operation is: its name in the audit log, and how it is recorded. */
#pragma once

#include "supervisor/broker/access/authorise.h"

/* Its own, or those of its kind and action; the latter have no roles, which rights.c knows. */
const struct operation_traits *operation_traits(const struct operation *op);
/* Whether the node does it unasked. Its peer then has only a tenant. */
bool operation_is_own(const struct operation *op);
bool operation_ends_sandbox(const struct operation *op);
