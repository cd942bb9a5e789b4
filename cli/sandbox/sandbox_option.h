/* The options that `kiln create` and `kiln mcp` share, as members of a create's request. */
#pragma once

#include "cli/sandbox/mount_option.h"
#include "cli/sandbox/network_option.h"
#include "cli/sandbox/policy_option.h"

/*
 * Takes -t, -e, --policy, or one of NETWORK_OPTIONS or MOUNT_OPTIONS, and passes over any other. The
 * request has "env". Returns 0 or an error, and exits after a mistake.
 */
int sandbox_option(json_t *request, struct mount_options *mounts, int option, struct error *err);
