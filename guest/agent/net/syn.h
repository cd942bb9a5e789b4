/* The packet that opens a TCP connection. Any program in the guest may have made it. */
#pragma once

#include "lib/ip.h"

struct endpoint {
	struct ip ip;
	uint16_t port;
};

struct syn {
	struct endpoint from, to;
};

/* Reads the start of an IPv4 or IPv6 packet. Returns 0, or -EBADMSG if it shows no TCP ports. */
int syn_parse(struct span packet, struct syn *syn);

static inline bool endpoint_equal(const struct endpoint *a, const struct endpoint *b)
{
	return a->port == b->port && ip_same_host(&a->ip, &b->ip);
}
