/*
 * One guest of the template tiny, under any of the VMMs. Each lives in a directory of its own, beside
 * that of its VMM's snapshot. Any failure ends the program, with a message.
 */
#pragma once

#include <sys/types.h>

#include "lib/msg/agent_msg.h"

/* The driver's root is the peers' disk, and the node's is /mnt. */
#define GUEST_KERNEL "/mnt/usr/share/kiln/guest-kernel"
#define GUEST_INITRAMFS "/mnt/usr/share/kiln/guest-initramfs"
#define GUEST_BLANK_DISK "/mnt/usr/share/kiln/blank.ext4"
#define GUEST_ROOT "/mnt/state/templates/tiny/root.erofs"
#define GUEST_MEMORY_MIB 64
#define GUEST_DISK_BYTES GIB
#define SNAPSHOT_DIR "../snapshot"

struct guest {
	pid_t vmm;
	int control; /* the VMM's API, or -1 */
	int agent;
	struct buf in; /* from the agent */
};

/* Each starts in the guest's directory, where its disk is the file "disk". */
struct vmm {
	const char *name;
	/* These two leave the guest running, with a connection to its agent. */
	void (*boot)(struct guest *g);
	void (*restore)(struct guest *g);
	/* Boots and rehearses, and leaves a snapshot in the directory. */
	void (*bake)(struct guest *g);
};

extern const struct vmm vmm_kiln, vmm_firecracker, vmm_qemu;

void die(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));
/* Returns the result of a call, unless that is negative. */
int check(int result, const char *what);

/* The peers' counterpart of the command line in supervisor/vmm/machine/boot.c. */
const char *guest_command_line(void);

#define ITS_PROC_DIR (-2)
/* fds[n] becomes the descriptor n, unless it is -1. */
void guest_spawn(struct guest *g, const char *const *argv, const int *fds, int fd_count);
/* Kills the VMM and waits for it. */
void guest_end(struct guest *g);

/* Connects to a Unix socket, as soon as it listens. */
int connect_unix(const char *path);
void send_text(int fd, const char *format, ...) __attribute__((format(printf, 2, 3)));
