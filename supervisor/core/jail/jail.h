/*
 * Starting a program in a jail: its own user, cgroup and namespaces, a bare root, no capabilities,
 * Landlock and only the descriptors named. The program adds its own seccomp filter
 * (lib/linux/confine.h).
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/egress/closed.h"
#include "lib/linux/landlock.h"
#include "supervisor/core/jail/shell.h"

#define JAIL_FDS 20

/* Each is also a group. A vmm's or an egress's is the first of its kind plus its slot's index. */
enum user {
	USER_BROKER = 101,
	USER_GATEWAY,
	USER_NET,
	USER_STORE,
	USER_SETTINGS,
	USER_CONSOLE,
	USER_KEEPER,
	USER_FETCH,
	USER_REPORT,
	USER_STS,
	USER_UPDATE,
	USER_FIRST_VMM = 10000,
	USER_FIRST_EGRESS = EGRESS_FIRST_USER,
	USER_FIRST_BUILD = 30000,
};

/* A directory of the node, without the mounts below it, at a name directly under the jail's root. */
struct jail_bind {
	const char *source;
	const char *target;
	bool writable;
};

struct jail {
	const char *const *argv; /* the first is the program's path */
	uid_t user;
	int cgroup;
	uint64_t memory_bytes; /* these two limit the cgroup */
	uint32_t tasks;
	bool expendable; /* it can be started again, so a lack of memory ends it before any guest */
	const char *root; /* a directory; NULL for an empty one */
	bool root_writable;
	const struct jail_bind *binds; /* in place of root; ends with an empty one */
	bool node_mounts; /* in place of a root: it shares core's, and what it mounts stays */
	/*
	 * Landlock lets it use its binds as they are mounted, and all of its root unless there are grants.
	 * Their descriptors are numbers in fds.
	 */
	const struct path_grant *grants;
	bool any_path;	    /* Landlock leaves paths alone, as it does for one with node_mounts */
	bool no_tcp;	    /* though it has the node's network */
	bool node_network;  /* else it has a network namespace with nothing in it */
	struct shell shell; /* if there is one, in place of an empty root and network; borrowed */
	uint32_t capabilities; /* a mask */
	int fds[JAIL_FDS];     /* what the program finds at each number, or -1; borrowed */
	/*
	 * If set, runs in the child, in its cgroup but still as root, to fill in more of fds. Work that
	 * may block belongs here.
	 */
	int (*open_files)(struct jail *jail, struct error *err);
	const void *argument;
};

/* A jail with an empty root and no descriptors. */
struct jail jail_for(const char *const *argv, uid_t user, int cgroup);

/*
 * Returns the child's pid at once, or a negative errno. A child that cannot finish its jail says why
 * on the console and exits without running the program.
 */
int jail_start(struct jail *jail, struct error *err);
