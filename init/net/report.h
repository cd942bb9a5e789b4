/* What the operator is told of the network. Nothing here does any I/O. */
#pragma once

#include "init/net/layout.h"
#include "lib/node.h"

/* Whether other networks could reach the node at it now. */
bool address_is_usable(const struct address *address, const struct layout *layout);

/* Replaces all of status, padding too, so that two can be compared as bytes. */
void report_make(struct network_status *status, const struct layout *layout,
		 const struct kernel *k);
/* Adds to the problem, as far as there is room. */
void report_problem(struct network_status *status, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Adds the configuration's resolvers, or else those of the leases. */
void report_resolvers(struct network_status *status, const struct network_config *network,
		      const struct layout *layout);
