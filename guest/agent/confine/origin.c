#include "guest/agent/confine/origin.h"

#include <stdio.h>
#include <sys/syscall.h>

#include <linux/openat2.h>

#include "guest/agent/file/file_path.h"

#define UPPER "upper"

static int disk_dir = -1;

void origin_init(int disk)
{
	disk_dir = disk;
}

static int open_path(const char *path, int flags, uint64_t resolve)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC | flags,
				.resolve = RESOLVE_NO_SYMLINKS | resolve };
	int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));

	return fd < 0 ? -errno : fd;
}

int origin_open(const char *real)
{
	return open_path(real, 0, 0);
}

/* Any change to a file, even of its name or mode, copies it to the writable layer. */
bool origin_is_image(const char *real)
{
	cleanup_close int fd = open_path(real, O_NOFOLLOW, RESOLVE_NO_XDEV);
	char copy[sizeof(UPPER) + PATH_MAX];
	struct stat st;

	snprintf(copy, sizeof(copy), UPPER "%s", real);
	return fd >= 0 && (disk_dir < 0 || (fstatat(disk_dir, copy, &st, AT_SYMLINK_NOFOLLOW) < 0 &&
					    errno == ENOENT));
}

/* Takes the first name off rest, and goes there. Returns 1 if that was a link, 0, or a negative errno. */
static int step(char real[PATH_MAX], char rest[PATH_MAX])
{
	char name[PATH_MAX], target[PATH_MAX];
	size_t start = strspn(rest, "/"), end = start + strcspn(rest + start, "/");

	snprintf(name, sizeof(name), "%.*s", (int)(end - start), rest + start);
	memmove(rest, rest + end, strlen(rest + end) + 1);
	if (strcmp(name, "..") == 0)
		path_ascend(real);
	if (path_names_directory(name))
		return 0;
	if (path_append(real, name) < 0)
		return -ENAMETOOLONG;

	ssize_t len = readlink(real, target, sizeof(target));

	if (len < 0)
		return errno == EINVAL ? 0 : -errno;
	if (!origin_is_image(real))
		return -EPERM;
	if (len + strlen(rest) >= PATH_MAX)
		return -ENAMETOOLONG;
	memmove(rest + len, rest, strlen(rest) + 1);
	memcpy(rest, target, len);
	path_ascend(real);
	if (target[0] == '/')
		real[1] = '\0';
	return 1;
}

int origin_resolve(const char *path, char real[PATH_MAX])
{
	char rest[PATH_MAX];

	if (snprintf(rest, sizeof(rest), "%s", path) >= PATH_MAX)
		return -ENAMETOOLONG;
	memcpy(real, "/", sizeof("/"));
	for (int links = 0, r; rest[0]; links += r) {
		if ((r = links > LINKS_MAX ? -ELOOP : step(real, rest)) < 0)
			return r;
	}
	return 0;
}
