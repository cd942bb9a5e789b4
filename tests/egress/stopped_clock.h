/* The monotonic clock, which a test can stop to try a deadline to the millisecond. */
#pragma once

#include <stdint.h>

/* What it shows, or 0 while it runs. */
extern uint64_t stopped_ms;
