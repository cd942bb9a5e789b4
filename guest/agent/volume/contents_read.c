/* Reading from a volume: one file or entry, a listing, or the whole tree. */
#include <stdio.h>

#include "guest/agent/file/file_entry.h"
#include "guest/agent/file/names.h"
#include "guest/agent/volume/contents.h"
#include "guest/agent/volume/contents_path.h"
#include "lib/clock.h"

#define BLOCK_BYTES (2 * AGENT_DATA_MAX)

struct walk {
	struct errand *errand;
	const struct volume_ask *ask;
	int (*visit)(struct walk *w, int dir, const char *name, struct stat *st, struct error *err);
	uint32_t depth;
	size_t count;
	char path[PATH_MAX + 1]; /* with a first slash, which a tree's paths lack */
	struct buf block;
};

/* Frames gather, since each write costs the guest an exit. */
static int queued(struct errand *e, int r, struct error *err)
{
	if (r < 0)
		return fail(err, r, "make a reply: %s", strerror(-r));
	return e->out.len >= AGENT_DATA_MAX ? errand_flush(e, err) : 0;
}

static int tell(struct errand *e, const struct volume_msg *m, struct error *err)
{
	return queued(e, agent_put_family(&e->out, AGENT_VOLUME, volume_msg_fields, m), err);
}

static int tell_found(struct errand *e, int dir, const char *name, const char *path,
		      const struct stat *st, struct error *err)
{
	char target[PATH_MAX];
	ssize_t len = S_ISLNK(st->st_mode) ? readlinkat(dir, name, target, sizeof(target)) : 0;
	struct volume_msg m;

	m.type = VOLUME_FOUND;
	m.found = (struct volume_found){
		.path = span_text(path),
		.target = span_of(target, MAX(len, 0)),
		.mode = st->st_mode,
		.uid = st->st_uid,
		.gid = st->st_gid,
		.size = st->st_size,
		.accessed_ms = entry_time_ms(st->st_atim),
		.modified_ms = entry_time_ms(st->st_mtim),
		.changed_ms = entry_time_ms(st->st_ctim),
	};
	return tell(e, &m, err);
}

int contents_tell_found(struct errand *e, int dir, const char *name, const char *path,
			struct error *err)
{
	struct stat st;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
		return inside_fail(err, -errno, "look at", path);
	return tell_found(e, dir, name, path, &st, err);
}

int contents_stat(struct errand *e, int root, const struct volume_ask *ask, struct error *err)
{
	cleanup_close int fd = inside_open(root, ask->path, O_PATH | O_NOFOLLOW, LINKS_INSIDE);

	return fd < 0 ? inside_fail(err, fd, "look at", ask->path) :
			contents_tell_found(e, fd, "", ask->path, err);
}

static int fill(struct buf *block, int fd, size_t len)
{
	int n = 1;

	block->len = 0;
	while (block->len < len && (n = buf_read(block, fd, len - block->len)) > 0)
		;
	return MIN(n, 0);
}

/*
 * Opens what was a regular file a moment ago. Its first block is read before its size is promised,
 * so a short file is always sent as it was found, whoever is rewriting it.
 */
static int open_file(int dir, const char *path, enum links links, struct buf *block,
		     struct stat *st)
{
	cleanup_close int fd = inside_open(dir, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, links);
	int r = fd < 0 ? fd : fstat(fd, st) < 0 ? -errno : S_ISREG(st->st_mode) ? 0 : -ENOENT;

	if (r < 0 || (r = fill(block, fd, MIN((size_t)st->st_size, BLOCK_BYTES))) < 0)
		return r;
	if (block->len < BLOCK_BYTES)
		st->st_size = (off_t)block->len;
	return take_fd(&fd);
}

static int send_file(struct errand *e, int fd, const char *path, struct buf *block, uint64_t left,
		     struct error *err)
{
	while (left > 0) {
		int r = queued(e, agent_put_data(&e->out, AGENT_DATA, buf_span(block)), err);

		if (r < 0)
			return r;
		left -= block->len;
		if ((r = fill(block, fd, MIN(left, BLOCK_BYTES))) < 0)
			return path_fail(err, r, "read", path);
		if (left > 0 && block->len == 0)
			return fail(err, -EIO, PATH_FORMAT " got shorter while it was read", path);
	}
	return 0;
}

int contents_read(struct errand *e, int root, const struct volume_ask *ask, struct error *err)
{
	cleanup_close int place = inside_open(root, ask->path, O_PATH, LINKS_INSIDE);
	cleanup_buf struct buf block = BUF_INIT(BLOCK_BYTES);
	struct stat st;

	if (place < 0 || fstat(place, &st) < 0)
		return inside_fail(err, place < 0 ? place : -errno, "read", ask->path);
	if (!S_ISREG(st.st_mode))
		return fail(err, -EINVAL, PATH_FORMAT " is %s", ask->path,
			    S_ISDIR(st.st_mode) ? "a directory" : "a pipe, a socket or a device");

	cleanup_close int fd = open_file(root, ask->path, LINKS_INSIDE, &block, &st);

	if (fd < 0)
		return inside_fail(err, fd, "read", ask->path);
	return tell_found(e, fd, "", ask->path, &st, err) ?:
		       send_file(e, fd, ask->path, &block, st.st_size, err);
}

