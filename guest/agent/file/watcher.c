/*
 * Watchers: one that streams lives as long as its connection. One that is polled keeps the thread
 * that made it, and queues events until any later connection asks for them.
 */
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "guest/agent/file/files.h"
#include "guest/agent/file/watch_tree.h"
#include "lib/clock.h"
#include "lib/list.h"

#define QUEUE_BYTES (2 * MIB)
#define ALL_QUEUES_BYTES (8 * MIB)
/* One that has not been polled for this long gives way when there is no room for another. */
#define ABANDONED_MS (10 * 60 * 1000)
/* A directory can go with no event, so a watcher that streams looks this often. */
#define RECHECK_MS 2000

struct watcher {
	struct list node;
	uint64_t id, polled_ms;
	int stop; /* an eventfd */
	bool stopped;
	struct watch_tree *tree;
	struct buf queue; /* frames */
	int failure;	  /* told after the events that came before it */
	struct error why;
};

/* It guards these, and each watcher that is in the list. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list polled = { &polled, &polled }; /* the one polled longest ago comes first */
static size_t seats_taken, queued_bytes;
static uint64_t last_id;

static struct buf take_queue(struct watcher *w)
{
	struct buf queue = w->queue;

	queued_bytes -= queue.len;
	w->queue = BUF_INIT(QUEUE_BYTES);
	return queue;
}

/* Its own thread frees it. */
static void stop(struct watcher *w)
{
	struct buf queue = take_queue(w);

	buf_done(&queue);
	list_remove(&w->node);
	seats_taken--;
	w->stopped = true;
	eventfd_write(w->stop, 1);
}

static int take_seat(struct error *err)
{
	pthread_mutex_lock(&lock);
	list_for_each(struct watcher, w, &polled)
		if (seats_taken == WATCHERS_MAX && monotonic_ms() - w->polled_ms > ABANDONED_MS)
			stop(w);

	bool room = seats_taken < WATCHERS_MAX;

	seats_taken += room;
	pthread_mutex_unlock(&lock);
	return room ? 0 : fail(err, -EMFILE, "the sandbox has %d watchers already", WATCHERS_MAX);
}

static void leave_seat(void)
{
	pthread_mutex_lock(&lock);
	seats_taken--;
	pthread_mutex_unlock(&lock);
}

/* Waits for events, and returns false if the other descriptor has news instead. */
static bool await_events(int events, int other, int wait_ms)
{
	struct pollfd polls[] = { { events, POLLIN, 0 }, { other, POLLIN, 0 } };

	poll(polls, ARRAY_LEN(polls), wait_ms);
	return !polls[1].revents;
}

static int send_event(void *errand, const struct files_msg *event, struct error *err)
{
	return files_tell(errand, event, err);
}

int files_watch(struct errand *e, const struct files_ask *ask, struct error *err)
{
	struct watch_tree *tree = NULL;
	int r = take_seat(err);

	if (r < 0)
		return r;
	r = watch_tree_new(ask, send_event, e, &tree, err);
	if (r == 0)
		r = files_tell(e, &(struct files_msg){ .type = FILES_WATCHING }, err);
	while (r == 0 && (r = errand_flush(e, err)) == 0 &&
	       await_events(watch_tree_fd(tree), e->fd, RECHECK_MS))
		r = watch_tree_read(tree, err);
	leave_seat();
	watch_tree_free(tree);
	return r;
}

static int queue_event(void *watcher, const struct files_msg *event, struct error *err)
{
	struct watcher *w = watcher;
	size_t before = w->queue.len;

	if (queued_bytes >= ALL_QUEUES_BYTES ||
	    agent_put_family(&w->queue, AGENT_FILES, files_msg_fields, event) < 0)
		return fail(
			err, -EAGAIN,
			"events were lost: over %llu bytes of them waited to be polled, or %llu for all watchers",
			QUEUE_BYTES, ALL_QUEUES_BYTES);
	queued_bytes += w->queue.len - before;
	return 0;
}

static void catch_up(struct watcher *w)
{
	if (!w->failure && !w->stopped)
		w->failure = watch_tree_read(w->tree, &w->why);
}

static void serve_until_stopped(struct watcher *w)
{
	for (int events = watch_tree_fd(w->tree); await_events(events, w->stop, -1);) {
		pthread_mutex_lock(&lock);
		catch_up(w);
		if (w->failure) {
			watch_tree_free(w->tree);
			w->tree = NULL;
			events = -1;
		}
		pthread_mutex_unlock(&lock);
	}
	/* Whoever stopped it has let go of it once this is had. */
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
}

int files_watcher_start(struct errand *e, const struct files_ask *ask, struct error *err)
{
	cleanup_close int stop_fd = eventfd(0, EFD_CLOEXEC);
	struct watcher w = { .stop = stop_fd, .queue = BUF_INIT(QUEUE_BYTES) };
	int r = stop_fd < 0 ? fail(err, -errno, "make a watcher: %m") : take_seat(err);

	if (r < 0)
		return r;
	if ((r = watch_tree_new(ask, queue_event, &w, &w.tree, err)) < 0) {
		leave_seat();
		return r;
	}
	pthread_mutex_lock(&lock);
	w.id = ++last_id;
	w.polled_ms = monotonic_ms();
	list_append(&polled, &w.node);
	pthread_mutex_unlock(&lock);

	if (files_tell(e, &(struct files_msg){ FILES_WATCHING, .watcher = w.id }, err) < 0 ||
	    agent_put_mark(&e->out, AGENT_DONE) < 0 || errand_flush(e, err) < 0)
		files_watcher_stop(e, &(struct files_ask){ .watcher = w.id }, err);
	close_fd(&e->fd);
	serve_until_stopped(&w);
	watch_tree_free(w.tree);
	return 0;
}

static struct watcher *find(uint64_t id, struct error *err)
{
	list_for_each(struct watcher, w, &polled)
		if (w->id == id)
			return w;
	fail(err, -ENOENT, "the sandbox has no such watcher");
	return NULL;
}

int files_watcher_poll(struct errand *e, const struct files_ask *ask, struct error *err)
{
	int r = -ENOENT;

	pthread_mutex_lock(&lock);

	struct watcher *w = find(ask->watcher, err);

	if (w) {
		catch_up(w);
		w->polled_ms = monotonic_ms();
		list_remove(&w->node);
		list_append(&polled, &w->node);
		r = w->failure && w->queue.len == 0 ? fail(err, w->failure, "%s", w->why.text) : 0;
		buf_done(&e->out);
		e->out = take_queue(w);
	}
	pthread_mutex_unlock(&lock);
	return r ?: errand_flush(e, err);
}

int files_watcher_stop(struct errand *e, const struct files_ask *ask, struct error *err)
{
	(void)e;
	pthread_mutex_lock(&lock);

	struct watcher *w = find(ask->watcher, err);

	if (w)
		stop(w);
	pthread_mutex_unlock(&lock);
	return w ? 0 : -ENOENT;
}
