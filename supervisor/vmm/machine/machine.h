/* One KVM guest: its memory, its devices and the bus that leads to them. */
#pragma once

#include "lib/msg/plan.h"
#include "lib/storage/volume.h"
#include "supervisor/vmm/device/balloon.h"
#include "supervisor/vmm/device/block.h"
#include "supervisor/vmm/device/serial.h"
#include "supervisor/vmm/device/vsock.h"
#include "supervisor/vmm/machine/kvm.h"

/* A device's page and interrupt follow from its place here. Saves last, so a new one goes at the end. */
enum device {
	DEVICE_VSOCK,
	DEVICE_DISK,
	DEVICE_ROOT,
	DEVICE_BALLOON,
	DEVICE_BAY, /* the first */
	DEVICES = DEVICE_BAY + BAYS
};

_Static_assert(DEVICE_BAY == FIRST_BAY_DEVICE, "the agent finds a bay by its number");
_Static_assert(VIRTIO_IRQ + DEVICES <= IOAPIC_PINS, "each has an interrupt of its own");

struct machine {
	int kvm;
	int vm;
	uint32_t cpus;
	int vcpu_fds[SANDBOX_CPUS_MAX];
	struct memory mem;
	void *root_host;
	uint64_t root_gpa, root_bytes;

	struct serial serial;
	struct vsock vsock;
	struct block disk;
	struct virtio root;
	struct balloon balloon;
	struct block bays[BAYS];
	struct virtio *devices[DEVICES];
	/* Eventfds that are signalled when the guest notifies a queue. An empty bay has none. */
	int notify_fds[DEVICES];
};

static inline uint64_t device_gpa(enum device device)
{
	return VIRTIO_GPA + device * PAGE_BYTES;
}

/*
 * Makes a guest with empty RAM and vCPUs as after reset. It borrows the descriptors, and lasts as
 * long as the process: nothing frees it.
 */
int machine_init(struct machine *m, const struct sandbox_spec *spec, int kvm, int root_fd,
		 int disk_fd, struct error *err);

/* Puts a volume in an empty bay, which then has a notify_fd. It borrows the descriptor. */
int machine_attach(struct machine *m, uint32_t bay, int fd, bool writable, struct error *err);

/*
 * Notes each page of RAM that the guest touches between these two, for an empty set. It must be paused
 * at both, and its RAM must be writable already, as after a boot.
 */
int machine_start_log(struct machine *m, struct error *err);
int machine_stop_log(struct machine *m, struct pages *touched, struct error *err);

/* For vCPU threads. What no device claims reads as ones, and writes to it are dropped. */
void machine_port_io(struct machine *m, struct kvm_run *run);
void machine_mmio(struct machine *m, struct kvm_run *run);
/*
 * Linux resets its devices before it halts, powers off or reboots, and a halt shows in no other way.
 * A guest that has reset its vsock has lost the agent's connections, whatever it does next.
 */
bool machine_has_shut_down(const struct machine *m);

/* For the main thread: serves a device's queues and interrupts the guest as needed. */
int machine_serve(struct machine *m, enum device device, struct error *err);
