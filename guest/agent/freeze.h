/*
 * Holding a guest still while the host saves it, and letting it go on, perhaps as another sandbox or
 * after a boot from its disk. While it is frozen, the caller must see that nothing else is served.
 */
#pragma once

#include "guest/agent/process/context.h"

/* Blocks. A guest that is ending leaves its own disk as it is. A failure leaves nothing frozen. */
int freeze_begin(const struct context *defaults, bool ending, struct error *err);
/* If this boot's disk was saved, takes up what it holds, and returns 1: the guest is then frozen. */
int freeze_recall(struct context *defaults, struct error *err);

/* The host has gone on, so we may write again. The commands stay frozen. */
void freeze_release_disks(void);
/* For a SEED while it is frozen: it has become a copy. */
int freeze_rename(const struct agent_msg *m, struct context *defaults, struct error *err);
/* Does nothing unless it is frozen. */
void freeze_end(void);
