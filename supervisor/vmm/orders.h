/*
 * What the broker asks of a warm or serving vmm, through the door (lib/msg/vmm_msg.h), one thing at
 * a time. Each call returns 0, 1 when the vmm's work is done, or a negative errno that ends the
 * sandbox.
 */
#pragma once

#include "supervisor/vmm/vmm.h"

/* Takes the next message, unless an order is in progress. */
int orders_take(struct vmm *v, struct error *err);
/* For the first stream's first byte. What was sent to the door before it is done first. */
int orders_hand_over(struct vmm *v, struct error *err);

/* Due before each wait for events, which it may shorten. */
int orders_advance(struct vmm *v, uint64_t now_ms, int *wait_ms, struct error *err);
