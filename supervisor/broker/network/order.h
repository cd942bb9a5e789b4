/* Making an egress's order, out of the ceiling, a wish, a standing, stored secrets, resolvers and the issuer. */
#pragma once

#include "supervisor/broker/broker.h"

/* Far less than an issuer lasts. */
#define ORDER_RENEW_MS (3600 * 1000ULL)
#define ORDER_RETRY_MS 5000

/*
 * Returns a sealed struct egress_order that the caller owns, or a negative errno. *lasts_ms is how
 * long it stays right if nothing is changed, or NEVER. A builder has no standing.
 */
int order_seal(struct broker *b, const struct wish *wish, const struct standing *standing,
	       uint64_t *lasts_ms);
