/* A virtio block device (virtio 1.2, section 5.2) on a file: the sandbox's own disk, or a bay. */
#pragma once

#include "supervisor/vmm/device/reserve.h"
#include "supervisor/vmm/device/syncer.h"
#include "supervisor/vmm/device/virtio.h"

/* A volume's journal has 16 MiB. What a reader writes to its clone counts against no quota. */
#define REPLAY_BYTES_MAX (128 * MIB)

enum block_use {
	BLOCK_EMPTY,	 /* a bay with no volume, which drivers pass over */
	BLOCK_SCRATCH,	 /* nothing on it outlives the node's power */
	BLOCK_LASTING,	 /* a volume that this guest writes to */
	BLOCK_READ_ONLY, /* a volume that it does not */
	BLOCK_REPLAYING, /* becomes read-only once the guest has replayed its journal */
	BLOCK_USES
};

struct block {
	struct virtio dev;
	enum block_use use;
	int fd;
	uint64_t bytes;
	bool forgetful;	  /* writes succeed, and are dropped */
	bool lost_write;  /* so no flush succeeds any more */
	bool failed_read; /* of the file, ever */
	uint64_t replayed_bytes;
	struct reserve reserve;
	struct syncer syncer; /* of a lasting one */
};

/* For the sandbox's own. fd is borrowed, and at least bytes long. */
void block_init(struct block *block, const struct memory *mem, int fd, uint64_t bytes);

void bay_init(struct block *bay, const struct memory *mem);
/*
 * Gives an empty bay its volume, for good; one that was restored goes on where it was. Both
 * descriptors are borrowed. The eventfd is signalled when the bay needs serving again.
 */
int bay_fill(struct block *bay, int fd, bool writable, int notify_fd, struct error *err);

/* What a save has to keep of it, or -1. */
static inline int bay_shared_fd(const struct block *bay)
{
	return bay->use == BLOCK_LASTING ? -1 : bay->fd;
}
