#include "supervisor/core/loop.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "lib/clock.h"
#include "lib/util.h"

#define BATCH_MAX 64

static int epoll = -1;
static struct watch child_signals;
static struct list children = { &children, &children };

static struct child *find_child(pid_t pid)
{
	list_for_each(struct child, child, &children)
		if (child->pid == pid)
			return child;
	return NULL;
}

static void reap(struct watch *watch)
{
	struct signalfd_siginfo info;
	int status;
	pid_t pid;

	(void)!read(watch->fd, &info, sizeof(info));
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		struct child *child = find_child(pid);

		if (!child)
			continue;
		list_remove(&child->node);
		child->pid = 0;
		child->exited(child, status);
	}
}

int loop_init(struct error *err)
{
	sigset_t set;

	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigprocmask(SIG_BLOCK, &set, NULL);
	epoll = epoll_create1(EPOLL_CLOEXEC);

	int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);

	if (epoll < 0 || fd < 0 || watch_start(&child_signals, fd, reap) < 0)
		return fail(err, -errno, "start the event loop: %m");
	return 0;
}

void loop_wait(uint64_t until_ms)
{
	struct epoll_event events[BATCH_MAX];
	uint64_t now_ms = monotonic_ms();
	int wait_ms = until_ms == NEVER ? -1 : (int)MIN(MAX(until_ms, now_ms) - now_ms, INT_MAX);
	int count = epoll_wait(epoll, events, BATCH_MAX, wait_ms);

	for (int i = 0; i < count; i++) {
		struct watch *watch = events[i].data.ptr;

		/* No handler starts a watch, so one that is in use is the one that had the event. */
		if (watch->fd >= 0)
			watch->ready(watch);
	}
}

static int add_watch(struct watch *watch, int *fd, uint32_t events,
		     void (*ready)(struct watch *watch))
{
	struct epoll_event event = { .events = events, .data.ptr = watch };

	*watch = (struct watch){ .fd = -1, .ready = ready };
	if (epoll_ctl(epoll, EPOLL_CTL_ADD, *fd, &event) < 0)
		return -errno;
	watch->fd = take_fd(fd);
	return 0;
}

int watch_lend(struct watch *watch, int *fd, void (*ready)(struct watch *watch))
{
	return add_watch(watch, fd, EPOLLIN, ready);
}

int watch_start_hangup(struct watch *watch, int fd, void (*ready)(struct watch *watch))
{
	cleanup_close int taken = fd;

	return add_watch(watch, &taken, 0, ready);
}

int watch_start(struct watch *watch, int fd, void (*ready)(struct watch *watch))
{
	cleanup_close int taken = fd;

	return watch_lend(watch, &taken, ready);
}

int watch_release(struct watch *watch)
{
	if (watch->fd >= 0)
		epoll_ctl(epoll, EPOLL_CTL_DEL, watch->fd, NULL);
	return take_fd(&watch->fd);
}

void watch_stop(struct watch *watch)
{
	/* Closing is not enough: a child on its way to exec holds a copy. */
	int fd = watch_release(watch);

	close_fd(&fd);
}

void child_adopt(struct child *child, pid_t pid, void (*exited)(struct child *child, int status))
{
	child->pid = pid;
	child->exited = exited;
	list_append(&children, &child->node);
}

void child_kill(const struct child *child)
{
	if (child->pid > 0)
		kill(child->pid, SIGKILL);
}

const char *child_fate(int status)
{
	static char text[64];

	if (WIFEXITED(status))
		snprintf(text, sizeof(text), "exited with status %d", WEXITSTATUS(status));
	else
		snprintf(text, sizeof(text), "was killed by signal %d%s", WTERMSIG(status),
			 WTERMSIG(status) == SIGSYS ? ", for a forbidden system call" : "");
	return text;
}
