/*
 * A guest kernel that misbehaves. It plays the agent well enough to be handed a run, and then does
 * what the run's argv names to its vmm. It polls and takes no interrupts. It is linked with the C
 * library, which it never starts, so it can use only what needs no system call or thread pointer.
 */
#pragma once

#include <linux/virtio_ring.h>
#include <linux/virtio_vsock.h>

#include "lib/msg/agent_msg.h"
#include "supervisor/vmm/machine/machine.h"

#define RING_SIZE 16
#define SECTOR_BYTES 512

struct ring {
	_Alignas(16) struct vring_desc desc[RING_SIZE];
	struct {
		uint16_t flags, idx, ring[RING_SIZE], event;
	} avail;
	struct {
		uint16_t flags, idx;
		struct vring_used_elem ring[RING_SIZE];
		uint16_t event;
	} used;
	enum device device;
	uint32_t queue;
};

/* Memory is mapped to itself. */
static inline void *physical(uint64_t gpa)
{
	void *at;

	/* To the compiler, address 0 is no object's. */
	__asm__("" : "=r"(at) : "0"(gpa));
	return at;
}

/* devices.c. Each ring is the one on which its device takes requests. */
extern struct ring rings[DEVICE_BAY], from_host;

void devices_start(void);
uint64_t device_config(enum device device, uint32_t offset);
void ring_describe(struct ring *r, uint16_t index, const void *at, uint32_t len, uint16_t flags);
/* Makes the chain available, and claims that so many are. */
void ring_offer(struct ring *r, uint16_t head, uint16_t count);
uint16_t ring_used(const struct ring *r);
void ring_await(const struct ring *r);
/* Returns the device's status. */
uint8_t disk_transfer(bool write, uint64_t offset, void *data, uint32_t len);

/* stream.c: the first stream to the host. */
void stream_connect(void);
/* A true header for it. */
struct virtio_vsock_hdr stream_header(uint16_t op, uint32_t len);
void stream_send_packet(const struct virtio_vsock_hdr *h, const void *data, uint32_t len);
/* Takes the packets that have come. */
void stream_poll(void);
void stream_write(const void *data, uint32_t len);
void stream_say(const struct agent_msg *m);
/* Its spans last until the next call. */
void stream_hear(struct agent_msg *m);

/* main.c: the RAM that this kernel does not use itself. */
extern uint8_t *spare_start, *spare_end;

/* misdeeds.c: argv is strings. Returns an exit code, if it returns. */
uint32_t misbehave(struct span argv);
