/*
 * What the vmm says to the agent before a guest is saved or offered: set up after a boot, make the
 * clone unique, then run the template's commands and start its services, one by one. Each must succeed.
 */
#pragma once

#include "lib/msg/agent_msg.h"
#include "lib/msg/vmm_msg.h"

enum warmup_step {
	WARMUP_SETUP,
	WARMUP_SEED,
	WARMUP_PREPARE, /* a bake's commands, and the services that a snapshot holds */
	WARMUP_CLONE,	/* the other services */
	WARMUP_REHEARSE,
	WARMUP_DONE
};

struct warmup {
	enum warmup_step step;
	bool waiting; /* for the agent's answer */
	bool has_drilled;
	bool hurry; /* the owner sets it to skip what is left of the rehearsal */
	bool baking;
	bool starting; /* the request is for a service */
	const char *sandbox;
	struct cursor scripts[WARMUP_DONE];
	char command[64]; /* the one that runs, and the start of its standard error */
	char complaint[200];
};

/* Borrows from start, a VMM_START message. */
void warmup_init(struct warmup *w, const struct vmm_msg *start);

/* Only a seed and the rehearsal, whatever the mode. */
void warmup_init_rehearsal(struct warmup *w, const struct vmm_msg *start);

/* Takes the agent's answers from in, and puts the next request in out. Returns 1 once done. */
int warmup_advance(struct warmup *w, struct buf *in, struct buf *out, struct error *err);

/* Puts a frame that sets the guest's wall clock to ours. */
int warmup_put_clock(struct buf *out);
/* Puts a SEED or RESEED, with fresh bytes from the node's generator. */
int warmup_put_seed(struct buf *out, enum agent_msg_type type, const char *sandbox);
