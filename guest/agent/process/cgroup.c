#include "guest/agent/process/cgroup.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "guest/agent/file/file_path.h"
#include "lib/clock.h"
#include "lib/file.h"
#include "lib/sandbox.h"

#define ROOT "/sys/fs/cgroup"
#define PARENT ROOT "/commands"
#define CONTROLLERS "+cpu +memory +pids"
#define NAME_SIZE 24
#define COUNTS_MAX (4 * KIB)
#define PIDS_MAX MIB

/* Each of the agent's threads weighs 100. */
#define COMMANDS_CPU_WEIGHT 25
/* Should the agent need more than this, the kernel kills a command: it never picks PID 1. */
#define RESERVE_BYTES(total) (4 * MIB + (total) / 32)
#define BYTES_PER_TASK (512 * KIB)
#define COMMAND_TASKS_MIN 128ULL
#define COMMAND_TASKS_MAX 8192ULL
/* The kernel's own threads, and the agent's errands. */
#define OTHER_TASKS (1024ULL + 2ULL * SANDBOX_STREAMS_MAX)

static DIR *listing; /* of top. It stays open, so that a thaw needs no memory */
static int top = -1, parent = -1;
static unsigned long long command_tasks, memory_bytes;

/* The number after the name, in a file of such lines. 0 if it is not there. */
static uint64_t number_in(int dir, const char *path, const char *name)
{
	cleanup_buf struct buf text = BUF_INIT(COUNTS_MAX);

	if (file_read(dir, path, &text) < 0 || buf_put_string(&text, "") < 0)
		return 0;

	const char *found = strstr((const char *)text.data, name);

	return found ? strtoull(found + strlen(name), NULL, 10) : 0;
}

static int set_limits(int dir, unsigned long long tasks)
{
	return file_set(dir, "cpu.weight", "%d", COMMANDS_CPU_WEIGHT)	 ?:
		       file_set(dir, "memory.max", "%llu", memory_bytes) ?:
		       file_set(dir, "pids.max", "%llu", tasks);
}

int cgroups_set_up(struct error *err)
{
	unsigned long long total = number_in(AT_FDCWD, "/proc/meminfo", "MemTotal:") * KIB;
	unsigned long long unused = number_in(AT_FDCWD, "/proc/meminfo", "MemFree:") * KIB;
	int r;

	command_tasks = MIN(MAX(total / BYTES_PER_TASK, COMMAND_TASKS_MIN), COMMAND_TASKS_MAX);
	memory_bytes = unused - MIN(RESERVE_BYTES(total), unused / 2);
	if (!(listing = opendir(ROOT)) || (top = dirfd(listing)) < 0 || mkdir(PARENT, 0755) < 0 ||
	    (parent = open(PARENT, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		return fail(err, -errno, "make %s: %m", PARENT);
	/* One command cannot use up the tasks of all, so another can still be started beside it. */
	if ((r = file_set(AT_FDCWD, ROOT "/cgroup.subtree_control", CONTROLLERS)) < 0 ||
	    (r = file_set(parent, "cgroup.subtree_control", CONTROLLERS)) < 0 ||
	    (r = set_limits(parent, 2 * command_tasks)) < 0 ||
	    (r = file_set(AT_FDCWD, "/proc/sys/kernel/threads-max", "%llu",
			  MAX(3 * command_tasks + OTHER_TASKS,
			      number_in(AT_FDCWD, "/proc/sys/kernel/threads-max", "")))) < 0)
		return fail(err, r, "set the limits of commands: %s", strerror(-r));
	return 0;
}

int cgroups_add_top(const char *name, struct error *err)
{
	cleanup_close int dir = -1;

	if (mkdirat(top, name, 0755) < 0 ||
	    (dir = openat(top, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		return fail(err, -errno, "make " ROOT "/%s: %m", name);

	int r = set_limits(dir, command_tasks);

	return r < 0 ? fail(err, r, "set the limits of %s: %s", name, strerror(-r)) : 0;
}

/* Container engines make their cgroups beside the commands'. */
static void for_each_top(void (*visit)(int dir, uint64_t argument), uint64_t argument)
{
	if (!listing)
		return;
	rewinddir(listing);
	for (const struct dirent *e; (e = dir_next(listing));) {
		if (e->d_type != DT_DIR)
			continue;

		cleanup_close int dir = openat(top, e->d_name, O_PATH | O_CLOEXEC);

		visit(dir, argument);
	}
}

static void set_frozen(int dir, uint64_t frozen)
{
	file_set(dir, "cgroup.freeze", frozen ? "1" : "0");
}

static void await_frozen(int dir, uint64_t deadline_ms)
{
	cleanup_close int events = openat(dir, "cgroup.events", O_RDONLY | O_CLOEXEC);
	uint64_t now_ms;
	char text[64];
	ssize_t len;

	/* Each read arms the descriptor for the next change. */
	while ((len = pread(events, text, sizeof(text), 0)) > 0 &&
	       !memmem(text, len, "frozen 1", strlen("frozen 1")) &&
	       (now_ms = monotonic_ms()) < deadline_ms)
		poll(&(struct pollfd){ .fd = events, .events = POLLPRI }, 1,
		     (int)(deadline_ms - now_ms));
}

void cgroups_freeze(int wait_ms)
{
	for_each_top(set_frozen, true);
	for_each_top(await_frozen, monotonic_ms() + wait_ms);
}

void cgroups_thaw(void)
{
	for_each_top(set_frozen, false);
}

static const char *name_of(const struct cgroup *g, char name[NAME_SIZE])
{
	snprintf(name, NAME_SIZE, "%llu", (unsigned long long)g->number);
	return name;
}

int cgroup_make(struct cgroup *g, uint64_t number, struct error *err)
{
	char name[NAME_SIZE];

	*g = (struct cgroup){ .dir = -1, .number = number };
	if (parent < 0)
		return 0;
	if (mkdirat(parent, name_of(g, name), 0755) == 0)
		g->dir = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	int r = g->dir < 0 ? -errno : file_set(g->dir, "pids.max", "%llu", command_tasks);

	if (r == 0)
		return 0;
	unlinkat(parent, name, AT_REMOVEDIR);
	close_fd(&g->dir);
	return fail(err, r == -ENOMEM ? r : -EIO, "make the command's cgroup: %s", strerror(-r));
}

/* One that root has divided stays, since what is below it is not ours to remove. */
void cgroup_remove(struct cgroup *g)
{
	char name[NAME_SIZE];

	if (g->dir >= 0 && number_in(g->dir, "cgroup.events", "populated ") == 0) {
		unlinkat(parent, name_of(g, name), AT_REMOVEDIR);
		close_fd(&g->dir);
	}
}

void cgroup_signal(const struct cgroup *g, int signal)
{
	cleanup_buf struct buf pids = BUF_INIT(PIDS_MAX);
	long pid;

	if (signal == SIGKILL) {
		file_set(g->dir, "cgroup.kill", "1");
		return;
	}
	if (file_read(g->dir, "cgroup.procs", &pids) < 0 || buf_put_string(&pids, "") < 0)
		return;
	for (char *at = (char *)pids.data; (pid = strtol(at, &at, 10)) > 0;)
		kill((pid_t)pid, signal);
}

uint64_t cgroup_oom_kills(const struct cgroup *g)
{
	return g->dir < 0 ? 0 : number_in(g->dir, "memory.events", "oom_kill ");
}
