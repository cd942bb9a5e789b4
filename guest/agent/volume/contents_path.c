#include "guest/agent/volume/contents_path.h"

#include <stdio.h>
#include <sys/syscall.h>

#include <linux/openat2.h>

/* The kernel asks for another try if a rename anywhere may have raced with a "..". */
#define TRIES_MAX 64

int inside_open(int root, const char *path, int flags, enum links links)
{
	struct open_how how = {
		.flags = flags | O_CLOEXEC,
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_XDEV |
			   (links == LINKS_INSIDE ? RESOLVE_NO_MAGICLINKS : RESOLVE_NO_SYMLINKS),
	};
	int fd, tries = 0;

	do
		fd = (int)syscall(SYS_openat2, root, path[0] ? path : ".", &how, sizeof(how));
	while (fd < 0 && errno == EAGAIN && ++tries < TRIES_MAX);
	return fd < 0 ? -errno : fd;
}

static int open_start(int root, const char *path, const char *end, enum links links)
{
	char start[PATH_MAX];

	snprintf(start, sizeof(start), "%.*s", (int)(end - path), path);
	return inside_open(root, start, O_DIRECTORY, links);
}

static int make_directory(int parent, const char *name, size_t len, const struct account *owner)
{
	char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%.*s", (int)len, name);
	if (mkdirat(parent, copy, 0755) < 0)
		return errno == EEXIST ? 0 : -errno;
	return fchownat(parent, copy, owner->uid, owner->gid, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

int inside_open_parent(int root, const char *path, enum links links, const struct account *owner)
{
	const char *last = last_name(path), *name = path + strspn(path, "/");
	int fd = open_start(root, path, last, links);

	if (fd != -ENOENT || !owner)
		return fd;
	while ((fd = open_start(root, path, name, links)) >= 0 && name < last) {
		size_t len = strcspn(name, "/");
		int r = make_directory(fd, name, len, owner);

		close(fd);
		if (r < 0)
			return r;
		name += len + strspn(name + len, "/");
	}
	return fd;
}

int inside_fail(struct error *err, int code, const char *verb, const char *path)
{
	if (code == -EXDEV)
		return fail(err, -EACCES, "%s " PATH_FORMAT ": the sandbox has a mount there", verb,
			    path);
	path_fail(err, code, verb, path);
	return code == -ENOTDIR ? -ENOENT : code;
}
