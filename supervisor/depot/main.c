/*
 * kiln-depot: keeps saves, volumes and users' templates on the state disk, which is its root. It
 * trusts the broker, and neither a vmm nor an archive. It never looks into a snapshot or a file system.
 */
#include <fcntl.h>
#include <linux/btrfs.h>
#include <linux/fs.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "lib/linux/confine.h"
#include "lib/log.h"
#include "lib/msg/channel.h"
#include "lib/msg/core_msg.h"
#include "supervisor/depot/server.h"

static const struct syscall_rule depot_syscalls[] = {
	ALLOW_HEAP,
	ALLOW(clock_gettime),
	ALLOW(exit_group),
	ALLOW(getrandom),
	ALLOW(nanosleep),
	ALLOW(restart_syscall),
	/* Threads. */
	ALLOW_IF(clone, 0, CLONE_THREAD, CLONE_THREAD),
	ALLOW(exit),
	ALLOW(futex),
	ALLOW(rt_sigprocmask),
	/* Channels and streams. */
	ALLOW(close),
	ALLOW(poll),
	ALLOW(recvfrom),
	ALLOW(recvmsg),
	ALLOW(sendmsg),
	ALLOW(sendto),
	ALLOW_IF(socketpair, 0, UINT32_MAX, AF_UNIX),
	/* Directories. */
	ALLOW(fchmod),
	ALLOW(getdents64),
	ALLOW(linkat),
	ALLOW(mkdirat),
	ALLOW(openat),
	ALLOW(renameat),
	ALLOW(renameat2),
	ALLOW(unlinkat),
	/* Files. */
	ALLOW(copy_file_range),
	ALLOW_IF(fcntl, 1, UINT32_MAX, F_GETFL),
	ALLOW_IF(fcntl, 1, UINT32_MAX, F_SETFD),
	ALLOW(flock),
	ALLOW(fstat),
	ALLOW(fstatfs),
	ALLOW(ftruncate),
	ALLOW_IOCTL(FICLONE),
	ALLOW(lseek),
	ALLOW(newfstatat),
	ALLOW(pread64),
	ALLOW(pwrite64),
	ALLOW(read),
	ALLOW(utimensat),
	ALLOW(write),
	/* Syncs. */
	ALLOW(fsync),
	ALLOW_IOCTL(BTRFS_IOC_START_SYNC),
	ALLOW_IOCTL(BTRFS_IOC_WAIT_SYNC),
	ALLOW(sync_file_range),
	ALLOW(syncfs),
};

/* Returns the channel to the broker. */
static int await_link(struct error *err)
{
	static struct core_msg m = { .type = CORE_SERVING };
	cleanup_fds struct channel_fds fds = { .count = 0 };
	int r = channel_send(SERVICE_FD_CORE, core_msg_fields, &m, NULL) ?: -EAGAIN;

	while (r == -EAGAIN) {
		poll(&(struct pollfd){ .fd = SERVICE_FD_CORE, .events = POLLIN }, 1, -1);
		r = channel_receive(SERVICE_FD_CORE, core_msg_fields, &m, &fds);
	}
	if (r == 0 && (m.type != CORE_LINK || fds.count != 1))
		r = -EBADMSG;
	return r < 0 ? fail(err, r, "hear core: %s", strerror(-r)) : take_fd(&fds.fd[0]);
}

static _Noreturn void die(const struct error *err)
{
	log_line("%s", err->text);
	_exit(1);
}

int main(void)
{
	static struct depot depot;
	int blank = fcntl(DEPOT_FD_BLANK, F_GETFD) < 0 ? -1 : DEPOT_FD_BLANK;
	int state = open(".", OPEN_DIRECTORY);
	struct error err;
	int link;

	log_init("kiln-depot");
	if (confine_syscalls(depot_syscalls, ARRAY_LEN(depot_syscalls), &err) < 0 ||
	    depot_open(&depot, state, blank, &err) < 0 || (link = await_link(&err)) < 0)
		die(&err);
	depot.core = SERVICE_FD_CORE;
	if (depot_serve(&depot, link, &err) < 0)
		die(&err);
	_exit(0);
}
