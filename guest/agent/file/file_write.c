/*
 * Takes a file from the host. The bytes go to a file with no name, which the kernel discards
 * however the upload fails. Only when all have come is anything made or changed at the path.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#include <linux/limits.h>

#include "guest/agent/file/file_entry.h"
#include "guest/agent/file/file_path.h"
#include "guest/agent/file/files.h"
#include "lib/file.h"

#define ATTRIBUTES_MAX (16 * KIB)
#define OPEN_FLAGS (O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

/* A write goes to where a link leads, even if nothing is there yet. */
static int follow_links(char path[PATH_MAX], struct error *err)
{
	/* The text is read in after "./", so that a "~" in it is only a name. */
	char relative[PATH_MAX + 2] = "./", *text = relative + 2, parent[PATH_MAX];
	ssize_t len;
	int r = 0;

	for (int i = 0; r == 0 && (len = readlink(path, text, PATH_MAX - 1)) > 0; i++) {
		if (i == LINKS_MAX)
			return path_fail(err, -ELOOP, "write", path);
		text[len] = '\0';
		memcpy(parent, path, strlen(path) + 1);
		path_ascend(parent);
		r = path_resolve(parent, text[0] == '/' ? text : relative, path, err);
	}
	return r;
}

/* In the nearest directory that exists, which is on the file system where the file will be. */
static int open_nameless(const char *path)
{
	char dir[PATH_MAX];
	int fd;

	memcpy(dir, path, strlen(path) + 1);
	do {
		path_ascend(dir);
		fd = open(dir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	} while (fd < 0 && errno == ENOENT && dir[1]);
	return fd;
}

/* Frames are often small, and a write costs much the same whatever its size. */
int files_receive(struct errand *e, int fd, const char *path, struct error *err)
{
	cleanup_buf struct buf block = BUF_INIT(3 * AGENT_DATA_MAX);
	struct agent_msg m;
	int r;

	do {
		if ((r = errand_receive(e, &m, err)) < 0)
			return r;
		if (m.type != AGENT_DATA && m.type != AGENT_END)
			return fail(err, -EBADMSG, "the agent got a bad frame in a file");
		if (m.type == AGENT_DATA)
			r = buf_put(&block, m.data.data, m.data.len);
		if (r == 0 && (m.type == AGENT_END || block.len >= 2 * AGENT_DATA_MAX)) {
			r = write_all(fd, block.data, block.len);
			block.len = 0;
		}
	} while (r == 0 && m.type != AGENT_END);
	return r < 0 ? path_fail(err, r, "write", path) : 0;
}

static int set_metadata(int fd, struct span metadata)
{
	struct cursor rest = cursor_of(metadata);
	char name[XATTR_NAME_MAX + 2];
	const char *key, *value;

	while (cursor_string(&rest, &key) == 0 && cursor_string(&rest, &value) == 0) {
		snprintf(name, sizeof(name), METADATA_PREFIX "%s", key);
		if (fsetxattr(fd, name, value, strlen(value), 0) < 0)
			return -errno;
	}
	return 0;
}

/* ext4 says ENOSPC also when a file's one block of attributes is full. */
static int refuse_metadata(int fd, int code, const char *path, struct error *err)
{
	struct statfs fs;

	if (code == -ENOSPC && fstatfs(fd, &fs) == 0 && fs.f_bavail > 0)
		return fail(err, -E2BIG,
			    "the metadata do not fit in the %ld bytes that the disk has for them, "
			    "of which each key takes some 20 more than its text",
			    (long)fs.f_bsize);
	return path_fail(err, code, "write the metadata of", path);
}

static struct cursor list_attributes(const char *path, char names[ATTRIBUTES_MAX])
{
	ssize_t len = listxattr(path, names, ATTRIBUTES_MAX);

	return cursor_of(span_of(names, MAX(len, 0)));
}

/* Those that a write in place would keep: an ACL, say, but no capability. */
static int copy_attributes(const char *path, int fd)
{
	char names[ATTRIBUTES_MAX], value[ATTRIBUTES_MAX];
	struct cursor rest = list_attributes(path, names);
	const char *name;
	ssize_t len;

	while (cursor_string(&rest, &name) == 0)
		if (!is_metadata(name) && strcmp(name, "security.capability") != 0 &&
		    (len = getxattr(path, name, value, sizeof(value))) >= 0 &&
		    fsetxattr(fd, name, value, len, 0) < 0)
			return -errno;
	return 0;
}

static int clear_metadata(const char *path)
{
	char names[ATTRIBUTES_MAX];
	struct cursor rest = list_attributes(path, names);
	const char *name;

	while (cursor_string(&rest, &name) == 0)
		if (is_metadata(name) && removexattr(path, name) < 0)
			return -errno;
	return 0;
}

/* For a file whose inode must stay. The room is set aside first, so a full disk changes nothing. */
static int copy_over(int from, const char *path, const struct files_ask *ask)
{
	cleanup_close int fd = open(path, O_WRONLY | OPEN_FLAGS);
	off_t size = lseek(from, 0, SEEK_END), done = 0;

	if (fd < 0 || (size > 0 && fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, size) < 0))
		return -errno;
	while (done < size)
		if (sendfile(fd, from, &done, size - done) < 0)
			return -errno;
	if (ftruncate(fd, size) < 0 || (ask->mode != MODE_UNSPECIFIED && fchmod(fd, ask->mode) < 0))
		return -errno;
	return clear_metadata(path) ?: set_metadata(fd, ask->metadata);
}

