/* A dev node's egress.allow and egress.build: what options make of them, and whether QEMU lets anything out. */
#pragma once

#include "cli/api/endpoint.h"

enum dev_list {
	DEV_ALLOW,
	DEV_ALLOW_BUILD,
	DEV_LISTS
};

/* Adds optarg to a list of lib/egress/rule.h. Exits if it is no rule, or of no use in a dev node. */
void dev_ceiling_option(enum dev_list list, struct buf *rules);

/*
 * Gives a configuration without mistakes the rules as that list, and leaves the rest of it as it is.
 * Fails if it has that key. The message does not name the file.
 */
int dev_ceiling_add(struct buf *config, enum dev_list list, struct span rules, struct error *err);

/* Whether the configuration allows anything, so that QEMU's network has to be open. */
bool dev_ceiling_is_open(struct span config);

/* Says so, with the cure, if a node that is ready has other rules in force. */
void dev_ceiling_compare(const struct endpoint *node, const struct dev_dir *dir, enum dev_list list,
			 struct span rules);
/* Says so if the configuration allows something, and node is a dev node whose QEMU is closed. */
void dev_ceiling_warn(const struct endpoint *node, struct span config);
