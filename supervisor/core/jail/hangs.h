/*
 * Ends a broker, gateway, egress or vmm that hangs, as pulse.h defines that. Whatever follows a death
 * then follows. A warm slot is never woken: it is judged once it has been handed out.
 */
#pragma once

#include <stdint.h>

/* Due before the pool and the services are tended. Returns when to call again. */
uint64_t hangs_tend(uint64_t now_ms);
