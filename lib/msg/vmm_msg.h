/* What core and a vmm say to each other, and the descriptors that a vmm starts with. */
#pragma once

#include "lib/msg/plan.h"
#include "lib/storage/item.h"

/* How a problem starts when a save's memory cannot run on this machine, though its disk could. */
#define PROBLEM_OTHER_CPU "its memory was saved on another kind of CPU"
/* For a guest to write out what it holds, before a save or its end. */
#define FREEZE_MAX_MS 50000

enum vmm_mode {
	VMM_BAKE,    /* boot, prepare, rehearse, save, exit */
	VMM_RESTORE, /* restore, seed, rehearse, pause; serve from the stream's first byte */
	VMM_BOOT,    /* as VMM_RESTORE, but from a boot */
	/*
	 * These two go on from a save, and take only the size from their spec. Their guest's programs do
	 * not run before the door's first VMM_WAKE or VMM_OPEN. They have no VMM_FD_STREAM.
	 */
	VMM_RESUME, /* restore it, and run nothing */
	VMM_REBOOT, /* boot with its disk, and pause */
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
	VMM_FD_BASE,  /* to resume, if the save has one; its memory file then holds what differs */
	VMM_FD_PROC,  /* its own directory in /proc, to open pagemap and then close */
	/* If the root and the bake's memory are a tenant's copies: the originals, for a save to link to. */
	VMM_FD_ROOT_ORIGINAL,
	VMM_FD_BASE_ORIGINAL,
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
	/* Broker to vmm, through the door. Each is done in its turn, and none is answered there. */
	VMM_ATTACH, /* attach, with an image; before the guest wakes */
	VMM_WAKE,
	/* Have the guest write out all that it holds for its volumes; then exit, with status 0. */
	VMM_FINISH,
	/*
	 * with_memory, and two sockets that lead to the depot: a channel and a stream. Once the depot has
	 * room, it says VMM_SAVE on the channel. The vmm has the agent freeze the guest, and stops it. It
	 * then sends a VMM_FILE or VMM_BYTES for each of the save's files, and VMM_SAVED; or at any point
	 * VMM_FAILED. The guest goes on as if nothing had happened once the channel closes, unless
	 * VMM_FINISH came through it first. A vmm whose depot is silent for a minute fails the save and
	 * closes the channel: a disk is consistent only if it was cloned before that.
	 */
	VMM_SAVE,
	VMM_FILE,  /* file.which, with the descriptor that the vmm has for it */
	VMM_BYTES, /* file; so many follow on the stream */
	/* Vmm to core, if start.tell_seeded: the agent has answered, and the rehearsal comes next. */
	VMM_SEEDED,
	VMM_PING,	/* Core to vmm, which need only read it */
	VMM_UNREADABLE, /* Vmm to core: a file that it was restored from may be damaged */
	VMM_MSG_TYPES,
};

struct vmm_msg {
	uint32_t type; /* enum vmm_msg_type */
	union {
		struct {
			uint32_t mode; /* enum vmm_mode */
			bool rehearse;
			bool renamed; /* from a save of another sandbox, so it needs an identity */
			char sandbox[SANDBOX_ID_SIZE];
			struct sandbox_spec spec;
			bool tell_seeded;
		} start;
		char problem[ERROR_SIZE];
		struct {
			uint32_t bay;
			bool writable; /* if not, only a replay of its journal may change it */
		} attach;
		bool with_memory;
		struct {
			uint32_t which; /* enum save_file */
			uint64_t bytes;
		} file;
	};
};

wire_fn vmm_msg_fields;
