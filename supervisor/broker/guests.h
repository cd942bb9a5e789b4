/* The way in for a sandbox that may have children. It is known by its link, and never by its word. */
#pragma once

#include "lib/egress/link_msg.h"
#include "supervisor/broker/network/links.h"

/* Strings, NAME=value, for such a sandbox. The SDKs only need the key to look like one. */
#define GUEST_VARIABLES                                                                    \
	"KILN_URL=" INWARD_URL "\0E2B_API_URL=" INWARD_URL "\0E2B_SANDBOX_URL=" INWARD_URL \
	"\0E2B_VOLUME_API_URL=" INWARD_URL "\0E2B_DOMAIN=" INWARD_HOST                     \
	"\0E2B_API_KEY=e2b_0000000000000000000000000000000000000000"

/* Answers LINK_CALL. */
void guests_call(struct broker *b, struct link *link);
