/* The time client, which runs only if the configuration names servers. It uses the status's resolvers. */
#pragma once

#include "init/net/layout.h"
#include "lib/node.h"

/* Adds what is wrong to the status. Returns when to call again. */
uint64_t timekeeping_tend(const struct network_config *network, const struct layout *layout,
			  const struct kernel *k, struct network_status *status);
