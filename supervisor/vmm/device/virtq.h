/*
 * A split virtqueue (virtio 1.2, section 2.7), from the device's side. The rings are the guest's to
 * rewrite at any moment: each value is read once, and the copy is checked and used.
 */
#pragma once

#include <linux/virtio_ring.h>

#include "supervisor/vmm/device/iov.h"
#include "supervisor/vmm/machine/memory.h"

#define VIRTQ_SIZE_MAX 256
/* Requests in one turn. A guest can refill a queue as fast as it is served, even while it is paused. */
#define VIRTQ_TURN_MAX (4 * VIRTQ_SIZE_MAX)

/* What the driver set and how far the device has come: all that a snapshot needs. */
struct virtq_state {
	uint32_t size;
	uint64_t desc_gpa;
	uint64_t avail_gpa;
	uint64_t used_gpa;
	bool ready;
	uint16_t next_avail;
	uint16_t next_used;
};

struct virtq {
	struct virtq_state state;
	/* The rest is set by virtq_start(). */
	const struct memory *mem;
	bool event_idx;
	uint16_t announced_used;
	struct vring_desc *desc;
	struct vring_avail *avail;
	struct vring_used *used;
	uint16_t *avail_event; /* after the used ring's entries */
};

/* One request: the buffers to read, then those to write. */
struct chain {
	uint16_t head;
	struct iov readable;
	struct iov writable;
	struct iovec pieces[VIRTQ_SIZE_MAX];
};

/* Checks size, alignment and bounds, and sets ready. Returns 0 or -EBADMSG. */
int virtq_start(struct virtq *q, const struct memory *mem, bool event_idx);

/*
 * Looks at the next request without taking it. Returns 1; 0 if there is none, in which case the
 * guest will notify us of the next, or if the turn is over; or -EBADMSG.
 */
int virtq_peek(struct virtq *q, struct chain *chain);
/* The same for the request that has this many before it, but only the next is notified. */
int virtq_peek_ahead(struct virtq *q, uint16_t ahead, struct chain *chain);
/* Takes the next request, as peeked at, and hands it back with written bytes filled in. */
void virtq_complete(struct virtq *q, const struct chain *chain, uint32_t written);
/* If so, requests may be left of which the guest will not notify us. */
bool virtq_turn_is_over(const struct virtq *q);
/* Ends the turn. Returns whether the guest wants an interrupt for what was completed in it. */
bool virtq_wants_interrupt(struct virtq *q);

void virtq_state_fields(struct wire *w, struct virtq_state *state);
