#include "cli/storage/push_stream.h"

#include <fcntl.h>

#include "cli/local/below.h"
#include "cli/storage/survey.h"
#include "lib/clock.h"
#include "lib/storage/tree_stream.h"

#define STEP_BYTES (64 * KIB)
#define READS_MAX 3
/* The kernel's coarse clock and exFAT each count in steps of up to 10 ms, and FAT in 2 s. */
#define TICK_NS 20000000LL
#define COARSE_TICK_NS (2 * (int64_t)NS_PER_S + TICK_NS)

struct stream {
	struct api *api;
	struct progress *progress;
	struct buf out;
	uint64_t entries;
	struct tree_entry entry;
};

int64_t push_settle_ns(int64_t mtime_ns, int64_t now_ns)
{
	int64_t tick_ns = mtime_ns % (int64_t)NS_PER_S == 0 ? COARSE_TICK_NS : TICK_NS;

	return mtime_ns > now_ns - tick_ns && mtime_ns < now_ns + tick_ns ?
		       mtime_ns + tick_ns - now_ns :
		       0;
}

/* Sends what is held, once that is at least so much. */
static int flush(struct stream *s, size_t least, struct error *err)
{
	if (s->out.len < least)
		return 0;

	int r = api_send(s->api, buf_span(&s->out), err);

	buf_drop(&s->out, s->out.len);
	while (r == 0 && !s->api->reply.complete && !api_wants_more(s->api))
		r = api_step(s->api, NULL, 0, API_SANDBOX_MS, err);
	return r == 0 && s->api->reply.complete ?
		       fail(err, -EBADMSG, "the node answered before it had all of the push") :
		       r;
}

static int send_line(struct stream *s, struct error *err)
{
	s->entries++;
	return tree_put_entry(&s->out, &s->entry) < 0 ? fail(err, -ENOMEM, "out of memory") :
							flush(s, STEP_BYTES, err);
}

static int cannot_read(const struct stream *s, int code, struct error *err)
{
	return fail(err, code, "cannot read %.300s: %s; mend that, or name it in .gitignore",
		    s->entry.path, strerror(-code));
}

/* The size has been promised, so a file that shrinks is filled out. Returns 1 if it was. */
static int send_bytes(struct stream *s, int fd, struct error *err)
{
	bool filled = false;

	for (uint64_t at = 0; at < s->entry.size;) {
		size_t len = MIN(s->entry.size - at, STEP_BYTES);

		if (buf_reserve(&s->out, len) < 0)
			return fail(err, -ENOMEM, "out of memory");

		ssize_t n = pread(fd, s->out.data + s->out.len, len, (off_t)at);

		if (n < 0)
			return cannot_read(s, -errno, err);
		if (n == 0)
			memset(s->out.data + s->out.len, 0, len);
		filled |= n == 0;
		len = n ? (size_t)n : len;
		s->out.len += len;
		at += len;
		progress_add(s->progress, len);

		int r = flush(s, STEP_BYTES, err);

		if (r < 0)
			return r;
	}
	return filled;
}

static bool same_time(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/*
 * It is read only after its time's tick, so that any later write shows: here, or to the next push.
 * Returns 1 if it changed while it was read.
 */
static int send_version(struct stream *s, int fd, struct error *err)
{
	struct stat before, after;

	if (fstat(fd, &before) < 0)
		return cannot_read(s, -errno, err);
	survey_describe(&before, &s->entry);

	int64_t wait_ns = push_settle_ns(s->entry.mtime_ns, (int64_t)clock_ns(CLOCK_REALTIME));

	if (wait_ns > 0)
		poll(NULL, 0, (int)(wait_ns / 1000000) + 1);
	progress_begin_file(s->progress, s->entry.path, s->entry.size);

	int r = send_line(s, err) ?: send_bytes(s, fd, err);

	if (r == 0 && fstat(fd, &after) < 0)
		return cannot_read(s, -errno, err);
	r = r	  ?:
		    before.st_size != after.st_size || !same_time(before.st_mtim, after.st_mtim) ||
			    !same_time(before.st_ctim, after.st_ctim);
	progress_end_file(s->progress, r == 0);
	return r;
}

/* -ENOENT for whatever is no longer a file. */
static int open_file(int top, const char *path)
{
	struct error unused;
	struct stat st = { 0 };
	const char *name;
	cleanup_close int dir = below_open_parent(top, path, false, &name, &unused);
	cleanup_close int fd =
		dir < 0 ? -1 : openat(dir, name, O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	int r = dir < 0 ? dir : fd < 0 || fstat(fd, &st) < 0 ? -errno : 0;

	if (r == -ELOOP || r == -ENOTDIR || (r == 0 && !S_ISREG(st.st_mode)))
		return -ENOENT;
	return r ?: take_fd(&fd);
}

/* A later entry replaces an earlier one. */
static int send_file(struct stream *s, int top, struct error *err)
{
	for (int reads = 0; reads < READS_MAX; reads++) {
		cleanup_close int fd = open_file(top, s->entry.path);

		if (fd == -ENOENT) {
			s->entry.type = TREE_REMOVED;
			return send_line(s, err);
		}

		int r = fd < 0 ? cannot_read(s, fd, err) : send_version(s, fd, err);

		if (r <= 0)
			return r;
	}
	return fail(err, -EBUSY,
		    "%.300s changed each of the %d times that it was read, so nothing was pushed; "
		    "stop what writes to it, or name it in .gitignore",
		    s->entry.path, READS_MAX);
}

static int finish(struct stream *s, struct error *err)
{
	int r = tree_put_end(&s->out, s->entries, 0) < 0 ? fail(err, -ENOMEM, "out of memory") :
							   api_send(s->api, buf_span(&s->out), err);

	r = r ?: api_send(s->api, span_of(NULL, 0), err);
	while (r == 0 && !s->api->reply.complete)
		r = api_step(s->api, NULL, 0, API_SANDBOX_MS, err);
	return r;
}

int push_stream(struct api *api, int top, const struct inventory *changes,
		struct progress *progress, struct error *err)
{
	struct stream s = { api, progress, .out = BUF_INIT(2 * STEP_BYTES + TREE_LINE_MAX) };
	int r = 0;

	for (size_t i = 0; r == 0 && i < changes->count; i++) {
		inventory_entry(&changes->items[i], &s.entry);
		progress->directories += s.entry.type == TREE_DIRECTORY;
		progress->links += s.entry.type == TREE_SYMLINK;
		r = s.entry.type == TREE_FILE ? send_file(&s, top, err) : send_line(&s, err);
	}
	r = r ?: finish(&s, err);
	buf_done(&s.out);
	progress_clear(progress);
	return r;
}
