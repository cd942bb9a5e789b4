/* What makes one clone of a snapshot differ from the next. */
#pragma once

#include "lib/msg/agent_msg.h"

struct identity {
	char hostname[SANDBOX_ID_SIZE];
	uint8_t machine_id[16];
};

/* Rekeys the kernel's generator, and sets the host name and machine id, from a SEED message. */
int identity_seed(const struct agent_msg *m, struct error *err);
/*
 * The same for a guest that has been in use. What was added to /etc/hosts stays, and a file that
 * cannot be written is passed over.
 */
int identity_rename(const struct agent_msg *m, struct error *err);
/* Only rekeys it. */
int identity_reseed(const struct agent_msg *m, struct error *err);

const struct identity *identity_now(void);
/* Tells the kernel, and writes no file. */
int identity_assume(const struct identity *identity, struct error *err);

int identity_set_clock(uint64_t realtime_ns, struct error *err);
