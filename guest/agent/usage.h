/* How much of its CPUs, memory and disk the guest uses, now and lately. For any thread. */
#pragma once

#include "lib/agent_report_msg.h"

/* Starts a thread that takes a sample every SAMPLE_GAP_MS. */
int usage_start(struct error *err);
/* Drops the samples so far, which were of another sandbox. */
void usage_forget(void);
/* Appends a frame for each sample that is kept, and one for this moment. 0 or -errno. */
int usage_read(struct buf *out);
