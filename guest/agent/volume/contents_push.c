/* Applies a push's entries in their order, to a draft that nobody else sees. No link is followed. */
#include "guest/agent/file/files.h"
#include "guest/agent/volume/contents.h"
#include "guest/agent/volume/contents_path.h"
#include "lib/clock.h"
#include "lib/file.h"

struct push {
	struct errand *errand;
	const struct account *owner;
	int root;
	/* Of the latest entry, which is usually that of the next one too. */
	int parent;
	char parent_path[PATH_MAX];
	/* A directory's time is set last, as what is put into it changes that: a time, then a path. */
	struct buf times;
};

struct times {
	struct timespec accessed_and_modified[2];
};

static struct times times_of(int64_t ns)
{
	struct timespec modified = timespec_of_ns(ns);

	if (ns == TREE_NO_TIME)
		modified.tv_nsec = UTIME_NOW;
	return (struct times){ { { .tv_nsec = UTIME_OMIT }, modified } };
}

static int enter_parent(struct push *p, const struct tree_entry *entry)
{
	struct span wanted = span_of(entry->path, last_name(entry->path) - entry->path);

	if (p->parent >= 0 && span_equal(wanted, span_text(p->parent_path)))
		return 0;
	close_fd(&p->parent);
	p->parent = inside_open_parent(p->root, entry->path, LINKS_REFUSED,
				       entry->type == TREE_REMOVED ? NULL : p->owner);
	memcpy(p->parent_path, wanted.data, wanted.len);
	p->parent_path[wanted.len] = '\0';
	return MIN(p->parent, 0);
}

/* Opens it too, unless it is a link. -EEXIST if something is in the way. */
static int make(const struct push *p, const struct tree_entry *entry, int *fd)
{
	const char *name = last_name(entry->path);

	if (entry->type == TREE_SYMLINK)
		return symlinkat(entry->target, p->parent, name) < 0 ? -errno : 0;
	if (entry->type == TREE_FILE)
		*fd = openat(p->parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	else if (mkdirat(p->parent, name, 0700) == 0 || errno == EEXIST)
		*fd = openat(p->parent, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (*fd >= 0)
		return 0;
	return errno == ENOTDIR || errno == ELOOP ? -EEXIST : -errno;
}

static int receive_bytes(struct push *p, int fd, const struct tree_entry *entry, struct error *err)
{
	struct agent_msg m;
	int r;

	for (uint64_t left = entry->size; left > 0; left -= m.data.len) {
		if ((r = errand_receive(p->errand, &m, err)) < 0)
			return r;
		if (m.type != AGENT_DATA || m.data.len > left)
			return fail(err, -EBADMSG, "the agent got a bad frame in a file");
		if ((r = write_all(fd, m.data.data, m.data.len)) < 0)
			return path_fail(err, r, "write", entry->path);
	}
	return 0;
}

static int set_attributes(struct push *p, int fd, const struct tree_entry *entry)
{
	struct times times = times_of(entry->mtime_ns);
	const char *name = last_name(entry->path);
	const struct account *a = p->owner;
	bool failed;

	if (entry->type == TREE_SYMLINK)
		failed = fchownat(p->parent, name, a->uid, a->gid, AT_SYMLINK_NOFOLLOW) < 0 ||
			 utimensat(p->parent, name, times.accessed_and_modified,
				   AT_SYMLINK_NOFOLLOW) < 0;
	else
		failed = fchown(fd, a->uid, a->gid) < 0 || fchmod(fd, entry->mode) < 0 ||
			 (entry->type == TREE_FILE &&
			  futimens(fd, times.accessed_and_modified) < 0);
	if (failed)
		return -errno;
	if (entry->type != TREE_DIRECTORY)
		return 0;
	return buf_put(&p->times, &entry->mtime_ns, sizeof(entry->mtime_ns)) ?:
		       buf_put_string(&p->times, entry->path);
}

static bool is_no_directory(int code)
{
	return code == -ENOENT || code == -ENOTDIR || code == -ELOOP;
}

static int apply(struct push *p, const struct tree_entry *entry, struct error *err)
{
	const char *name = last_name(entry->path);
	cleanup_close int fd = -1;
	int r = enter_parent(p, entry);

	if (entry->type == TREE_REMOVED && is_no_directory(r))
		return 0;
	if (is_no_directory(r))
		return fail(err, -ENOTDIR, "a parent of " PATH_FORMAT " is a link or a file",
			    entry->path);
	if (r == 0 && (entry->type == TREE_REMOVED || (r = make(p, entry, &fd)) == -EEXIST)) {
		if ((r = files_remove_at(p->errand, p->parent, name, err)) < 0 ||
		    entry->type == TREE_REMOVED)
			return r;
		r = make(p, entry, &fd);
	}
	if (r == 0 && entry->type == TREE_FILE && (r = receive_bytes(p, fd, entry, err)) < 0)
		return r;
	if (r < 0 || (r = set_attributes(p, fd, entry)) < 0)
		return path_fail(err, r, "write", entry->path);
	return 0;
}

static int set_directory_times(const struct push *p, struct error *err)
{
	struct cursor rest = cursor_of(buf_span(&p->times));
	const char *path;
	uint64_t ns;

	while (cursor_uint(&rest, sizeof(ns), &ns) == 0 && cursor_string(&rest, &path) == 0) {
		cleanup_close int fd = inside_open(p->root, path, O_DIRECTORY, LINKS_REFUSED);

		/* A later entry may have taken its place. */
		if (is_no_directory(fd))
			continue;
		if (fd < 0 || futimens(fd, times_of((int64_t)ns).accessed_and_modified) < 0)
			return path_fail(err, fd < 0 ? fd : -errno, "set the time of", path);
	}
	return 0;
}

static int apply_all(struct push *p, struct error *err)
{
	struct volume_msg inner;
	struct agent_msg m;
	int r;

	while ((r = errand_receive(p->errand, &m, err)) == 0 && m.type != AGENT_END) {
		if (m.type != AGENT_VOLUME || wire_decode(volume_msg_fields, &inner, m.data) < 0 ||
		    inner.type != VOLUME_ENTRY || inner.entry.type == TREE_OTHER)
			return fail(err, -EBADMSG, "the agent got a bad frame in a push");
		if ((r = apply(p, &inner.entry, err)) < 0)
			return r;
	}
	return r ?: set_directory_times(p, err);
}

int contents_push(struct errand *e, int root, const struct volume_ask *ask, struct error *err)
{
	struct push p = {
		.errand = e,
		.owner = &e->context.account,
		.root = root,
		.parent = -1,
		.times = BUF_INIT((size_t)TREE_ENTRIES_MAX * (sizeof(int64_t) + PATH_MAX)),
	};
	int r = apply_all(&p, err);

	(void)ask;
	close_fd(&p.parent);
	buf_done(&p.times);
	return r;
}
