#include "guest/agent/file/file_path.h"

#include <stdio.h>
#include <sys/random.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include <linux/magic.h>

#include "lib/linux/fd_path.h"

#define NULL_DEVICE makedev(1, 3)

static int append(char path[PATH_MAX], const char *name, size_t name_len)
{
	size_t len = path[1] ? strlen(path) : 0;

	if (len + 1 + name_len >= PATH_MAX)
		return -ENAMETOOLONG;
	snprintf(path + len, PATH_MAX - len, "/%.*s", (int)name_len, name);
	return 0;
}

int path_append(char path[PATH_MAX], const char *name)
{
	return append(path, name, strlen(name));
}

bool path_is_within(const char *path, const char *dir)
{
	size_t len = dir[1] ? strlen(dir) : 0;

	return strncmp(path, dir, len) == 0 && (!path[len] || path[len] == '/');
}

void path_ascend(char *path)
{
	char *slash = strrchr(path, '/');

	slash[slash == path] = '\0';
}

/* As the kernel does: the parent of a link is that of what it leads to. */
static void step_back(char path[PATH_MAX])
{
	char real[PATH_MAX];
	struct stat st;

	if (lstat(path, &st) == 0 && S_ISLNK(st.st_mode) && realpath(path, real))
		memcpy(path, real, strlen(real) + 1);
	path_ascend(path);
}

static int walk(char full[PATH_MAX], const char *path)
{
	int r = 0;

	while (r == 0 && *(path += strspn(path, "/"))) {
		struct span name = span_of(path, strcspn(path, "/"));

		if (span_equal(name, span_text("..")))
			step_back(full);
		else if (!span_equal(name, span_text(".")))
			r = append(full, path, name.len);
		path += name.len;
	}
	return r;
}

int path_resolve(const char *home, const char *path, char full[PATH_MAX], struct error *err)
{
	bool tilde = path[0] == '~' && (path[1] == '/' || !path[1]);

	memcpy(full, "/", sizeof("/"));
	if ((path[0] != '/' && walk(full, home) < 0) || walk(full, path + tilde) < 0)
		return fail(err, -ENAMETOOLONG, "the path %.100s... is longer than %d bytes", path,
			    PATH_MAX - 1);
	return 0;
}

bool path_names_directory(const char *path)
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;

	return !name[0] || strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

int path_make_parents(const struct context *c, const char *path, struct error *err)
{
	char parent[PATH_MAX];

	snprintf(parent, sizeof(parent), "%s", path);
	path_ascend(parent);
	return context_make_dirs(c, parent, err);
}

/* A link cannot replace a file, but a rename can. */
int path_give_name(int fd, int dir, const char *path, bool exclusive)
{
	const char *slash = strrchr(path, '/');
	const struct fd_path self = fd_path(fd);
	char passing[PATH_MAX];
	unsigned long long random = 0;

	if (linkat(AT_FDCWD, self.text, dir, path, AT_SYMLINK_FOLLOW) == 0)
		return 0;
	if (errno != EEXIST || exclusive || getrandom(&random, sizeof(random), 0) < 0)
		return -errno;
	if (snprintf(passing, sizeof(passing), "%.*s" UPLOAD_NAME_PREFIX "%llx",
		     slash ? (int)(slash + 1 - path) : 0, path, random) >= PATH_MAX)
		return -ENAMETOOLONG;
	if (linkat(AT_FDCWD, self.text, dir, passing, AT_SYMLINK_FOLLOW) < 0)
		return -errno;

	int r = renameat(dir, passing, dir, path) < 0 ? -errno : 0;

	if (r < 0)
		unlinkat(dir, passing, 0);
	return r;
}

int path_fail(struct error *err, int code, const char *verb, const char *path)
{
	return fail(err, code, "%s " PATH_FORMAT ": %s", verb, path, strerror(-code));
}

int path_check_file(const char *path, const struct stat *st, struct error *err)
{
	if (S_ISDIR(st->st_mode))
		return fail(err, -EISDIR, PATH_FORMAT " is a directory", path);
	if (!S_ISREG(st->st_mode) && !(S_ISCHR(st->st_mode) && st->st_rdev == NULL_DEVICE))
		return fail(err, -EINVAL,
			    PATH_FORMAT " is a pipe, a socket or a device; use a command for it",
			    path);
	return 0;
}

bool path_is_virtual(const char *path)
{
	struct statfs fs;

	return statfs(path, &fs) == 0 &&
	       (fs.f_type == PROC_SUPER_MAGIC || fs.f_type == SYSFS_MAGIC ||
		fs.f_type == CGROUP2_SUPER_MAGIC);
}

DIR *dir_open(int parent, const char *path, bool follow)
{
	int fd = openat(parent, path, O_DIRECTORY | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW));
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);

	if (!dir)
		close_fd(&fd);
	return dir;
}

const struct dirent *dir_next(DIR *dir)
{
	const struct dirent *item;

	while ((item = readdir(dir)) && path_names_directory(item->d_name))
		;
	return item;
}

void dir_close(DIR **dir)
{
	if (*dir)
		closedir(*dir);
}
