#include "init/disks/syscalls.h"

#include <sched.h>

#include "lib/linux/confine.h"
#include "lib/util.h"

static const struct syscall_rule disks_syscalls[] = {
	ALLOW_HEAP,
	ALLOW(clock_gettime),
	ALLOW(clock_nanosleep),
	ALLOW(exit_group),
	ALLOW(futex),
	ALLOW(getrandom),
	ALLOW(gettimeofday),
	ALLOW(nanosleep),
	ALLOW(restart_syscall),
	/* Disks and file systems. The libraries' ioctls are many. */
	ALLOW(fadvise64),
	ALLOW(fsync),
	ALLOW(fstatfs),
	ALLOW(ioctl),
	ALLOW(mount),
	ALLOW(sync),
	ALLOW(umount2),
	/* Files. */
	ALLOW(access),
	ALLOW(close),
	ALLOW(dup),
	ALLOW(dup2),
	ALLOW(faccessat),
	ALLOW(faccessat2),
	ALLOW(fcntl),
	ALLOW(fstat),
	ALLOW(getdents64),
	ALLOW(lseek),
	ALLOW(lstat),
	ALLOW(mkdir),
	ALLOW(newfstatat),
	ALLOW(open),
	ALLOW(openat),
	ALLOW(pread64),
	ALLOW(pwrite64),
	ALLOW(read),
	ALLOW(readlink),
	ALLOW(readlinkat),
	ALLOW(readv),
	ALLOW(renameat),
	ALLOW(stat),
	ALLOW(unlink),
	ALLOW(write),
	ALLOW(writev),
	/* The thread of file_commit(). */
	ALLOW_IF(clone, 0, CLONE_THREAD, CLONE_THREAD),
	ALLOW(rt_sigprocmask),
	/* An operator's stream. */
	ALLOW(poll),
	ALLOW(recvfrom),
	ALLOW(sendto),
	ALLOW(setsockopt),
	ALLOW(shutdown),
	/* The libraries ask who they are, and mix that into new ids. */
	ALLOW(getegid),
	ALLOW(geteuid),
	ALLOW(getgid),
	ALLOW(getpid),
	ALLOW(getppid),
	ALLOW(gettid),
	ALLOW(getuid),
};

int confine_disks(struct error *err)
{
	return confine_syscalls(disks_syscalls, ARRAY_LEN(disks_syscalls), err);
}
