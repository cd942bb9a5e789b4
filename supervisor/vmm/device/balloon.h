/* A virtio balloon (virtio 1.2, section 5.5) that never inflates: it hears which pages are free. */
#pragma once

#include "supervisor/vmm/device/virtio.h"

#define BALLOON_REPORTS 2 /* the queue */

struct balloon {
	struct virtio dev;
	bool heeded; /* not before the hand-over, or it would undo the rehearsal */
};

void balloon_init(struct balloon *balloon, const struct memory *mem);
