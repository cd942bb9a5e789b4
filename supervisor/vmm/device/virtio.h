/*
 * The virtio-mmio transport, version 2 (virtio 1.2, section 4.2), and what a device gives it.
 * vCPU threads touch the registers; the main thread serves the queues.
 */
#pragma once

#include <pthread.h>

#include "supervisor/vmm/device/virtq.h"

#define VIRTIO_QUEUES_MAX 3
#define VIRTIO_CONFIG_MAX 48

struct virtio;

struct virtio_kind {
	const char *name;
	uint32_t id;
	uint32_t queues;
	uint64_t features;
	/* Does all that can be done now. A negative errno ends the sandbox. */
	int (*serve)(struct virtio *dev);
};

struct virtio_registers {
	uint32_t status;
	uint32_t device_features_page;
	uint32_t driver_features_page;
	uint64_t driver_features;
	uint32_t queue;
	uint32_t interrupts; /* atomic, so that a guest's handler never waits for the lock */
};

struct virtio {
	const struct virtio_kind *kind;
	const struct memory *mem;
	/* Fixed once in use. The rest of the space reads as zero. */
	uint8_t config[VIRTIO_CONFIG_MAX];
	pthread_mutex_t lock;
	struct virtio_registers registers;
	bool abandoned; /* atomic: the driver has reset it after it was in use */
	bool behind;	/* the main thread's: it must be served again, unasked */
	struct virtq queues[VIRTIO_QUEUES_MAX];
};

struct virtio_state {
	struct virtio_registers registers;
	struct virtq_state queues[VIRTIO_QUEUES_MAX];
};

void virtio_init(struct virtio *dev, const struct virtio_kind *kind, const struct memory *mem);

/* A guest's access of len bytes, at most 8, at offset in the device's page. */
void virtio_read(struct virtio *dev, uint64_t offset, void *data, uint32_t len);
/* Returns whether the guest is due an interrupt. */
bool virtio_write(struct virtio *dev, uint64_t offset, const void *data, uint32_t len);

/* Gives each queue a turn. Returns 1 if the guest is due an interrupt, 0 if not, or a negative errno. */
int virtio_serve(struct virtio *dev);

/* With the vCPUs stopped. Restoring returns 0 or -EBADMSG. */
void virtio_save(const struct virtio *dev, struct virtio_state *state);
int virtio_restore(struct virtio *dev, const struct virtio_state *state);
/* Saved sandboxes hold this, so it never changes. */
void virtio_registers_fields(struct wire *w, struct virtio_registers *regs);
void virtio_state_fields(struct wire *w, struct virtio_state *state);
