/* The part of mounting the state that an encrypted one adds. ring is NULL if no key was given. */
#pragma once

#include "init/disks/keyring.h"
#include "lib/msg/disks_msg.h"

/*
 * As layout_decide(), but it opens the state with the key, or first encrypts one that is fresh from
 * the image. -ENOKEY if there is no key for that. Sets the answer's flags.
 */
int lock_decide(struct keyring *ring, struct inventory *inventory, struct disk *own,
		const struct state_config *config, struct layout *layout,
		struct state_answer *answer, struct error *err);

/* Makes the members' devices. */
int lock_open_members(const struct layout *layout, struct error *err);
/* Readies a disk's state partition, which is empty, to be added to the state. */
int lock_open_new(const struct keyring *ring, struct disk *disk, struct error *err);
/* Closes the devices that no file system uses. With is_mounted, also erases those that are empty. */
void lock_tidy(struct inventory *inventory, bool is_mounted);

/* "kiln-disks key". */
int lock_check_or_change(struct keyring *ring, struct inventory *inventory, struct error *err);
