#include "supervisor/core/jail/jail.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/close_range.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "init/system.h"
#include "lib/file.h"
#include "lib/linux/mounts.h"
#include "lib/log.h"
#include "lib/util.h"
#include "supervisor/core/jail/cgroup.h"

#define EXIT_NOT_JAILED 127

struct jail jail_for(const char *const *argv, uid_t user, int cgroup)
{
	struct jail jail = { .argv = argv, .user = user, .cgroup = cgroup, .shell = NO_SHELL };

	for (int i = 0; i < JAIL_FDS; i++)
		jail.fds[i] = -1;
	return jail;
}

static int bind_at(const char *source, const char *target, bool writable, struct error *err)
{
	unsigned long flags = MS_NOSUID | MS_NODEV | (writable ? MS_NOEXEC : MS_RDONLY);

	if (mount(source, target, NULL, MS_BIND, NULL) < 0 ||
	    mount(NULL, target, NULL, MS_REMOUNT | MS_BIND | flags, NULL) < 0)
		return fail(err, -errno, "mount %s: %m", source);
	return 0;
}

static int bind_all(const struct jail_bind *binds, struct error *err)
{
	char target[sizeof(EMPTY_DIR) + NAME_MAX + 1];
	int r = 0;

	if (mount("jail", EMPTY_DIR, "tmpfs", MOUNT_INERT, "mode=755,size=4k") < 0)
		return fail(err, -errno, "mount a root: %m");
	for (; r == 0 && binds->source; binds++) {
		snprintf(target, sizeof(target), EMPTY_DIR "%s", binds->target);
		mkdir(target, 0755);
		r = bind_at(binds->source, target, binds->writable, err);
	}
	return r;
}

static int enter_root(const struct jail *jail, struct error *err)
{
	int r = jail->binds ? bind_all(jail->binds, err) : 0;

	if (r == 0 && jail->root)
		r = bind_at(jail->root, EMPTY_DIR, jail->root_writable, err);
	if (r < 0)
		return r;
	/* The old root lands on top of the new one, and is then detached with all below it. */
	if (chdir(EMPTY_DIR) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
	    umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
		return fail(err, -errno, "change the root: %m");
	return 0;
}

/* This also moves the root and the working directory. */
static int enter_shell(const struct shell *shell, struct error *err)
{
	if (syscall(SYS_setns, shell->network, CLONE_NEWNET) < 0 ||
	    syscall(SYS_setns, shell->mounts, CLONE_NEWNS) < 0)
		return fail(err, -errno, "enter namespaces: %m");
	return 0;
}

/* Raw calls: the C library does not know that this is a new process, and would ask other threads. */
static int drop_privileges(const struct jail *jail, struct error *err)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	uint32_t kept = jail->capabilities;
	struct __user_cap_data_struct sets[2] = { { kept, kept, kept } };
	uid_t id = jail->user;

	for (unsigned long cap = 0; prctl(PR_CAPBSET_READ, cap, 0, 0, 0) >= 0; cap++)
		if ((cap >= 32 || !(kept >> cap & 1)) && prctl(PR_CAPBSET_DROP, cap, 0, 0, 0) < 0)
			return fail(err, -errno, "drop capability %lu: %m", cap);
	if (prctl(PR_SET_KEEPCAPS, kept != 0, 0, 0, 0) < 0 || syscall(SYS_setgroups, 0, NULL) < 0 ||
	    syscall(SYS_setresgid, id, id, id) < 0 || syscall(SYS_setresuid, id, id, id) < 0 ||
	    syscall(SYS_capset, &header, sets) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return fail(err, -errno, "become user %u: %m", id);
	/* Only ambient capabilities last through an exec. */
	for (unsigned long cap = 0; cap < 32; cap++)
		if ((kept >> cap & 1) && prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, cap, 0, 0) < 0)
			return fail(err, -errno, "keep capability %lu: %m", cap);
	return 0;
}

/* All are first moved out of the way, since one may have the number that another is to get. */
static int place_fds(struct jail *jail, int *program, struct error *err)
{
	if (syscall(SYS_close_range, 0, ~0U, CLOSE_RANGE_CLOEXEC) < 0 ||
	    (*program = fcntl(*program, F_DUPFD_CLOEXEC, JAIL_FDS)) < 0)
		return fail(err, -errno, "close descriptors: %m");
	for (int *fd = jail->fds; fd < jail->fds + JAIL_FDS; fd++)
		if (*fd >= 0 && (*fd = fcntl(*fd, F_DUPFD_CLOEXEC, JAIL_FDS)) < 0)
			return fail(err, -errno, "move a descriptor: %m");
	for (int i = 0; i < JAIL_FDS; i++)
		if (jail->fds[i] >= 0 && dup2(jail->fds[i], i) < 0)
			return fail(err, -errno, "place a descriptor: %m");
	return 0;
}

