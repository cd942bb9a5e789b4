/* Has kiln-store trim the cache of users' bakes: at boot, after a change, and while the disk is tight. */
#pragma once

#include <stdint.h>

/* For CORE_TRIM. */
void cache_trim_soon(void);
/* Returns when to call again. */
uint64_t cache_tend(uint64_t now_ms);
