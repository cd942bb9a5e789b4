/*
 * An update, up to its reboot: kiln-update checks the file, kiln-disks writes the other slot, the
 * broker drains the node, and GRUB is told to try that slot once. trial.h takes it from there.
 */
#pragma once

#include "lib/update/system_status.h"

/* Each borrows an operator's stream, and sees to the reply. trust is the sealed struct trust, or -1. */
void update_take_file(int stream, int trust);
void update_take_order(const struct update_order *order, int stream);

void update_heard_broker(const struct drain_progress *progress);
/* Returns when to call again. */
uint64_t update_tend(uint64_t now_ms);
void update_describe(struct system_status *status);
