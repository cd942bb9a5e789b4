#include "guest/agent/cgroup.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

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

static int parent = -1;
static unsigned long long command_tasks;

/* The number after the name, in a file of such lines. 0 if it is not there. */
static uint64_t number_in(int dir, const char *path, const char *name)
{
	cleanup_buf struct buf text = BUF_INIT(COUNTS_MAX);

	if (file_read(dir, path, &text) < 0 || buf_put_string(&text, "") < 0)
		return 0;

	const char *found = strstr((const char *)text.data, name);

	return found ? strtoull(found + strlen(name), NULL, 10) : 0;
}

int cgroups_set_up(struct error *err)
{
	unsigned long long total = number_in(AT_FDCWD, "/proc/meminfo", "MemTotal:") * KIB;
	unsigned long long unused = number_in(AT_FDCWD, "/proc/meminfo", "MemFree:") * KIB;
	int r;

	command_tasks = MIN(MAX(total / BYTES_PER_TASK, COMMAND_TASKS_MIN), COMMAND_TASKS_MAX);
	if (mkdir(PARENT, 0755) < 0 ||
	    (parent = open(PARENT, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		return fail(err, -errno, "make %s: %m", PARENT);
	/* One command cannot use up the tasks of all, so another can still be started beside it. */
	if ((r = file_set(AT_FDCWD, ROOT "/cgroup.subtree_control", CONTROLLERS)) < 0 ||
	    (r = file_set(parent, "cgroup.subtree_control", CONTROLLERS)) < 0 ||
	    (r = file_set(parent, "cpu.weight", "%d", COMMANDS_CPU_WEIGHT)) < 0 ||
	    (r = file_set(parent, "memory.max", "%llu",
			  unused - MIN(RESERVE_BYTES(total), unused / 2))) < 0 ||
	    (r = file_set(parent, "pids.max", "%llu", 2 * command_tasks)) < 0 ||
	    (r = file_set(AT_FDCWD, "/proc/sys/kernel/threads-max", "%llu",
			  MAX(2 * command_tasks + OTHER_TASKS,
			      number_in(AT_FDCWD, "/proc/sys/kernel/threads-max", "")))) < 0)
		return fail(err, r, "set the limits of commands: %s", strerror(-r));
	return 0;
}

void cgroups_freeze(int wait_ms)
{
	cleanup_close int events = openat(parent, "cgroup.events", O_RDONLY | O_CLOEXEC);
	uint64_t deadline_ms = monotonic_ms() + wait_ms, now_ms;
	char text[64];
	ssize_t len;

	if (file_set(parent, "cgroup.freeze", "1") < 0)
		return;
	/* Each read arms the descriptor for the next change. */
	while ((len = pread(events, text, sizeof(text), 0)) > 0 &&
	       !memmem(text, len, "frozen 1", strlen("frozen 1")) &&
	       (now_ms = monotonic_ms()) < deadline_ms)
		poll(&(struct pollfd){ .fd = events, .events = POLLPRI }, 1,
		     (int)(deadline_ms - now_ms));
}

void cgroups_thaw(void)
{
	file_set(parent, "cgroup.freeze", "0");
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
