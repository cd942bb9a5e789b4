#include "lib/audit/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/audit/scan.h"

const char *audit_file_name(int age, char name[AUDIT_NAME_SIZE])
{
	snprintf(name, AUDIT_NAME_SIZE, age > 0 ? "log.%d" : "log", age);
	return name;
}

static int open_file(int dir, int age, struct audit_file *out)
{
	char name[AUDIT_NAME_SIZE];
	cleanup_close int fd = openat(dir, audit_file_name(age, name), O_RDONLY | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return -errno;
	*out = (struct audit_file){ take_fd(&fd), age, st.st_ino, st.st_size };
	return 0;
}

/* Returns 1 if no file older than this is of use, 0 if one may be, or a negative errno. */
typedef int suffices_fn(const struct audit_file *file, uint64_t key);

/*
 * From the newest to the oldest, which is the way that a rotation moves them: one that is under way
 * can show a file twice, but hide none. One that suffices is itself the result only if it is wanted.
 */
static int find(int dir, suffices_fn *suffices, uint64_t key, bool wanted, struct audit_file *out)
{
	struct audit_file best = { .fd = -1 };
	int r = 0;

	for (int age = 0; r == 0 && age <= AUDIT_OLD_FILES; age++) {
		struct audit_file file = { .fd = -1 };

		r = open_file(dir, age, &file);
		if (r == -ENOENT) {
			r = 0;
			continue;
		}
		r = r ?: suffices(&file, key);
		if (r == 0 || (r > 0 && wanted)) {
			close_fd(&best.fd);
			best = file;
		} else {
			close_fd(&file.fd);
		}
	}
	if (r < 0 || best.fd < 0) {
		close_fd(&best.fd);
		return r < 0 ? r : -ENOENT;
	}
	*out = best;
	return 0;
}

static int starts_by(const struct audit_file *file, uint64_t seq)
{
	struct audit_scan scan = { .fd = -1 };
	uint64_t first = 0;

	audit_scan_start(&scan, file->fd, file->bytes);

	int r = audit_scan_first(&scan, &first);

	audit_scan_done(&scan);
	return r > 0 ? first <= seq : r;
}

static int has_inode(const struct audit_file *file, uint64_t inode)
{
	return file->inode == inode;
}

int audit_file_with(int dir, uint64_t seq, struct audit_file *out)
{
	return find(dir, starts_by, seq, true, out);
}

int audit_file_after(int dir, uint64_t inode, struct audit_file *out)
{
	return find(dir, has_inode, inode, false, out);
}
