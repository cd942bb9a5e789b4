/* Signs as a role what a guest has signed with that role's placeholder. */
#pragma once

#include "supervisor/egress/inject.h"

/* Whether the request is signed with the placeholder of c, a CREDENTIAL_AWS, in whatever way. */
bool aws_uses(const struct credential *c, const struct head *request);

/*
 * For such a request, once c may go with it: the hosts match, the server is verified, and c has
 * neither expired nor a problem. No header that it signs may change afterwards. It never returns
 * INJECT_NOTHING.
 */
enum injection aws_sign(const struct credential *c, struct head *request, const struct span *body,
			struct error *why);
