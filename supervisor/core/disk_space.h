/* How full the state disk is, with the writes that are still on their way. It never waits for the disk. */
#pragma once

#include "lib/node.h"

/* Sets bytes and free_bytes, or leaves them if it cannot tell. The disk is mounted. */
void disk_space_measure(struct state_status *state);
