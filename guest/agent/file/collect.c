#include "guest/agent/file/collect.h"

#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <sys/stat.h>

#include "guest/agent/file/match.h"

int collector_start(struct collector *c, struct span patterns, const char *cwd, struct error *err)
{
	if (patterns.len == 0)
		return 0;
	c->dir = open(cwd, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (c->dir < 0)
		return fail(err, -errno, "cwd: %.300s: %m", cwd);
	if (buf_put(&c->patterns, patterns.data, patterns.len) < 0)
		return fail(err, -ENOMEM, "collect: no memory for it");
	return 0;
}

void collector_done(struct collector *c)
{
	buf_done(&c->patterns);
	buf_done(&c->paths);
	tdestroy(c->seen, free);
	close_fd(&c->dir);
	close_fd(&c->fd);
	*c = COLLECTOR_INIT;
}

/* It stays valid until the next put. */
static const char *pop_string(struct buf *strings)
{
	const char *first = (const char *)strings->data;

	buf_drop(strings, strlen(first) + 1);
	return first;
}

static int put_skipped(struct buf *out, const char *path, const char *why)
{
	struct agent_msg m;

	m.type = AGENT_SKIPPED;
	snprintf(m.problem.path, sizeof(m.problem.path), "%s", path);
	snprintf(m.problem.text, sizeof(m.problem.text), "%s", why);
	return agent_put(out, &m);
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(a, b);
}

static int note_path(const char *path, void *argument)
{
	struct collector *c = argument;

	if (tfind(path, &c->seen, compare_paths))
		return 0;
	if (c->entries == COLLECT_FILES_MAX)
		return -EMFILE;

	char *copy = strdup(path);

	if (!copy || !tsearch(copy, &c->seen, compare_paths)) {
		free(copy);
		return -ENOMEM;
	}
	c->entries++;
	return buf_put_string(&c->paths, path);
}

static int search_next(struct collector *c, struct buf *out)
{
	const char *pattern = pop_string(&c->patterns);
	struct error why = { "no such file" };
	int r = match_files(c->dir, pattern, note_path, c, &why);

	if (r > 0 || r == -ENOMEM)
		return MIN(r, 0);
	if (c->entries == COLLECT_FILES_MAX) {
		fail(&why, r, "a run collects at most %d files; the rest are left out",
		     COLLECT_FILES_MAX);
		buf_drop(&c->patterns, c->patterns.len);
	}
	c->entries++;
	return put_skipped(out, pattern, why.text);
}

/* Opens the file and reads its start, so that most faults are known before it is announced. */
static int open_file(struct collector *c, const char *path, struct stat *st, struct error *why)
{
	uint64_t room = COLLECT_BYTES_MAX - c->bytes;
	char first;

	if (fstatat(c->dir, path, st, 0) < 0)
		return fail(why, -errno, "%m");
	if (!S_ISREG(st->st_mode))
		return fail(why, -EINVAL, "not a regular file");
	if ((uint64_t)st->st_size > room)
		return fail(why, -EFBIG,
			    "its %lld bytes would pass the %llu MiB that a run collects",
			    (long long)st->st_size, COLLECT_BYTES_MAX / MIB);

	cleanup_close int fd = openat(c->dir, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if (fd < 0 || pread(fd, &first, 1, 0) < 0)
		return fail(why, -errno, "%m");
	/* Files in /proc claim to be empty. */
	c->file_left = st->st_size > 0 ? (uint64_t)st->st_size : room;
	c->fd = take_fd(&fd);
	return 0;
}

static int announce_next(struct collector *c, struct buf *out)
{
	const char *path = pop_string(&c->paths);
	struct agent_msg m;
	struct error why;
	struct stat st;

	if (open_file(c, path, &st, &why) < 0)
		return put_skipped(out, path, why.text);
	m.type = AGENT_FILE;
	m.file.mode = st.st_mode & 0777;
	snprintf(m.file.path, sizeof(m.file.path), "%s", path);
	return agent_put(out, &m);
}

static int send_piece(struct collector *c, struct buf *out)
{
	static uint8_t bytes[AGENT_DATA_MAX];
	ssize_t n = read(c->fd, bytes, MIN(sizeof(bytes), c->file_left));

	if (n < 0)
		return -errno;
	if (n == 0) {
		close_fd(&c->fd);
		return agent_put_mark(out, AGENT_END);
	}
	c->file_left -= n;
	c->bytes += n;
	return agent_put_data(out, AGENT_DATA, span_of(bytes, n));
}

int collector_step(struct collector *c, struct buf *out, struct error *err)
{
	int r = 1;

	if (c->fd >= 0)
		r = send_piece(c, out);
	else if (c->paths.len > 0)
		r = announce_next(c, out);
	else if (c->patterns.len > 0)
		r = search_next(c, out);
	return r < 0 ? fail(err, r, "collect: %s", strerror(-r)) : r;
}
