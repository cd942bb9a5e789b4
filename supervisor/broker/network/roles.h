/* Having a role assumed for an egress, as lib/aws/role_msg.h lays out. Nothing here blocks. */
#pragma once

#include "supervisor/broker/network/links.h"

/* For LINK_ASSUME. */
void roles_assume(struct broker *b, struct link *link, const char *placeholder);

/* Puts a digest in place of a role's keys: by it egress sees that they, or STS, have changed. */
void roles_conceal(const struct broker *b, struct credential *c, char digest[DIGEST_SIZE]);
