#include "supervisor/core/disk_space.h"

#include <fcntl.h>
#include <linux/btrfs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>

#include "lib/file.h"
#include "lib/msg/disks_msg.h"

/* Returns btrfs's directory of counters for file data, or -1. */
static int open_counters(void)
{
	cleanup_close int state = open(STATE_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct btrfs_ioctl_fs_info_args info = { .flags = 0 };
	char uuid[40], path[96], *at = uuid;

	if (state < 0 || ioctl(state, (int)BTRFS_IOC_FS_INFO, &info) < 0)
		return -1;
	for (int i = 0; i < BTRFS_FSID_SIZE; i++)
		at += snprintf(at, 4, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "",
			       info.fsid[i]);
	snprintf(path, sizeof(path), "/sys/fs/btrfs/%s/allocation/data", uuid);
	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static uint64_t counter(int dir, const char *name)
{
	char text[24];

	return file_read_line(dir, name, text, sizeof(text)) < 0 ? 0 : strtoull(text, NULL, 10);
}

void disk_space_measure(struct state_status *state)
{
	static int counters = -1;
	struct statvfs fs;

	if (counters < 0)
		counters = open_counters();

	/* Data passes through these two, in this order. statvfs() sees it up to 30 s later. */
	uint64_t coming_bytes = counter(counters, "bytes_may_use");

	coming_bytes += counter(counters, "bytes_reserved");
	if (statvfs(STATE_DIR, &fs) < 0)
		return;
	state->bytes = (uint64_t)fs.f_blocks * fs.f_frsize;
	state->free_bytes = (uint64_t)fs.f_bavail * fs.f_frsize;
	state->free_bytes -= MIN(coming_bytes, state->free_bytes);
}
