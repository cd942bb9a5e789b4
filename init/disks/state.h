/* "kiln-disks state": see lib/msg/disks_msg.h. */
#pragma once

#include "init/disks/keyring.h"
#include "lib/msg/disks_msg.h"

/*
 * answer starts as all zeros. own may be NULL, and so is ring if no key was given. A failure is also in
 * the answer, as its problem unless it is only that of the key.
 */
int state_run(struct inventory *inventory, struct disk *own, struct span config_text,
	      struct keyring *ring, struct state_answer *answer, struct error *err);