/* It has gone or changed since its directory was read, or the sandbox has mounted over it. */
static bool is_elsewhere(int code)
{
	return code == -ENOENT || code == -ENOTDIR || code == -ELOOP || code == -EXDEV;
}

static int walk_directory(struct walk *w, int fd, uint32_t level, struct error *err);

static int walk_entry(struct walk *w, int dir, const char *name, uint32_t level, struct error *err)
{
	struct stat st;
	int r = fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;

	if (r < 0)
		return is_elsewhere(r) ? 0 : path_fail(err, r, "look at", w->path);
	if ((r = w->visit(w, dir, name, &st, err)) < 0 || !S_ISDIR(st.st_mode) || level == w->depth)
		return r;
	if ((r = inside_open(dir, name, O_DIRECTORY, LINKS_REFUSED)) < 0)
		return is_elsewhere(r) ? 0 : path_fail(err, r, "list", w->path);
	return walk_directory(w, r, level + 1, err);
}

/* Takes fd. It goes by descriptors, so a directory that is swapped for a link leads nowhere. */
static int walk_directory(struct walk *w, int fd, uint32_t level, struct error *err)
{
	cleanup_names struct names names = { 0 };
	cleanup_dir DIR *dir = fdopendir(fd);
	int r = dir ? names_read(&names, dir, TREE_ENTRIES_MAX - w->count) : -errno;
	size_t len = strlen(w->path);

	if (!dir)
		close_fd(&fd);
	if (r == -E2BIG)
		return fail(err, r, "the tree has over %d entries", TREE_ENTRIES_MAX);
	if (r < 0)
		return path_fail(err, r, "list", w->path);
	w->count += names.count;
	for (size_t i = 0; r == 0 && i < names.count; i++) {
		const char *name = names.sorted[i];

		if (level > TREE_NAMES_MAX || len + 1 + strlen(name) >= sizeof(w->path))
			return fail(err, -ENAMETOOLONG,
				    "a path has over %d names or %d bytes, under " PATH_FORMAT,
				    TREE_NAMES_MAX, PATH_MAX - 1, w->path);
		snprintf(w->path + len, sizeof(w->path) - len, "/%s", name);
		r = walk_entry(w, fd, name, level, err);
	}
	return r;
}

static int walk(struct walk *w, int root, struct error *err)
{
	const char *path = w->ask->path;
	int fd = inside_open(root, path, O_DIRECTORY, LINKS_INSIDE);

	if (fd < 0)
		return (fd == -ENOTDIR ? path_fail : inside_fail)(err, fd, "list", path);
	snprintf(w->path, sizeof(w->path), "%s", path[1] ? path : "");
	w->block = BUF_INIT(BLOCK_BYTES);

	int r = walk_directory(w, fd, 1, err);

	buf_done(&w->block);
	return r;
}

static int visit_listed(struct walk *w, int dir, const char *name, struct stat *st,
			struct error *err)
{
	return tell_found(w->errand, dir, name, w->path, st, err);
}

int contents_list(struct errand *e, int root, const struct volume_ask *ask, struct error *err)
{
	struct walk w = { .errand = e, .ask = ask, .visit = visit_listed, .depth = ask->depth };

	return walk(&w, root, err);
}

static int visit_pulled(struct walk *w, int dir, const char *name, struct stat *st,
			struct error *err)
{
	bool with_bytes = S_ISREG(st->st_mode) && w->ask->contents;
	cleanup_close int fd = with_bytes ? open_file(dir, name, LINKS_REFUSED, &w->block, st) : -1;
	struct volume_msg m;
	ssize_t len = S_ISLNK(st->st_mode) ? readlinkat(dir, name, m.entry.target, PATH_MAX - 1) :
					     0;
	int r = len < 0 ? -errno : with_bytes ? fd : 0;

	if (r < 0)
		return is_elsewhere(r) ? 0 : path_fail(err, r, "read", w->path);
	m.type = VOLUME_ENTRY;
	m.entry.type = S_ISREG(st->st_mode) ? TREE_FILE :
		       S_ISDIR(st->st_mode) ? TREE_DIRECTORY :
		       S_ISLNK(st->st_mode) ? TREE_SYMLINK :
					      TREE_OTHER;
	m.entry.mode = st->st_mode & 07777;
	m.entry.mtime_ns = timespec_ns(st->st_mtim);
	m.entry.size = S_ISREG(st->st_mode) ? st->st_size : 0;
	m.entry.target[len] = '\0';
	memcpy(m.entry.path, w->path + 1, strlen(w->path));
	return tell(w->errand, &m, err) ?:
		       send_file(w->errand, fd, w->path, &w->block, with_bytes ? m.entry.size : 0,
				 err);
}

int contents_pull(struct errand *e, int root, const struct volume_ask *ask, struct error *err)
{
	struct walk w = { .errand = e, .ask = ask, .visit = visit_pulled, .depth = UINT32_MAX };

	return walk(&w, root, err);
}