/* Whoever watches the directory expects a write, and then a close, under the file's own name. */
static void announce(const char *path)
{
	const struct timespec modified[] = { { .tv_nsec = UTIME_OMIT }, { .tv_nsec = UTIME_NOW } };
	cleanup_close int fd = open(path, O_WRONLY | OPEN_FLAGS);

	futimens(fd, modified);
}

static int install(int fd, const char *path, const struct files_ask *ask, const struct account *a)
{
	struct stat old = { .st_uid = a->uid, .st_gid = a->gid, .st_mode = 0644 };
	bool exists = stat(path, &old) == 0;
	int r;

	if (exists && old.st_nlink > 1)
		return copy_over(fd, path, ask);
	if (fchown(fd, old.st_uid, old.st_gid) < 0)
		return -errno;
	if (exists && (r = copy_attributes(path, fd)) < 0)
		return r;
	if (fchmod(fd, ask->mode == MODE_UNSPECIFIED ? old.st_mode & 07777 : ask->mode) < 0)
		return -errno;
	r = path_give_name(fd, AT_FDCWD, path, false);
	if (r == -EBUSY) /* it is a mount point */
		return copy_over(fd, path, ask);
	if (r == 0)
		announce(path);
	return r;
}

/* For a file that a policy opens up without its directory. */
static int write_in_place(struct errand *e, const char *path, const struct files_ask *ask,
			  struct error *err)
{
	cleanup_close int fd = open(path, O_WRONLY | O_TRUNC | OPEN_FLAGS);

	if (fd < 0)
		return path_fail(err, errno == ENOENT ? -EACCES : -errno, "write", path);
	if (ask->mode != MODE_UNSPECIFIED && fchmod(fd, ask->mode) < 0)
		return path_fail(err, -errno, "write", path);

	int r = clear_metadata(path) ?: set_metadata(fd, ask->metadata);

	return r < 0 ? refuse_metadata(fd, r, path, err) : files_receive(e, fd, path, err);
}

static int write_stored(struct errand *e, const struct files_ask *ask, struct error *err)
{
	char path[PATH_MAX];
	int r;

	memcpy(path, ask->path, sizeof(path));
	if ((r = follow_links(path, err)) < 0)
		return r;

	cleanup_close int fd = open_nameless(path);

	if (fd < 0 && errno == EACCES && e->context.charter)
		return write_in_place(e, path, ask, err);
	if (fd < 0 && errno == EOPNOTSUPP)
		return fail(err, -EPERM, "write " PATH_FORMAT ": no file can be made there", path);
	if (fd < 0)
		return path_fail(err, -errno, "write", path);
	/* First, so that no upload is in vain, and no file is copied over before this is known. */
	if ((r = set_metadata(fd, ask->metadata)) < 0)
		return refuse_metadata(fd, r, path, err);
	if ((r = files_receive(e, fd, path, err)) < 0 ||
	    (r = path_make_parents(&e->context, path, err)) < 0)
		return r;
	r = install(fd, path, ask, &e->context.account);
	return r < 0 ? path_fail(err, r, "write", path) : 0;
}

static int write_virtual(struct errand *e, const struct files_ask *ask, struct error *err)
{
	if (ask->mode != MODE_UNSPECIFIED || ask->metadata.len > 0)
		return fail(err, -EINVAL,
			    PATH_FORMAT " is the kernel's, and takes no mode or metadata",
			    ask->path);

	cleanup_close int fd = open(ask->path, O_WRONLY | OPEN_FLAGS);

	return fd < 0 ? path_fail(err, -errno, "write", ask->path) :
			files_receive(e, fd, ask->path, err);
}

int files_write(struct errand *e, const struct files_ask *ask, struct error *err)
{
	struct stat st;
	bool exists = stat(ask->path, &st) == 0;
	int r;

	if (!exists && errno != ENOENT)
		return path_fail(err, -errno, "write", ask->path);
	if (exists && (r = path_check_file(ask->path, &st, err)) < 0)
		return r;
	if (exists && (!S_ISREG(st.st_mode) || path_is_virtual(ask->path)))
		r = write_virtual(e, ask, err);
	else
		r = write_stored(e, ask, err);
	return r ?: files_tell_entry(e, ask->path, true, err);
}
