/* Has kiln-store trim the cache of users' bakes: at boot, after a change, and while the disk is tight. */
#pragma once

#include <stdint.h>

/* For the broker's CORE_TRIM, and for the depot's, whose descriptor it takes if it can help. */
void cache_trim_soon(void);
void cache_make_room(uint64_t bytes, int *done);
/* For an isolated tenant's slot that has gone. Its copies stay a while for the next. */
void cache_drop_copies_later(void);
/* Returns when to call again. */
uint64_t cache_tend(uint64_t now_ms);
