/* Runs a herald (lib/msg/herald_msg.h) for each server that the configuration names. */
#pragma once

#include "lib/msg/plan.h"

void heralds_init(void);
/* One whose order has changed is started again, and one that has none is ended. 0 or -errno. */
int heralds_order(const struct span orders[HERALDS]);
/* Returns when to call again. */
uint64_t heralds_tend(uint64_t now_ms);
