/*
 * What an operator's key does to the disks of one state. They all have the same volume key and the
 * same lock, so any one copy opens all of them. A wrong key gives -EKEYREJECTED, and changes nothing.
 */
#pragma once

#include "init/disks/layout.h"
#include "lib/storage/disk_key.h"

struct keyring {
	struct disk_key_request request;
	/* Called once the key is known to be the state's, and before anything slow. */
	void (*accepted)(void);
	bool opened; /* so the next two are set */
	struct volume_key key;
	struct luks_lock lock;
};

/* Makes the key that of the own disk, which holds the image's state. keyring_open() does the rest. */
int keyring_begin(struct keyring *ring, struct disk *own, struct error *err);
/*
 * For a layout that needs a key. Looks into its disks, which then borrow the ring's volume key. It
 * first finishes encrypting the own disk, if that was begun.
 */
int keyring_open(struct keyring *ring, struct inventory *inventory, const struct disk *own,
		 const struct layout *layout, struct error *err);
/*
 * For the disks that hold the state now: a stale one's key does not count. Checks the key, and gives
 * them all the lock that it opens. That mends a damaged copy, and settles a change that was cut short.
 */
int keyring_settle(struct keyring *ring, struct disk *const *disks, size_t count,
		   struct error *err);
/* After that. Until it has succeeded, either key may open the state, and the old one or the new does. */
int keyring_change(struct keyring *ring, struct disk *const *disks, size_t count,
		   struct error *err);
