/* Times as people and their programs write them. */
#pragma once

#include <stdint.h>

/* An RFC 3339 time as Unix time: rounded up, and 0 if it is earlier. Returns 0 or -EINVAL. */
int time_read(const char *text, uint64_t *unix_ms);
