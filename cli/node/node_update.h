/* Updating one node, from the upload to the end of its trial. docs/updates.md has the steps. */
#pragma once

#include "cli/api/endpoint.h"
#include "lib/error.h"

/* All zero gives the defaults. */
struct node_update_options {
	const char *older; /* the file's version, which allows it to be older than the node's */
	const char
		*key_file; /* unlocks an encrypted node after each reboot; else an operator must */
	bool force;	   /* go on even if that ends what cannot be paused */
	uint32_t drain_s;  /* for runs and builds to finish */
	uint32_t trial_s;  /* for the new system to pass its test */
};

/*
 * Tells of each step on standard error. Returns 0 once the node has confirmed the update and resumed
 * what it paused, or 1 if it ran that very system already. After an error the message says which
 * system it runs. A node that was drained before stays drained.
 */
int node_update(const struct endpoint *endpoint, const char *path,
		const struct node_update_options *options, struct error *err);
/* The same for the system that the node ran before. While one is on trial, it ends that. */
int node_rollback(const struct endpoint *endpoint, const struct node_update_options *options,
		  struct error *err);
