#include "supervisor/egress/loop.h"

#include <limits.h>
#include <linux/sockios.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#define BATCH_MAX 128

static int epoll = -1;
static struct list awake = { &awake, &awake }, alarms = { &alarms, &alarms };
static uint64_t now_ms, skipped_ms;
static uint64_t next_alarm_ms = NEVER; /* or earlier, if that one has been cleared */

int loop_init(struct error *err)
{
	epoll = epoll_create1(EPOLL_CLOEXEC);
	now_ms = monotonic_ms() + skipped_ms;
	return epoll < 0 ? fail(err, -errno, "start the event loop: %m") : 0;
}

void loop_done(void)
{
	close_fd(&epoll);
}

uint64_t loop_now_ms(void)
{
	return now_ms;
}

void loop_skip(uint64_t ms)
{
	skipped_ms += ms;
	now_ms += ms;
}

static void ring_alarms(void)
{
	next_alarm_ms = NEVER;
	for (struct list *at = alarms.next; at != &alarms; at = at->next) {
		struct task *task = container_of(at, struct task, alarm);

		if (task->alarm_ms <= now_ms)
			task_wake(task);
		else
			next_alarm_ms = MIN(next_alarm_ms, task->alarm_ms);
	}
}

static void mark(struct watch *watch, uint32_t events)
{
	watch->hung_up |= (events & EPOLLHUP) != 0;
	watch->has_mark |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR | EPOLLPRI)) != 0;
	watch->readable |= (events & ~EPOLLOUT) != 0;
	watch->writable |= (events & (EPOLLOUT | EPOLLHUP | EPOLLERR)) != 0;
	task_wake(watch->task);
}

void loop_turn(uint64_t until_ms)
{
	struct epoll_event events[BATCH_MAX];
	static struct list last;

	until_ms = list_empty(&awake) ? MAX(MIN(until_ms, next_alarm_ms), now_ms) : now_ms;

	int wait_ms = until_ms == NEVER ? -1 : (int)MIN(until_ms - now_ms, INT_MAX);
	int count = epoll_wait(epoll, events, BATCH_MAX, wait_ms);

	now_ms = monotonic_ms() + skipped_ms;
	for (int i = 0; i < count; i++)
		mark(events[i].data.ptr, events[i].events);
	if (now_ms >= next_alarm_ms)
		ring_alarms();
	list_append(&awake, &last);
	while (awake.next != &last) {
		struct task *task = container_of(awake.next, struct task, node);

		task_done(task);
		task->run(task);
	}
	list_remove(&last);
}

void task_init(struct task *task, void (*run)(struct task *task))
{
	*task = (struct task){ .run = run, .alarm_ms = NEVER };
	list_init(&task->node);
	list_init(&task->alarm);
}

void task_done(struct task *task)
{
	list_remove(&task->node);
	list_remove(&task->alarm);
	task->alarm_ms = NEVER;
}

void task_wake(struct task *task)
{
	if (list_empty(&task->node))
		list_append(&awake, &task->node);
}

void task_wake_at(struct task *task, uint64_t ms)
{
	if (ms >= task->alarm_ms)
		return;
	if (list_empty(&task->alarm))
		list_append(&alarms, &task->alarm);
	task->alarm_ms = ms;
	next_alarm_ms = MIN(next_alarm_ms, ms);
}

bool task_reached(struct task *task, uint64_t ms)
{
	if (now_ms < ms)
		task_wake_at(task, ms);
	return now_ms >= ms;
}

int watch_also(struct watch *watch, int fd)
{
	struct epoll_event event = {
		.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLPRI | EPOLLET,
		.data.ptr = watch,
	};

	return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

int watch_start(struct watch *watch, int fd, struct task *task)
{
	int r = watch_also(watch, fd);

	*watch = (struct watch){ .fd = fd, .task = task };
	if (r < 0)
		close_fd(&watch->fd);
	return r;
}

int watch_release(struct watch *watch)
{
	int fd = watch->fd;

	/* Closing would not be enough: whoever sent us the socket may hold a copy. */
	if (fd >= 0)
		epoll_ctl(epoll, EPOLL_CTL_DEL, fd, NULL);
	*watch = WATCH_INIT;
	return fd;
}

void watch_stop(struct watch *watch)
{
	int fd = watch_release(watch);

	close_fd(&fd);
}

int watch_read(struct watch *watch, void *data, size_t len)
{
	if (!watch->readable)
		return -EAGAIN;

	ssize_t n = recv(watch->fd, data, len, MSG_DONTWAIT);

	if (n < 0 ? errno == EAGAIN : n > 0 && (size_t)n < len && !watch->has_mark)
		watch->readable = false;
	return n < 0 ? -errno : (int)n;
}

int watch_write(struct watch *watch, struct iovec *parts, size_t count, int flags)
{
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = (int)count };

	if (!watch->writable)
		return -EAGAIN;

	ssize_t n = sendmsg(watch->fd, &message, flags | MSG_DONTWAIT | MSG_NOSIGNAL);

	if (n < 0 && errno == EAGAIN)
		watch->writable = false;
	return n < 0 ? -errno : (int)n;
}

size_t watch_held_bytes(const struct watch *watch)
{
	int held = 0;

	/* The one is TCP's FIN, or what a Unix socket still counts while it wakes us. */
	return watch->fd < 0 || ioctl(watch->fd, SIOCOUTQ, &held) < 0 || held <= 1 ? 0 : held;
}
