/* The fleet that the user has named, and the way to its nodes through HAProxy. */
#pragma once

#include "cli/api/endpoint.h"
#include "cli/fleet/fleet_file.h"
#include "lib/tls/tls.h"

#define FLEET_HELP "\n--fleet FILE, or KILN_FLEET, names the fleet file.\n"

/* For --fleet and --node, which option_next() sees to. They replace KILN_FLEET and KILN_NODE. */
void fleet_set_path(const char *path);
void fleet_set_node(const char *name);

/* The fleet file's path, or NULL if no fleet is named. */
const char *fleet_path(void);
/* Reads that file the first time. *fleet lasts for good. It is an error if none is named. */
int fleet_find(const struct fleet **fleet, struct error *err);
/* The node that --node picks, or NULL for none. With no fleet, which is NULL, none can be picked. */
int fleet_picked(const struct fleet *fleet, const struct fleet_node **node, struct error *err);

/*
 * An endpoint for api.h that leads to just that node, whatever its health. dir is as for
 * endpoint_find_files().
 */
int fleet_endpoint(struct endpoint *endpoint, const struct fleet *fleet,
		   const struct fleet_node *node, const char *dir, struct error *err);
/* The same for an endpoint that has its files. NULL stands for any node that has room. */
void fleet_aim(struct endpoint *endpoint, const struct fleet *fleet, const struct fleet_node *node);

/* The one node that the peer's checked certificate names, or NULL. */
const struct fleet_node *fleet_node_of_peer(const struct fleet *fleet, const struct tls *tls);

/* For one from endpoint_find(): a node that --node has picked then gets only what is new. */
void fleet_widen(struct endpoint *endpoint);
