#include "supervisor/core/pool/copies.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/linux/fd_path.h"
#include "lib/msg/store.h"

#define PREFIX "copy-"
#define TO_READ (O_RDONLY | O_NOFOLLOW | O_CLOEXEC)

/* It is whole, and locked against removal, before it has a name. Another's may get there first. */
static int make_and_open(int dir, const char *name, int from)
{
	cleanup_close int copy = openat(dir, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, NODE_MODE);
	int r = copy < 0 ? -errno : file_clone(from, copy);

	if (r < 0)
		return r;
	flock(copy, LOCK_SH);
	if (linkat(AT_FDCWD, fd_path(copy).text, dir, name, AT_SYMLINK_FOLLOW) < 0 &&
	    errno != EEXIST)
		return -errno;
	r = openat(dir, name, TO_READ);
	return r < 0 ? -errno : r;
}

int copies_swap(int dir, uint64_t party, int *fd, int *original, struct error *err)
{
	char name[64];
	struct stat st;

	if (*fd < 0)
		return 0;
	if (fstat(*fd, &st) < 0)
		return fail(err, -errno, "examine a file to copy: %m");
	/* btrfs gives no inode's number to another while it is mounted, and no copy outlasts a boot. */
	snprintf(name, sizeof(name), PREFIX "%016llx-%llu", (unsigned long long)party,
		 (unsigned long long)st.st_ino);

	int copy = openat(dir, name, TO_READ);

	if (copy < 0 && (copy = make_and_open(dir, name, *fd)) < 0)
		return fail(err, copy, "make the tenant's own copy of a file: %s", strerror(-copy));
	/* If it has just lost its name, it is still nobody else's. */
	flock(copy, LOCK_SH | LOCK_NB);
	*original = *fd;
	*fd = copy;
	return 0;
}

static int drop_if_unused(int dir, const char *name, void *unused)
{
	cleanup_close int copy = strncmp(name, PREFIX, strlen(PREFIX)) ? -1 :
									 openat(dir, name, TO_READ);

	(void)unused;
	if (copy >= 0 && flock(copy, LOCK_EX | LOCK_NB) == 0)
		unlinkat(dir, name, 0);
	return 0;
}

void copies_drop_unused(int dir)
{
	each_name(dir, drop_if_unused, NULL);
}
