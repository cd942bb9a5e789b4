/*
 * Saving a stopped machine, and restoring it into a fresh one of the same size. A snapshot is a
 * state file and a memory file; the disk is the caller's to keep. docs/architecture.md has the format.
 */
#pragma once

#include "supervisor/vmm/machine/machine.h"
#include "supervisor/vmm/snapshot/cpu_state.h"

#define SNAPSHOT_VERSION 1
#define IRQCHIPS 3 /* two PICs and the IOAPIC */

struct snapshot {
	uint32_t version;
	uint32_t cpu_count;
	uint64_t memory_bytes;
	uint64_t disk_bytes;
	uint64_t root_bytes;
	uint64_t clock_ns;
	struct kvm_irqchip irqchips[IRQCHIPS];
	struct serial_registers serial;
	struct virtio_state devices[DEVICES];
	struct stream_credit credit;
	struct extents extents;
	struct cpu_state cpus[SANDBOX_CPUS_MAX];
};

/* The state file. It must be read into a zeroed struct, and stops at a version that is not ours. */
wire_fn snapshot_fields;

/*
 * What a bake and a saved sandbox (save.h) have in common: all of the above but the version and the
 * memory. Applying returns -EINVAL for what this machine's KVM does not take.
 */
int snapshot_capture(struct machine *m, uint64_t clock_ns, const struct msrs *chosen,
		     struct snapshot *s, struct error *err);
int snapshot_check_size(const struct machine *m, const struct snapshot *s, struct error *err);
int snapshot_apply(struct machine *m, struct snapshot *s, struct error *err);

/* The vCPUs are paused, with the guest's clock at clock_ns, and the stream is open and quiet. */
int snapshot_save(struct machine *m, uint64_t clock_ns, int state_fd, int memory_fd,
		  struct error *err);
int snapshot_restore(struct machine *m, uint64_t *clock_ns, int state_fd, int memory_fd,
		     struct error *err);
