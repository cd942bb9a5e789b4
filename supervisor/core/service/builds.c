#include "supervisor/core/service/builds.h"

#include <poll.h>
#include <stdio.h>

#include "lib/log.h"
#include "lib/msg/build_msg.h"
#include "supervisor/core/jail/cgroup.h"
#include "supervisor/core/jail/jail.h"
#include "supervisor/core/loop.h"

#define MEMORY_BYTES (256 * MIB)
#define TASKS 4

static struct build {
	struct child child;
	struct watch channel; /* a copy of its end, which core never reads */
} builds[2 * BUILDS_MAX];     /* as many again may be on their way out */

static void on_exit_of(struct child *child, int status)
{
	struct build *build = container_of(child, struct build, child);

	if (status != 0 && build->channel.fd >= 0)
		log_line("kiln-build %s", child_fate(status));
	watch_stop(&build->channel);
}

static void on_hangup(struct watch *watch)
{
	/* The event may be from the last build that had this place. */
	if (poll(&(struct pollfd){ .fd = watch->fd }, 1, 0) == 0)
		return;
	watch_stop(watch);
	child_kill(&container_of(watch, struct build, channel)->child);
}

static int start(uint32_t index, struct channel_fds *fds, struct error *err)
{
	static const char *const argv[] = { "/sbin/kiln-build", NULL };
	struct build *build = &builds[index];
	char path[32];

	/* Its work is a tenant's, so it does not get the node's share of the CPU. */
	snprintf(path, sizeof(path), "pool/build-%u", index);

	cleanup_close int cgroup = cgroup_open(path, err);
	struct jail jail = jail_for(argv, USER_FIRST_BUILD + index, cgroup);

	if (cgroup < 0)
		return cgroup;
	jail.memory_bytes = MEMORY_BYTES;
	jail.tasks = TASKS;
	jail.expendable = true;
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		jail.fds[fd] = fd;
	for (int i = 0; i < BUILD_FDS; i++)
		jail.fds[BUILD_FD_BROKER + i] = fds->fd[i];

	int r = watch_start_hangup(&build->channel, take_fd(&fds->fd[0]), on_hangup);

	if (r < 0)
		return fail(err, r, "watch its channel: %s", strerror(-r));
	r = jail_start(&jail, err);
	if (r < 0)
		watch_stop(&build->channel);
	else
		child_adopt(&build->child, r, on_exit_of);
	return MIN(r, 0);
}

void builds_start(struct channel_fds *fds)
{
	struct error err = { "too many are running" };
	uint32_t index = 0;

	while (index < ARRAY_LEN(builds) && builds[index].child.pid)
		index++;
	if (index == ARRAY_LEN(builds) || start(index, fds, &err) < 0)
		log_line("a kiln-build did not start: %s", err.text);
}
