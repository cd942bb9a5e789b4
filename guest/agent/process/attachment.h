/* What one connection says to a process and hears of it: a run, or lib/msg/agent_process_msg.h. */
#pragma once

#include "guest/agent/process/process.h"

struct attachment {
	struct hold hold;
	bool starter; /* input that comes too late is dropped, and not refused */
	bool tied;
	bool timed_out;					 /* known once the end has been put */
	uint32_t told[DENIAL_ENTRIES_MAX], told_omitted; /* the counts of the process's denials */
};

/* Starts a run's command. */
int attachment_exec(struct attachment *a, struct span argv, const struct context *c,
		    struct error *err);
/* Each of these two puts STARTED. */
int attachment_start(struct attachment *a, const struct process_start *how, const struct context *c,
		     struct buf *out, struct error *err);
int attachment_attach(struct attachment *a, const struct process_msg *m, struct buf *out,
		      struct error *err);
/* All zero is fine too. A run's command is killed, with its process group. */
void attachment_done(struct attachment *a);

/* Acts on a frame of control. Returns 1, or 0 if the frame has to wait, or a negative errno. */
int attachment_take(struct attachment *a, const struct agent_msg *m, struct buf *out,
		    struct error *err);

/*
 * For a reader: puts new refusals and a frame of each output that has more, or else the end if that has come. Returns
 * 1, or 0 if there was nothing to put, or a negative errno. After the end it is a reader no more.
 */
int attachment_give(struct attachment *a, struct buf *out, struct error *err);
