/*
 * The volumes in this guest's bays. They are mounted before any command or errand starts, and stay.
 * So the main thread mounts, and any thread may make the other calls.
 */
#pragma once

#include "lib/error.h"
#include "lib/storage/volume.h"

/*
 * Blocks. Bays are filled in order, and to repeat one does nothing. A layered one finds its layer
 * again after a boot from disk.
 */
int volumes_mount(uint32_t bay, const struct volume_mount *volume, struct error *err);
const struct volume_mounts *volumes_mounted(void);
/* Where one that has a path was mounted, with no links in it. */
const char *volumes_place(uint32_t bay);

/* The root directory of the volume itself, under any layer. Borrowed; -ENOENT for an empty bay. */
int volumes_root(uint32_t bay, struct error *err);

/* Once these return, what was written is on the node's disk. Only writable ones need it. */
int volumes_sync(uint32_t bay, struct error *err);
int volumes_sync_all(struct error *err);
/* Also makes it read-only, with no journal to replay. No file may be open for writing. */
int volumes_conclude(uint32_t bay, struct error *err);

/* Syncs the writable ones, and holds up their writers until the thaw. A failure freezes none. */
int volumes_freeze(struct error *err);
void volumes_thaw(void);
