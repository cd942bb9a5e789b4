/* The gateways: one or more processes that accept on the node's one port, each linked to the broker. */
#pragma once

#include "lib/error.h"
#include "lib/msg/channel.h"

/* Opens the port. Core keeps it, so clients wait through a restart of the gateways. */
int gateways_init(struct error *err);
/* The keeper's CORE_TRUST, borrowed until the next. None starts before the first. */
void gateways_trust(const struct channel_fds *fds);
/*
 * Adds gateways up to that count, and gives each its part of the node's memory. It ends none, as that
 * would cut their clients off.
 */
void gateways_want(uint32_t count, uint64_t node_bytes);
/* For the broker's CORE_SERVING. */
void gateways_link(void);
/* Returns when to call again. */
uint64_t gateways_tend(uint64_t now_ms);
