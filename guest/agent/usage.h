/* How much of its CPUs, memory and disk the guest uses, now and lately. For any thread. */
#pragma once

#include "lib/msg/agent_report_msg.h"

/*
 * Starts a thread that takes a sample after each gap. It rests while the guest has no other process
 * and nothing holds it, so that hundreds of idle guests do not keep their node busy.
 */
int usage_start(uint32_t gap_ms, struct error *err);
/* Around any work of the agent's own. A hold makes up for the samples that a rest left out. */
void usage_hold(void);
void usage_release(void);
/* Drops the samples so far, which were of another sandbox. */
void usage_forget(void);
/* Appends a frame for each sample that is kept, and one for this moment. 0 or -errno. */
int usage_read(struct buf *out);
