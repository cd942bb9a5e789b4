/* The configuration's `network`. docs/network.md describes the keys. */
#pragma once

#include "lib/config/value.h"
#include "lib/ip.h"
#include "lib/node.h"

#define INTERFACES_MAX 32
#define INTERFACE_NAME_SIZE 16
#define INTERFACE_ADDRESSES_MAX 64
#define INTERFACE_ROUTES_MAX 32
#define BOND_MEMBERS_MAX 8

#define TIME_SERVERS_MAX 8
#define MAC_BYTES 6

#define MTU_DEFAULT 1500
#define MTU_IPV6_MIN 1280

enum interface_kind {
	INTERFACE_CARD,
	INTERFACE_BOND,
	INTERFACE_VLAN,
	INTERFACE_KINDS,
};

enum dhcp6_use {
	DHCP6_NEVER,
	DHCP6_ALWAYS,
	DHCP6_IF_ADVERTISED, /* by a router's "managed" flag */
};

/* In the kernel's numbers. */
struct bond_options {
	uint8_t mode;
	uint8_t lacp_fast;
	uint8_t hash_policy;
};

/* Defaults are filled in. Other interfaces are given by their index in the network's list. */
struct interface_config {
	char name[INTERFACE_NAME_SIZE]; /* empty for a card that is only named by its MAC address */
	enum interface_kind kind;
	uint32_t line;
	bool by_mac; /* a card; else its name is the kernel's */
	uint8_t mac[MAC_BYTES];
	struct bond_options bond;
	uint32_t member_count;
	uint32_t members[BOND_MEMBERS_MAX];
	uint32_t vlan_id;
	uint32_t vlan_link;
	uint32_t mtu; /* 0 if the file gives none */
	bool dhcp4;
	bool ipv6;
	bool accept_ra;
	enum dhcp6_use dhcp6;
	uint32_t address_count;
	struct ip addresses[INTERFACE_ADDRESSES_MAX];
	uint32_t route_count;
	struct ip_route routes[INTERFACE_ROUTES_MAX + 2]; /* with the two gateways */
};

struct network_config {
	bool ipv6_off;
	/* Cards, then bonds, then VLANs, and last the cards that only those name. None: every card. */
	uint32_t interface_count;
	struct interface_config interfaces[INTERFACES_MAX];
	uint32_t resolver_count;
	struct ip resolvers[RESOLVERS_MAX];
	uint32_t time_server_count;
	char time_servers[TIME_SERVERS_MAX][HOST_NAME_SIZE];
};

/* network starts as all zeros. Mistakes are noted in the value's list. */
void network_config_read(const struct config_value *map, struct network_config *network);

struct mac_text {
	char text[3 * MAC_BYTES];
};

struct mac_text mac_text(const uint8_t mac[MAC_BYTES]);
