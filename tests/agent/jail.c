#include "tests/agent/jail.h"

#include <fcntl.h>
#include <nss.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "lib/file.h"
#include "lib/linux/link.h"
#include "lib/util.h"

#define CALL(name) SCMP_SYS(name)

/* clang-format off */
static const int allowed[] = {
	/* Memory and threads. */
	CALL(brk), CALL(munmap), CALL(mremap), CALL(madvise), CALL(futex), CALL(rseq),
	CALL(set_robust_list), CALL(sched_yield), CALL(sched_getaffinity), CALL(exit),
	CALL(exit_group), CALL(rt_sigaction), CALL(rt_sigprocmask), CALL(rt_sigreturn),
	CALL(sigaltstack), CALL(restart_syscall), CALL(nanosleep), CALL(clock_nanosleep),
	/* Questions. */
	CALL(getpid), CALL(gettid), CALL(getuid), CALL(getgid), CALL(getrandom), CALL(sysinfo),
	CALL(clock_gettime),
	/* Descriptors. */
	CALL(read), CALL(readv), CALL(pread64), CALL(write), CALL(writev), CALL(pwrite64),
	CALL(lseek), CALL(close), CALL(fcntl), CALL(poll), CALL(pipe2), CALL(eventfd2),
	CALL(timerfd_create), CALL(sendfile), CALL(inotify_init1), CALL(inotify_add_watch),
	CALL(inotify_rm_watch), CALL(socketpair), CALL(bind), CALL(listen), CALL(accept4),
	CALL(connect), CALL(sendto), CALL(shutdown), CALL(getsockopt), CALL(setsockopt),
	CALL(getsockname), CALL(getpeername),
	/* Files. */
	CALL(open), CALL(openat), CALL(openat2), CALL(fstat), CALL(newfstatat), CALL(statfs),
	CALL(fstatfs), CALL(access), CALL(faccessat), CALL(faccessat2), CALL(getdents64),
	CALL(readlink), CALL(readlinkat), CALL(mkdir), CALL(mkdirat), CALL(mknodat), CALL(linkat),
	CALL(symlink), CALL(symlinkat), CALL(rename), CALL(renameat), CALL(unlink), CALL(unlinkat),
	CALL(chmod), CALL(fchmod), CALL(fchmodat), CALL(utimensat), CALL(ftruncate),
	CALL(fallocate), CALL(listxattr), CALL(getxattr), CALL(fsetxattr), CALL(removexattr),
	/* Further confinement. */
	CALL(prctl), CALL(landlock_create_ruleset), CALL(landlock_add_rule),
	CALL(landlock_restrict_self),
};

/* These do nothing, and return 0. */
static const int pretended[] = {
	CALL(kill), CALL(mount), CALL(sethostname), CALL(clock_settime), CALL(timerfd_settime),
	CALL(chown), CALL(lchown), CALL(fchown), CALL(fchownat), CALL(fsync), CALL(syncfs),
};
/* clang-format on */

static void must(bool done, const char *what)
{
	if (done)
		return;
	fprintf(stderr, "no input is run without a jail: cannot %s: %m\n", what);
	_exit(1);
}

int jail_make(void)
{
	static const char *const databases[] = { "passwd", "group", "initgroups" };
	uid_t uid = geteuid();
	gid_t gid = getegid();

	must(unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWUTS) == 0,
	     "make a user namespace (see docs/building.md)");
	must(file_set(AT_FDCWD, "/proc/self/setgroups", "deny") == 0 &&
		     file_set(AT_FDCWD, "/proc/self/uid_map", "0 %u 1", uid) == 0 &&
		     file_set(AT_FDCWD, "/proc/self/gid_map", "0 %u 1", gid) == 0,
	     "map the user");
	must(link_up("lo", &(struct error){ "" }) == 0, "bring up the loopback");
	/* As in musl. glibc would load the modules that the jail's own nsswitch.conf names. */
	for (size_t i = 0; i < ARRAY_LEN(databases); i++)
		must(__nss_configure_lookup(databases[i], "files") == 0, "keep accounts to files");

	cleanup_close int fs = fsopen("tmpfs", FSOPEN_CLOEXEC);

	must(fs >= 0 && fsconfig(fs, FSCONFIG_SET_STRING, "size", "4m", 0) == 0 &&
		     fsconfig(fs, FSCONFIG_SET_STRING, "nr_inodes", "400", 0) == 0 &&
		     fsconfig(fs, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0,
	     "make a tmpfs");

	int top = fsmount(fs, FSMOUNT_CLOEXEC,
			  MOUNT_ATTR_NOEXEC | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID);

	must(top >= 0, "mount the tmpfs");
	return top;
}

static void load_filter(void)
{
	const struct {
		uint32_t action;
		int call;
		struct scmp_arg_cmp condition;
	} conditional[] = {
		{ SCMP_ACT_ALLOW, CALL(mmap), SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0) },
		{ SCMP_ACT_ALLOW, CALL(mprotect), SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0) },
		{ SCMP_ACT_ALLOW, CALL(clone),
		  SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD) },
		{ SCMP_ACT_ALLOW, CALL(tgkill), SCMP_A0(SCMP_CMP_EQ, getpid(), 0) }, /* abort() */
		{ SCMP_ACT_ALLOW, CALL(prlimit64), SCMP_A2(SCMP_CMP_EQ, 0, 0) },
		{ SCMP_ACT_ALLOW, CALL(socket), SCMP_A0(SCMP_CMP_EQ, AF_INET, 0) },
		{ SCMP_ACT_ALLOW, CALL(socket), SCMP_A0(SCMP_CMP_EQ, AF_INET6, 0) },
		{ SCMP_ACT_ERRNO(0), CALL(ioctl), SCMP_A1(SCMP_CMP_NE, FIONREAD, 0) },
		{ SCMP_ACT_ALLOW, CALL(ioctl), SCMP_A1(SCMP_CMP_EQ, FIONREAD, 0) },
	};
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
	int r = filter ? 0 : -ENOMEM;

	for (size_t i = 0; r == 0 && i < ARRAY_LEN(allowed); i++)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
	for (size_t i = 0; r == 0 && i < ARRAY_LEN(pretended); i++)
		r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(0), pretended[i], 0);
	for (size_t i = 0; r == 0 && i < ARRAY_LEN(conditional); i++)
		r = seccomp_rule_add_array(filter, conditional[i].action, conditional[i].call, 1,
					   &conditional[i].condition);
	errno = -(r ?: seccomp_load(filter));
	must(errno == 0, "load the filter");
	seccomp_release(filter);
}

void jail_enter(int root)
{
	must(unshare(CLONE_FS) == 0 && fchdir(root) == 0 && chroot(".") == 0, "change the root");
	load_filter();
	/* With no jail the first two would give EFAULT and ESRCH, and the third succeed. */
	must(syscall(SYS_execve, NULL, NULL, NULL) < 0 && errno == ENOSYS &&
		     syscall(SYS_kill, INT32_MAX, 0) == 0 && access("/../proc", F_OK) < 0,
	     "see that it holds");
}
