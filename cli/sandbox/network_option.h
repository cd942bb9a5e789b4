/* --allow and --secret, as members of a request. Each function exits after a mistake. */
#pragma once

#include "lib/text/json_bytes.h"

enum {
	OPTION_ALLOW = 512,
	OPTION_SECRET
};

// clang-format off
#define ALLOW_OPTION { "allow", required_argument, NULL, OPTION_ALLOW }
#define NETWORK_OPTIONS ALLOW_OPTION, { "secret", required_argument, NULL, OPTION_SECRET }
// clang-format on
#define RULE_HELP                                                                                  \
	"A RULE is [METHOD,... ]HOST[:PORT][/PATH], where HOST is a name, *.domain, an address,\n" \
	"a range or * for the public internet; or it is preset:NAME, such as preset:pypi.\n"

/* Each returns 0, or -1 if memory runs out. */

/* Appends a rule to the object's "allow". */
int network_allow(json_t *network, const char *text);
/* Takes one of NETWORK_OPTIONS into the request of a run or a create. */
int network_option(json_t *request, int option);
