/* What the node says of itself: its readiness, what stands in the way, and the whole status. */
#pragma once

#include "supervisor/core/service/service.h"

/* Why the node cannot start; or an empty text. */
const char *status_obstacle(void);
void status_send(struct service *to, uint64_t token);
/* Keeps the broker up to date with the free space on the state disk. Returns when to call again. */
uint64_t status_watch_disk(uint64_t now_ms);
/* Logs readiness or a new obstacle to it, and tells the broker and the console of any change. */
void status_tend(void);
