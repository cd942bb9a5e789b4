/*
 * A virtio socket device (virtio 1.2, section 5.10) that carries streams from the host to the agent,
 * and calls from the guest to egress. Every other connection that the guest tries is reset.
 *
 * At first there is one stream, and the vmm itself is its host end, through to_guest and from_guest.
 * Then a socket takes over. That stream is quiet when a snapshot is taken, and its counters are saved
 * with it, so a restored guest is connected already. To save a sandbox the vmm opens it anew. The
 * others are never saved: a guest that is resumed finds them reset.
 */
#pragma once

#include "supervisor/vmm/device/virtio.h"
#include "supervisor/vmm/hatch.h"

#define VSOCK_HOST_CID 2
#define VSOCK_GUEST_CID 3

enum vsock_queue {
	VSOCK_RX,
	VSOCK_TX,
	VSOCK_EVENT,
	VSOCK_QUEUES
};

struct vsock {
	struct virtio dev;
	struct streams streams; /* the main thread's alone; serve the device after changing them */
	struct hatch hatch;
};

void vsock_init(struct vsock *vsock, const struct memory *mem);
void vsock_done(struct vsock *vsock);
