/*
 * The QEMU process of a dev node. It holds a lock on qemu.pid for as long as it lives, and is known
 * by that lock alone: the number in the file is for people.
 */
#pragma once

#include <sys/types.h>

#include "cli/api/dev_dir.h"

struct qemu_machine {
	const char *image; /* an absolute path */
	uint32_t port;
	uint32_t memory_mib;
	uint32_t cpus;
	bool has_config;
	bool open; /* its network leads to this machine's */
	bool kvm;
};

/* NULL if a node can use hardware nesting here, and else why it cannot. */
const char *qemu_why_not_kvm(void);

/* Whether the program can be found. If not, err has the cure. */
bool qemu_is_installed(struct error *err);
/* Returns the port if QEMU could listen on it, a free one for 0, or a negative errno. */
int qemu_try_port(uint16_t port);

/* Starts it in a session of its own, with none of our descriptors. */
int qemu_start(const struct dev_dir *dir, const struct qemu_machine *machine, struct error *err);
bool qemu_running(const struct dev_dir *dir);
/*
 * QEMU listens on the port with a backlog of 1, so clients that connect together wait a second to
 * try again. This raises it, if the system lets us borrow the socket; the node works either way.
 */
void qemu_widen_backlog(const struct dev_dir *dir, uint16_t port);
/* Presses the power button, and kills QEMU if it is still there after patience_s, or after a panic. */
int qemu_stop(const struct dev_dir *dir, unsigned int patience_s, struct error *err);
