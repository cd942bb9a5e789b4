/* What the kernel's network looks like at one moment. */
#pragma once

#include "lib/config/network.h"
#include "lib/msg/lease_msg.h"

#define LINKS_MAX 256
/* Ours, and the 16 or so that the kernel makes for itself. */
#define KERNEL_ADDRESSES_MAX (INTERFACES_MAX * (INTERFACE_ADDRESSES_MAX + 32))
#define KERNEL_ROUTES_MAX (INTERFACES_MAX * (INTERFACE_ROUTES_MAX + 2 + 2 * LEASE_ROUTES_MAX))
#define FOREVER_S UINT32_MAX

/* An Ethernet card, a bond or a VLAN. */
struct link {
	uint32_t index;
	char name[INTERFACE_NAME_SIZE];
	enum interface_kind kind;
	bool up;
	bool carrier;
	uint8_t mac[MAC_BYTES];
	uint8_t own_mac[MAC_BYTES]; /* a bond changes the other */
	uint32_t mtu;
	uint32_t mtu_max;
	uint32_t master; /* the index of its bond, or 0 */
	struct bond_options bond;
	uint32_t vlan_id;
	uint32_t vlan_link;
	bool has_ipv6; /* the settings below exist */
	bool ipv6;
	bool accept_ra;
	bool accept_redirects;
	bool dhcp6_advertised;
};

/*
 * origin is RTPROT_STATIC or RTPROT_DHCP for ours. The kernel keeps that mark, so kiln-net needs no
 * memory of what it has done.
 */
struct address {
	uint32_t link;
	struct ip ip;
	uint8_t origin;
	uint32_t metric; /* of the route to its subnet */
	uint32_t valid_s;
	bool tentative;
	bool duplicate;
};

struct route {
	uint32_t link;
	struct ip_route ip;
	uint8_t origin;
	uint32_t metric;
};

/* What is past a bound is left out. */
struct kernel {
	size_t link_count;
	struct link links[LINKS_MAX];
	size_t address_count;
	struct address addresses[KERNEL_ADDRESSES_MAX];
	size_t route_count;
	struct route routes[KERNEL_ROUTES_MAX]; /* only ours */
};

/* Returns 0 or a negative errno. */
int kernel_read(struct kernel *k);

/* Each adds what the body of one message describes to a struct kernel. */
void kernel_add_link(struct span body, void *kernel);
void kernel_add_address(struct span body, void *kernel);
void kernel_add_route(struct span body, void *kernel);

bool origin_is_ours(uint8_t origin);
