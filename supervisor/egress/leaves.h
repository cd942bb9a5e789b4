/* The certificates that a guest is shown in place of its servers'. They share one key. */
#pragma once

#include "lib/egress/order.h"
#include "lib/tls/tls.h"

/*
 * What a TLS_WEB_SERVER needs to pass for host, made from the order's issuer unless it is at hand.
 * It lasts until the next call, and for as long as any session that is made of it.
 */
int leaves_get(const struct egress_order *order, const char *host, time_t now,
	       struct tls_config **out, struct error *err);
