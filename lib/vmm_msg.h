/* What core and a vmm say to each other, and the descriptors that a vmm starts with. */
#pragma once

#include "lib/plan.h"

enum vmm_mode {
	VMM_BAKE,    /* boot, prepare, save, exit */
	VMM_RESTORE, /* restore, seed, rehearse, pause; serve from the stream's first byte */
	VMM_BOOT,    /* as VMM_RESTORE, but from a boot */
	VMM_MODES,
};

/* A vmm has no standard streams, and only those of these that its mode uses. */
enum vmm_fd {
	VMM_FD_CORE = 3,
	VMM_FD_KVM,
	VMM_FD_ROOT,   /* read-only */
	VMM_FD_DISK,   /* the sandbox's own */
	VMM_FD_STREAM, /* not for a bake: leads to whoever is granted the sandbox */
	VMM_FD_KERNEL, /* these two to boot */
	VMM_FD_INITRAMFS,
	VMM_FD_STATE, /* these two to write a snapshot, or read-only to restore one */
	VMM_FD_MEMORY,
	VMM_FD_DOOR,  /* not for a bake: a channel from the broker, which the vmm cannot write to */
	VMM_FD_HATCH, /* not for a bake: a channel to egress, which the vmm cannot read from */
	VMM_FDS_END,
};

enum vmm_msg_type {
	/* Core to vmm. */
	VMM_START, /* start; the first message */
	VMM_HURRY, /* a request waits: skip what is left of the rehearsal */
	/* Vmm to core. Once a guest has served a tenant, its vmm sends nothing that it wrote. */
	VMM_WARM,
	VMM_SAVED,
	VMM_FAILED, /* problem; it then exits */
	/*
	 * Broker to vmm, through the door, with a stream socket: join it to a new connection to the
	 * agent. Past SANDBOX_STREAMS_MAX the vmm writes it an AGENT_FAILED and closes it.
	 */
	VMM_OPEN,
	/* Vmm to egress, through the hatch, with a stream socket: the guest has called EGRESS_PORT. */
	VMM_CONNECTION,
	VMM_MSG_TYPES,
};

struct vmm_msg {
	uint32_t type; /* enum vmm_msg_type */
	union {
		struct {
			uint32_t mode; /* enum vmm_mode */
			bool rehearse;
			char sandbox[SANDBOX_ID_SIZE];
			struct sandbox_spec spec;
		} start;
		char problem[ERROR_SIZE];
	};
};

wire_fn vmm_msg_fields;
