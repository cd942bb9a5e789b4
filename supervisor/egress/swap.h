/*
 * Where in a header a secret may take the place of its placeholder. The guest writes the header, and
 * would like a server to quote it back, so the placeholder must be the whole of the credential:
 *
 *   PLACEHOLDER
 *   SCHEME PLACEHOLDER      any one word in Authorization, and Bearer, Token or Basic elsewhere
 *   Basic BASE64            of PLACEHOLDER, USER:PLACEHOLDER or PLACEHOLDER:PASSWORD
 */
#pragma once

#include "lib/egress/grant.h"
#include "supervisor/egress/head.h"

/* Whether the credential's header has its placeholder anywhere, also inside Basic's base64. */
bool swap_is_asked(const struct head *request, const struct credential *c);

/* For a request that asks. Returns 0, -EINVAL with the cause, or an error of head_set() without. */
int swap_fill(struct head *request, const struct credential *c, struct error *why);
