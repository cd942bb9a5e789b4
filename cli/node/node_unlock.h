/* Giving a node the key of its encrypted state. */
#pragma once

#include "cli/api/endpoint.h"
#include "lib/storage/disk_key.h"

/* "-" is standard input. */
int disk_key_file_read(const char *path, struct disk_key *key, struct error *err);
/* Makes a key, and a file for it that only the user can read. -EEXIST if the name is taken. */
int disk_key_file_make(const char *path, struct disk_key *key, struct error *err);

/*
 * Returns once the node has mounted its state, which is before it is ready. One that is unlocked
 * already only checks the key. With first, a node that has no key yet takes this one. The node must
 * be up, but may still be looking at its disks. -ENOKEY if it is not the state's key.
 */
int node_unlock(const struct endpoint *endpoint, const struct disk_key *key, bool first,
		struct error *err);
/* For a node that is unlocked. */
int node_change_key(const struct endpoint *endpoint, const struct disk_key *key,
		    const struct disk_key *new_key, struct error *err);
