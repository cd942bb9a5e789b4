/*
 * What the vmm asks of the agent, on the first stream, once a guest is a tenant's. A call that asks
 * only queues frames: serve the device afterwards. Nothing that the guest wrote is put in an error.
 */
#pragma once

#include "lib/msg/vmm_msg.h"
#include "supervisor/vmm/device/streams.h"

struct control {
	struct streams *streams;
	uint64_t deadline_ms;
	int error; /* a request could not be made */
};

/* After a boot with a used disk, which holds its own defaults. */
void control_greet(struct control *c);
/* On a new stream. A guest that is ending need only write out its volumes. */
void control_freeze(struct control *c, bool ending);
/* For a revived guest: gives it fresh randomness, and if it is a copy, an identity. */
void control_seed(struct control *c, const struct vmm_msg *start);
/*
 * Sets the clock and lets the commands go on. The clock stays behind by as long as the agent takes to
 * hear, so a revived guest gets this only once it has answered: its first steps are all page faults.
 */
void control_thaw(struct control *c);

/* Returns 1 for the answer, 0 until then, or a negative errno. */
int control_hear(struct control *c, uint64_t now_ms, struct error *err);
