/* A guest's side of a virtio device, with no guest: it sets queues up and posts requests. */
#pragma once

#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <linux/virtio_vsock.h>

#include "supervisor/vmm/device/vsock.h"

#define DRIVER_FEATURES (1ULL << VIRTIO_F_VERSION_1 | 1ULL << VIRTIO_RING_F_EVENT_IDX)
#define DRIVER_SPLIT_MAX 8
/* RAM starts with three pages for each queue: descriptors, available ring, used ring. */
#define DRIVER_RINGS_BYTES (PAGE_BYTES * 3 * VIRTIO_QUEUES_MAX)

struct driver_queue {
	struct vring ring;
	uint16_t posted;
	uint16_t reaped;
	struct vring_desc shadow[VIRTQ_SIZE_MAX];
};

struct driver {
	struct memory mem; /* on the heap, so that ASan sees an access past either end */
	struct virtio *dev;
	uint32_t split; /* descriptors in each request: 1, 2, 4 or 8 */
	unsigned int seed;
	bool kicked; /* a real driver would have notified the device */
	struct driver_queue queues[VIRTIO_QUEUES_MAX];
};

struct driver *driver_new(uint64_t memory_bytes, uint32_t split, unsigned int seed);
void driver_free(struct driver *d);

uint32_t reg_read(struct virtio *dev, uint64_t offset);
void reg_write(struct virtio *dev, uint64_t offset, uint32_t value);

/* Resets the device and takes it to DRIVER_OK, as Linux does. */
void driver_start(struct driver *d, struct virtio *dev, uint64_t features);

/* How many more requests the queue holds. */
uint32_t driver_room(const struct driver *d, int queue);
/* Posts bytes to read and room to write, cut at random into pieces that lie apart. */
void driver_post(struct driver *d, int queue, struct span readable, uint32_t writable_bytes);
/*
 * Copies the writable part of the next finished request to out, and checks that the gaps between
 * its pieces are untouched. Returns the length that the device reported, or -1 if there is none.
 */
int driver_reap(struct driver *d, int queue, void *out);

/* The header of a packet from the agent's end of the stream. */
struct virtio_vsock_hdr stream_header(uint16_t op);

/* A file in memory, of zeros. */
int scratch_file(uint64_t bytes);
uint64_t file_bytes(int fd);
