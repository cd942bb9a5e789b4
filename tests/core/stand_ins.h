/*
 * A clock, cgroups and jails for a test of core that starts no process. The one file that includes
 * this also defines jail_start(), to return NO_PID.
 */
#pragma once

#include <fcntl.h>
#include <signal.h>

#include "supervisor/core/jail/cgroup.h"
#include "supervisor/core/jail/jail.h"
#include "supervisor/core/loop.h"
#include "tests/support/test.h"

#define NO_PID 0x7ff00000 /* past any that Linux gives */

static uint64_t now_ms;
static int kills;

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	(void)clock_id;
	*tp = (struct timespec){ (time_t)(now_ms / 1000), (long)(now_ms % 1000 * 1000000) };
	return 0;
}

int kill(pid_t pid, int sig)
{
	assert_true(pid == NO_PID && sig == SIGKILL);
	kills++;
	return 0;
}

int cgroup_open(const char *path, struct error *err)
{
	(void)path;
	(void)err;
	return open("/dev/null", O_RDONLY | O_CLOEXEC);
}

int cgroup_limit(int cgroup, uint64_t memory_bytes, uint32_t tasks, struct error *err)
{
	(void)cgroup;
	(void)memory_bytes;
	(void)tasks;
	return fail(err, -ENOSYS, "there are no cgroups here");
}

int cgroup_divide_memory(uint64_t node_bytes, uint64_t pool_bytes, struct error *err)
{
	return cgroup_limit(-1, node_bytes + pool_bytes, 0, err);
}

struct jail jail_for(const char *const *argv, uid_t user, int cgroup)
{
	return (struct jail){ .argv = argv, .user = user, .cgroup = cgroup, .shell = NO_SHELL };
}

static void exits(struct child *child)
{
	assert_int_equal(child->pid, NO_PID);
	list_remove(&child->node);
	child->pid = 0;
	child->exited(child, 0);
}
