/* IPv4 and IPv6 addresses as values. Two are equal if their bytes are. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "lib/msg/wire.h"

/* For a name in DNS, with its terminator. */
#define HOST_NAME_SIZE 254

struct ip {
	uint8_t family;	   /* AF_INET, AF_INET6, or 0 for no address */
	uint8_t prefix;	   /* in bits; all of them for one host */
	uint8_t bytes[16]; /* zeros after those of an IPv4 address */
};

/* With no gateway, the destination is on the link. */
struct ip_route {
	struct ip to;
	struct ip via;
};

struct ip_text {
	char text[INET6_ADDRSTRLEN + sizeof("/128")];
};

/* "ADDRESS", and "ADDRESS/PREFIX". Each returns 0, or -EINVAL with *ip unchanged. */
int ip_parse(const char *text, struct ip *ip);
int ip_parse_prefixed(const char *text, struct ip *ip);

struct ip_text ip_text(const struct ip *ip);
struct ip_text ip_text_prefixed(const struct ip *ip);

/* The address with zeros after its prefix. */
struct ip ip_network(const struct ip *ip);
/* Whether a card could have it: it is not unspecified, loopback, multicast or broadcast. */
bool ip_is_unicast(const struct ip *ip);
bool ip_is_link_local6(const struct ip *ip);
/* Whether all of inner is in outer. */
bool ip_contains(const struct ip *outer, const struct ip *inner);
/* The IPv4 address or range that ::ffff:a.b.c.d stands for. Any other is left as it is. */
struct ip ip_unmapped(const struct ip *ip);

void ip_fields(struct wire *w, struct ip *ip);

static inline size_t ip_size(const struct ip *ip)
{
	return ip->family == AF_INET ? 4 : 16;
}

static inline bool ip_equal(const struct ip *a, const struct ip *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

/* Whatever their prefixes. */
static inline bool ip_same_host(const struct ip *a, const struct ip *b)
{
	return a->family == b->family && memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}
