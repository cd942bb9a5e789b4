/* Apart from lib/file.c, which keeps to POSIX for the `kiln` command. */
#include <errno.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/file.h"

int file_clone(int from, int to)
{
	if (ioctl(to, FICLONE, from) == 0)
		return 0;
	if (errno != EOPNOTSUPP && errno != EXDEV)
		return -errno;

	off_t size = lseek(from, 0, SEEK_END), at = 0;

	if (size < 0 || ftruncate(to, size) < 0)
		return -errno;
	while ((at = lseek(from, at, SEEK_DATA)) >= 0) {
		off_t end = lseek(from, at, SEEK_HOLE), to_at = at;
		ssize_t n = end < 0 ? -1 : copy_file_range(from, &at, to, &to_at, end - at, 0);

		if (n <= 0)
			return n < 0 ? -errno : -EIO;
	}
	return errno == ENXIO ? 0 : -errno;
}
