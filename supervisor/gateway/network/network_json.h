/*
 * A sandbox's network as each API shows it, from an encoded struct egress_view. Each function returns
 * a new reference, or NULL for lack of memory or a bad view. Not for the worker's thread.
 */
#pragma once

#include "lib/text/json_bytes.h"

json_t *network_json(struct span view);
/* The outbound members of E2B's "network". *has_internet is whether a default grant reaches it. */
json_t *e2b_network_json(struct span view, bool *has_internet);
