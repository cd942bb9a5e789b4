/*
 * The vmm's end of the two sockets by which a save reaches the depot (VMM_SAVE). The guest is stopped
 * meanwhile, so these calls block; but none waits for the depot longer than its patience.
 */
#pragma once

#include "lib/msg/vmm_msg.h"
#include "supervisor/vmm/device/holder.h"

#define DELIVERY_PATIENCE_MS 60000

struct delivery {
	int channel, stream; /* owned; -1 between saves */
	int patience_ms;
	uint64_t sent_bytes;
	int core; /* borrowed, or -1: its pings are read meanwhile */
};

#define DELIVERY_INIT ((struct delivery){ -1, -1, DELIVERY_PATIENCE_MS, 0, -1 })

/* Does not block. Returns 1 once the depot has asked for the save, 0 until then, or -EPIPE. */
int delivery_is_wanted(struct delivery *d);

int delivery_pass(struct delivery *d, enum save_file which, int fd, struct error *err);
/* Announces a file, whose bytes must then be written. */
int delivery_begin(struct delivery *d, enum save_file which, uint64_t bytes, struct error *err);
int delivery_write(struct delivery *d, struct iov bytes, struct error *err);
/* Says that that was all, and waits. Returns 1 if the guest is to end, or 0 if it is to go on. */
int delivery_conclude(struct delivery *d, struct error *err);

/* Closes both. The depot is told of a failure, unless that is NULL. */
void delivery_end(struct delivery *d, const struct error *failure);
