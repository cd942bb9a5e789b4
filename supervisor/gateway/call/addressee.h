/* Which sandbox a request is for, and what it shows to be let in. No I/O. */
#pragma once

#include "supervisor/gateway/routes.h"

/*
 * Sets the dialect to DIALECT_ENVD if the request is for E2B's data plane, and then fills in the pass
 * and the port. A caller that a tunnel has not vouched for gets only that, and a volume's contents.
 */
int addressee_in_headers(struct visit *v, struct problem *problem);

/* Whether the path fits a route's pattern. If so, v has what its braces and "*" stood for. */
bool addressee_in_path(struct visit *v, const char *pattern);
