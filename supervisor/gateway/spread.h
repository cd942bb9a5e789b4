/*
 * Gateways that share the port show each other how many connections they have, so that the one with
 * the fewest takes the next. Left alone, the one that the kernel wakes first would take nearly all.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/error.h"

/* Maps the tally and closes it. Without this call, a gateway behaves as the only one. */
int spread_init(int tally_fd, struct error *err);
void spread_join(uint32_t index);
void spread_note(uint32_t connections);
/* Whether another has fewer. That one may be busy or dead, so do not wait for it long. */
bool spread_should_yield(void);
