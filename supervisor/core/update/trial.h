/*
 * A system that GRUB has started once, on trial. It becomes the one in use if the node gets ready as
 * it was before, and a sandbox passes kiln-update's test. Any reset before that brings back the old one.
 */
#pragma once

#include "lib/update/system_status.h"

/* Beyond the deadline, for core to go back in good order before the fuse resets the machine. */
#define TRIAL_GRACE_MS 30000

/* First of all. It does nothing unless this boot is a trial. */
void trial_begin(void);
bool trial_is_open(void);
uint64_t trial_deadline_ms(void);

void trial_heard_broker(const struct drain_progress *progress);
/* Goes back to the old system. False if the trial has been decided. */
bool trial_fail(const char *why);
/* Before the pool's turn, which would offer the test's slot to the broker. Returns when to call again. */
uint64_t trial_tend(uint64_t now_ms);
