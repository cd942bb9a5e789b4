/* Powering off and rebooting, at the button's or an operator's word. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void shutdown_watch_buttons(void);
/* Sandboxes first get a moment to write out their volumes. A second call ends that. */
void shutdown_begin(bool reboot);
/* Returns when to call again, or not at all once the time has come. */
uint64_t shutdown_tend(uint64_t now_ms);
