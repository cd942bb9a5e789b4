/* "kiln-disks survey": see lib/msg/disks_msg.h. */
#pragma once

#include "init/disks/inventory.h"
#include "lib/msg/disks_msg.h"

/* survey starts as all zeros, and borrows config. boot_guid may be NULL. */
void survey_run(struct inventory *inventory, const char *boot_guid, struct survey *survey,
		struct buf *config);

/* The node's own disk as the survey found it, or NULL: first boot changes the GUID that named it. */
struct disk *survey_own_disk(struct inventory *inventory);
