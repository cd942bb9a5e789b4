/* Changing one path of a volume. A file has no name until all of it has come and is on the disk. */
#include <stdio.h>

#include "guest/agent/file/files.h"
#include "guest/agent/volume/contents.h"
#include "guest/agent/volume/contents_path.h"
#include "lib/linux/fd_path.h"

/* What the request leaves out is taken from usual. */
static int set_attributes(int fd, const struct volume_ask *ask, const struct stat *usual)
{
	uid_t uid = ask->uid == OWNER_UNSPECIFIED ? usual->st_uid : ask->uid;
	gid_t gid = ask->gid == OWNER_UNSPECIFIED ? usual->st_gid : ask->gid;
	mode_t mode = ask->mode == MODE_UNSPECIFIED ? usual->st_mode & 07777 : ask->mode;

	/* A descriptor of O_PATH has no other name for chmod(). */
	if (fchownat(fd, "", uid, gid, AT_EMPTY_PATH) < 0 || chmod(fd_path(fd).text, mode) < 0)
		return -errno;
	return 0;
}

static struct stat fresh(const struct errand *e, mode_t mode)
{
	const struct account *a = &e->context.account;

	return (struct stat){ .st_uid = a->uid, .st_gid = a->gid, .st_mode = mode };
}

static int open_parent(const struct errand *e, int root, const struct volume_ask *ask,
		       const char *path)
{
	struct account owner = {
		.uid = ask->uid == OWNER_UNSPECIFIED ? e->context.account.uid : ask->uid,
		.gid = ask->gid == OWNER_UNSPECIFIED ? e->context.account.gid : ask->gid,
	};

	return inside_open_parent(root, path, LINKS_INSIDE, ask->force ? &owner : NULL);
}

static int check_parent(int root, const char *path)
{
	cleanup_close int fd = inside_open_parent(root, path, LINKS_INSIDE, NULL);

	return MIN(fd, 0);
}

/*
 * Changes path to where a write goes: to where a link leads, even if nothing is there yet. Returns 1
 * with *old if a file is there, 0 if nothing is, or a negative errno.
 */
static int find_place(int root, const struct volume_ask *ask, char path[PATH_MAX], struct stat *old)
{
	char target[PATH_MAX];

	for (int i = 0; i < LINKS_MAX; i++) {
		cleanup_close int fd = inside_open(root, path, O_PATH | O_NOFOLLOW, LINKS_INSIDE);
		struct stat st;

		if (path_names_directory(path))
			return -EISDIR;
		if (fd == -ENOENT && !ask->force)
			return check_parent(root, path);
		if (fd < 0)
			return fd == -ENOENT ? 0 : fd;
		if (ask->exclusive)
			return -EEXIST;
		if (fstat(fd, &st) < 0)
			return -errno;
		if (!S_ISLNK(st.st_mode)) {
			*old = st;
			return S_ISREG(st.st_mode) ? 1 : S_ISDIR(st.st_mode) ? -EISDIR : -EINVAL;
		}

		ssize_t len = readlinkat(fd, "", target, sizeof(target));
		size_t kept = len > 0 && target[0] == '/' ? 0 : last_name(path) - path;

		if (len < 0 || kept + len >= PATH_MAX)
			return len < 0 ? -errno : -ENAMETOOLONG;
		snprintf(path + kept, PATH_MAX - kept, "%.*s", (int)len, target);
	}
	return -ELOOP;
}

int contents_write(struct errand *e, int root, const struct volume_ask *ask, struct error *err)
{
	struct stat usual = fresh(e, 0644);
	char path[PATH_MAX];
	int r;

	memcpy(path, ask->path, sizeof(path));
	if ((r = find_place(root, ask, path, &usual)) == -EEXIST)
		return fail(err, r, PATH_FORMAT " exists, and force is false", ask->path);
	if (r < 0)
		return inside_fail(err, r, "write", ask->path);

	cleanup_close int fd = openat(root, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);

	if (fd < 0)
		return inside_fail(err, -errno, "write", ask->path);
	if ((r = files_receive(e, fd, ask->path, err)) < 0)
		return r;
	/* New contents do not inherit the right to run as somebody else. */
	usual.st_mode &= 0777;
	if ((r = set_attributes(fd, ask, &usual)) < 0 || fsync(fd) < 0)
		return inside_fail(err, r ?: -errno, "write", ask->path);

	cleanup_close int parent = open_parent(e, root, ask, path);

	r = parent < 0 ? parent : path_give_name(fd, parent, last_name(path), ask->exclusive);
	if (r < 0)
		return inside_fail(err, r, "write", ask->path);
	return contents_tell_found(e, fd, "", ask->path, err);
}

int contents_mkdir(struct errand *e, int root, const struct volume_ask *ask, struct error *err)
{
	const char *name = last_name(ask->path);
	cleanup_close int parent = open_parent(e, root, ask, ask->path);
	int r = parent < 0 ? parent : mkdirat(parent, name[0] ? name : ".", 0700) < 0 ? -errno : 0;
	struct stat usual = fresh(e, 0755);

	if (r < 0 && (r != -EEXIST || !ask->force))
		return inside_fail(err, r, "make the directory", ask->path);

	cleanup_close int fd = inside_open(root, ask->path, O_DIRECTORY, LINKS_INSIDE);

	if (fd < 0 || (r == 0 && (r = set_attributes(fd, ask, &usual)) < 0))
		return inside_fail(err, r ?: fd, "make the directory", ask->path);
	return contents_tell_found(e, fd, "", ask->path, err);
}

int contents_change(struct errand *e, int root, const struct volume_ask *ask, struct error *err)
{
	cleanup_close int fd = inside_open(root, ask->path, O_PATH, LINKS_INSIDE);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return inside_fail(err, fd < 0 ? fd : -errno, "change", ask->path);
	/* As chown(2) has it. */
	if (S_ISREG(st.st_mode) && (ask->uid != OWNER_UNSPECIFIED || ask->gid != OWNER_UNSPECIFIED))
		st.st_mode &= ~(S_ISUID | S_ISGID);

	int r = set_attributes(fd, ask, &st);

	return r < 0 ? inside_fail(err, r, "change", ask->path) :
		       contents_tell_found(e, fd, "", ask->path, err);
}

int contents_remove(struct errand *e, int root, const struct volume_ask *ask, struct error *err)
{
	cleanup_close int parent = inside_open_parent(root, ask->path, LINKS_INSIDE, NULL);
	const char *name = last_name(ask->path);
	struct stat st;

	if (path_names_directory(name))
		return fail(err, -EINVAL, "the volume's root cannot be removed");
	if (parent < 0 || fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return inside_fail(err, parent < 0 ? parent : -errno, "remove", ask->path);
	return files_remove_at(e, parent, name, err);
}
