#include "guest/agent/net/loop.h"

#include <sys/epoll.h>

#include "lib/clock.h"

#define EVENTS_MAX 64
#define STREAM_EVENTS (EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET)
#define ENDINGS (EPOLLRDHUP | EPOLLHUP | EPOLLERR)

static int epoll = -1;
static struct epoll_event events[EVENTS_MAX];
static int event_count;
/* The first is due first. */
static struct list deadlines = { &deadlines, &deadlines };

int loop_init(struct error *err)
{
	epoll = epoll_create1(EPOLL_CLOEXEC);
	return epoll < 0 ? fail(err, -errno, "make the network's epoll: %m") : 0;
}

static struct deadline *first_deadline(void)
{
	return list_empty(&deadlines) ? NULL : container_of(deadlines.next, struct deadline, node);
}

bool loop_turn(int timeout_ms)
{
	struct deadline *t = first_deadline();
	uint64_t now_ms = t ? monotonic_ms() : 0;

	if (t)
		timeout_ms = (int)MIN(t->due_ms - MIN(t->due_ms, now_ms), (unsigned int)timeout_ms);

	int count = epoll_wait(epoll, events, EVENTS_MAX, timeout_ms);

	event_count = count;
	for (int i = 0; i < count; i++) {
		struct watch *w = events[i].data.ptr;

		if (!w)
			continue;
		w->readable |= (events[i].events & (EPOLLIN | ENDINGS)) != 0;
		w->writable |= (events[i].events & (EPOLLOUT | ENDINGS)) != 0;
		w->failed |= (events[i].events & EPOLLERR) != 0;
		w->ready(w);
	}
	event_count = 0;
	/* By the time before the wait, so that all that happened before a deadline was due has been seen. */
	while ((t = first_deadline()) && t->due_ms <= now_ms) {
		deadline_stop(t);
		t->fire(t);
	}
	return count > 0;
}

static int control(struct watch *w, int operation, uint32_t wanted)
{
	struct epoll_event event = { .events = wanted, .data.ptr = w };

	return epoll_ctl(epoll, operation, w->fd, &event) < 0 ? -errno : 0;
}

int watch_input(struct watch *w, int fd, watch_fn *ready)
{
	*w = (struct watch){ .fd = fd, .ready = ready };
	return control(w, EPOLL_CTL_ADD, EPOLLIN);
}

int watch_stream(struct watch *w, int fd, watch_fn *ready)
{
	*w = (struct watch){ .fd = fd, .ready = ready };
	return control(w, EPOLL_CTL_ADD, STREAM_EVENTS);
}

void watch_again(struct watch *w)
{
	control(w, EPOLL_CTL_MOD, STREAM_EVENTS);
}

void watch_close(struct watch *w)
{
	if (w->fd < 0)
		return;
	/* Closing is not enough: a command that is being started has a copy until its exec. */
	control(w, EPOLL_CTL_DEL, 0);
	close_fd(&w->fd);
	for (int i = 0; i < event_count; i++)
		if (events[i].data.ptr == w)
			events[i].data.ptr = NULL;
}

void deadline_start(struct deadline *t, void (*fire)(struct deadline *t))
{
	deadline_stop(t);
	t->fire = fire;
	t->due_ms = monotonic_ms() + DEADLINE_MS;
	list_append(&deadlines, &t->node);
}

void deadline_stop(struct deadline *t)
{
	if (t->due_ms)
		list_remove(&t->node);
	t->due_ms = 0;
}
