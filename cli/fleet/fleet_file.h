/* The fleet file, which a person writes: the nodes behind one HAProxy. No I/O happens here. */
#pragma once

#include <stdbool.h>

#include "lib/cursor.h"
#include "lib/error.h"
#include "lib/node.h"

#define FLEET_NODES_MAX 256
#define FLEET_RETIRED_MAX 1024
/* A node's name and a dot go before it, and DNS allows 253. */
#define FLEET_NAME_SIZE (254 - NODE_NAME_SIZE)
#define FLEET_HOST_SIZE 256

struct fleet_address {
	char host[FLEET_HOST_SIZE]; /* without brackets */
	char port[8];
};

struct fleet_node {
	char name[NODE_NAME_SIZE];    /* as in its own configuration */
	struct fleet_address address; /* where HAProxy finds it */
	bool retiring;		      /* it is among the retired too, and so gets nothing new */
};

/* Some of a fleet's nodes, by their places in its list. */
struct node_set {
	uint64_t bits[FLEET_NODES_MAX / 64];
};

static inline void node_set_add(struct node_set *set, size_t node)
{
	set->bits[node / 64] |= 1ULL << node % 64;
}

static inline bool node_set_has(const struct node_set *set, size_t node)
{
	return set->bits[node / 64] >> node % 64 & 1;
}

struct fleet_retiree {
	char name[NODE_NAME_SIZE];
	/* With those of any heir that has retired too. Some may be retiring, and it may have none. */
	struct node_set heirs;
};

/* It is large: allocate it, or make it static. */
struct fleet {
	char name[FLEET_NAME_SIZE]; /* in lower case */
	struct fleet_address haproxy;
	size_t node_count, retired_count;
	struct fleet_node nodes[FLEET_NODES_MAX];
	struct fleet_retiree retired[FLEET_RETIRED_MAX];
};

/* Messages start with the line. After a failure *fleet holds nothing of use. */
int fleet_file_parse(struct span text, struct fleet *fleet, struct error *err);

/* Both ignore letter case, as host names do, and give NULL if there is none. */
const struct fleet_node *fleet_node_named(const struct fleet *fleet, struct span name);
const struct fleet_retiree *fleet_retiree_named(const struct fleet *fleet, struct span name);

struct fleet_host {
	char text[FLEET_HOST_SIZE];
};

/* The server name that leads to the node, NODE.FLEET; or for NULL to any that has room. */
struct fleet_host fleet_host(const struct fleet *fleet, const struct fleet_node *node);