static int confine(const struct jail *jail, struct error *err)
{
	/* These are made here and not by the clone, so that their cost falls on the child's cgroup. */
	int namespaces = CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
	bool has_shell = jail->shell.mounts >= 0;

	if (jail->node_mounts)
		namespaces |= CLONE_NEWNET;
	else if (!has_shell)
		namespaces |= CLONE_NEWNS | (jail->node_network ? 0 : CLONE_NEWNET);
	if (syscall(SYS_unshare, namespaces) < 0)
		return fail(err, -errno, "make namespaces: %m");
	if (jail->node_mounts)
		return drop_privileges(jail, err);
	return (has_shell ? enter_shell(&jail->shell, err) : enter_root(jail, err)) ?:
		       drop_privileges(jail, err);
}

static int grant_paths(int ruleset, const struct jail *jail, int program, struct error *err)
{
	const struct path_grant root = { "/", .use = jail->root_writable ? PATH_WRITE : PATH_READ };
	int r = landlock_grant(ruleset, &(struct path_grant){ .use = PATH_EXECUTE, .fd = program },
			       err);

	if (r == 0 && (jail->binds || (jail->root && !jail->grants)))
		r = landlock_grant(ruleset, &root, err);
	for (const struct jail_bind *b = jail->binds; r == 0 && b && b->source; b++)
		if (b->writable)
			r = landlock_grant(ruleset,
					   &(struct path_grant){ b->target, .use = PATH_WRITE },
					   err);
	for (const struct path_grant *g = jail->grants; r == 0 && g && (g->path || g->fd); g++)
		r = landlock_grant(ruleset, g, err);
	return r;
}

static int enter_landlock(const struct jail *jail, int program, struct error *err)
{
	const struct landlock_scope scope = { .any_path = jail->any_path || jail->node_mounts,
					      .connects = jail->node_network && !jail->no_tcp };
	int r = landlock_new(scope, err);
	cleanup_close int ruleset = MAX(r, -1);

	if (r < 0 || (!scope.any_path && (r = grant_paths(ruleset, jail, program, err)) < 0))
		return r;
	return landlock_enter(ruleset, err);
}

/* Returns only on failure. What it opens goes with the process. */
static int enter(struct jail *jail, struct error *err)
{
	int program = open(jail->argv[0], O_PATH | O_CLOEXEC);
	char *const no_env[] = { NULL };
	sigset_t none;
	int r;

	if (program < 0)
		return fail(err, -errno, "open it: %m");
	if ((r = cgroup_limit(jail->cgroup, jail->memory_bytes, jail->tasks, err)) < 0)
		return r;
	if (jail->expendable && (r = file_set(AT_FDCWD, "/proc/self/oom_score_adj", "1000")) < 0)
		return fail(err, r, "put it first in line for a lack of memory: %s", strerror(-r));
	if (jail->open_files && (r = jail->open_files(jail, err)) < 0)
		return r;
	if ((r = confine(jail, err)) < 0)
		return r;
	if ((r = place_fds(jail, &program, err)) < 0 ||
	    (r = enter_landlock(jail, program, err)) < 0)
		return r;
	/* SIGPIPE stays ignored, as every program here wants it. */
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	syscall(SYS_execveat, program, "", jail->argv, no_env, AT_EMPTY_PATH);
	return fail(err, -errno, "run it: %m");
}

int jail_start(struct jail *jail, struct error *err)
{
	/* Moving into a cgroup later would wait for RCU. */
	struct clone_args args = {
		.flags = CLONE_NEWPID | CLONE_INTO_CGROUP,
		.exit_signal = SIGCHLD,
		.cgroup = jail->cgroup,
	};
	long pid = syscall(SYS_clone3, &args, sizeof(args));

	if (pid < 0)
		return fail(err, -errno, "start %s: %m", jail->argv[0]);
	if (pid > 0)
		return (int)pid;
	enter(jail, err);
	log_line("cannot jail %s: %s", jail->argv[0], err->text);
	_exit(EXIT_NOT_JAILED);
}
