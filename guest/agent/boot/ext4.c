#include "guest/agent/boot/ext4.h"

#include <fcntl.h>
#include <stdio.h>

#include "lib/util.h"

#define BLOCK_BYTES 4096
#define BLOCK_COUNT_OFFSET 1028 /* in the superblock, of 32 bits */
#define EXT4_RESIZE _IOW('f', 16, uint64_t)
/* The inode tables are holes already. But given this option while it grows, ext4 zeroes them. */
#define LEAVE_TABLES "noinit_itable"

int ext4_mount_grown(const struct mount_point *point, struct error *err)
{
	cleanup_close int device = open(point->source, O_RDONLY | O_CLOEXEC);
	uint64_t blocks = lseek(device, 0, SEEK_END) / BLOCK_BYTES;
	struct mount_point grown = *point;
	char options[128];
	uint32_t had;

	if (device < 0 || pread(device, &had, sizeof(had), BLOCK_COUNT_OFFSET) != sizeof(had))
		return fail(err, -EIO, "read %s: %m", point->source);
	snprintf(options, sizeof(options), LEAVE_TABLES ",%s", point->options ?: "");
	grown.options = options;
	if (had >= blocks)
		return mount_all(&grown, 1, err);

	int r = mount_all(point, 1, err);

	if (r < 0)
		return r;

	cleanup_close int dir = open(point->target, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	/* EPERM: one that has met an error does not grow, but it can still be used. */
	if (dir < 0 || (ioctl(dir, EXT4_RESIZE, &blocks) < 0 && errno != EPERM) ||
	    mount(NULL, point->target, NULL, MS_REMOUNT | point->flags, options) < 0)
		return fail(err, -errno, "grow the file system on %s: %m", point->source);
	return 0;
}
