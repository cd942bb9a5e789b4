/* --policy, as a member of the request of a run or a create. */
#pragma once

#include <jansson.h>

#include "lib/error.h"

#define OPTION_OWN_POLICY 1792
// clang-format off
#define OWN_POLICY_OPTION { "policy", required_argument, NULL, OPTION_OWN_POLICY }
// clang-format on

/* Reads and checks the file that optarg names. It exits if the request has a policy already. */
int policy_option(json_t *request, struct error *err);
