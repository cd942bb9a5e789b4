#include "supervisor/core/service/sts.h"

#include <poll.h>

#include "lib/aws/role_msg.h"
#include "lib/log.h"
#include "supervisor/core/files.h"
#include "supervisor/core/jail/cgroup.h"
#include "supervisor/core/loop.h"
#include "supervisor/core/service/net_jail.h"

#define AT_ONCE 16
#define WAITING_MAX 256
#define MEMORY_BYTES (64 * MIB)

struct order {
	int request, answer;
};

static struct child children[AT_ONCE];
static struct order waiting[WAITING_MAX];
static size_t first, count;

static void start_some(void);

static void on_exit_of(struct child *child, int status)
{
	(void)child;
	if (status != 0)
		log_line("kiln-sts %s", child_fate(status));
	start_some();
}

static int open_roots(struct jail *jail, struct error *err)
{
	return files_open_roots(&jail->fds[STS_FD_ROOTS], err);
}

static int start(struct child *child, const struct order *order, struct error *err)
{
	static const char *const argv[] = { "/sbin/kiln-sts", NULL };
	static const struct jail_bind binds[] = { { NET_ETC_DIR, "/etc", false }, {} };
	cleanup_close int cgroup = cgroup_open("node/sts", err);
	struct jail jail = jail_for(argv, USER_STS, cgroup);

	if (cgroup < 0)
		return cgroup;
	jail.memory_bytes = MEMORY_BYTES;
	jail.tasks = AT_ONCE;
	jail.binds = binds;
	jail.open_files = open_roots;
	jail.node_network = true;
	jail.fds[STDERR_FILENO] = STDERR_FILENO;
	jail.fds[STS_FD_REQUEST] = order->request;
	jail.fds[STS_FD_ANSWER] = order->answer;

	int pid = jail_start(&jail, err);

	if (pid > 0)
		child_adopt(child, pid, on_exit_of);
	return MIN(pid, 0);
}

static void start_next(struct child *child)
{
	struct order order = waiting[first];
	struct pollfd egress = { .fd = order.answer };
	struct error err;

	first = (first + 1) % WAITING_MAX;
	count--;
	/* It has hung up if its sandbox has ended, or it has given up waiting. */
	if (poll(&egress, 1, 0) == 0 && start(child, &order, &err) < 0)
		role_refuse(order.answer, err.text);
	close_fd(&order.request);
	close_fd(&order.answer);
}

static void start_some(void)
{
	for (struct child *child = children; child < children + AT_ONCE; child++)
		while (count > 0 && !child->pid)
			start_next(child);
}

void sts_enqueue(struct channel_fds *fds)
{
	struct error err;

	if (count == WAITING_MAX) {
		fail(&err, 0, "the node already has %d roles waiting for STS", WAITING_MAX);
		role_refuse(fds->fd[1], err.text);
		return;
	}
	waiting[(first + count++) % WAITING_MAX] = (struct order){ take_fd(&fds->fd[0]),
								   take_fd(&fds->fd[1]) };
	start_some();
}
