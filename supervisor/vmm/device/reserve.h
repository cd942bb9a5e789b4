/* Keeping a guest's writes out of the last STATE_RESERVE_BYTES of the state disk. */
#pragma once

#include "lib/util.h"

#define RESERVE_LOOK_BYTES (4 * MIB)

/* All zero is fresh. */
struct reserve {
	uint64_t allowed_bytes;	 /* before the next look */
	uint64_t unsynced_bytes; /* which the free space may not show yet */
};

/* Whether so much may be written to fd now. When the disk is nearly full, it may wait for a sync. */
bool reserve_allows(struct reserve *r, int fd, uint64_t bytes);
