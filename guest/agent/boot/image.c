#include "guest/agent/boot/image.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <linux/blkpg.h>

#include "guest/agent/file/file_path.h"
#include "lib/clock.h"
#include "lib/linux/mounts.h"

#define PMEM "/dev/pmem0"
#define BLOCK "/dev/vdb"
#define PMEM_WAIT_MS 30000
#define PMEM_POLL_US 1000
#define COPY_DEPTH_MAX 4
#define COPY_COUNT_MAX 1024

/* The kernel adds pmem in the background: first the node is missing, then its disk. */
static int open_when_there(const char *path, struct error *err)
{
	uint64_t deadline_ms = monotonic_ms() + PMEM_WAIT_MS;
	int fd;

	while ((fd = open(path, O_RDONLY | O_CLOEXEC)) < 0 && (errno == ENOENT || errno == ENXIO) &&
	       monotonic_ms() < deadline_ms)
		usleep(PMEM_POLL_US);
	return fd < 0 ? fail(err, -errno, "open %s: %m", path) : fd;
}

static int add_partition(int disk, int number, const struct root_layer *layer, struct error *err)
{
	struct blkpg_partition partition = {
		.start = (long long)layer->offset,
		.length = (long long)layer->bytes,
		.pno = number,
	};
	struct blkpg_ioctl_arg request = { BLKPG_ADD_PARTITION, 0, sizeof(partition), &partition };

	return ioctl(disk, BLKPG, &request) < 0 ?
		       fail(err, -errno, "find a layer of the root: %m") :
		       0;
}

int image_mount(struct image *image, struct error *err)
{
	bool pmem = access(BLOCK, F_OK) < 0;
	cleanup_close int disk = open_when_there(pmem ? PMEM : BLOCK, err);
	struct root_layers layers;
	size_t len = 0;

	if (disk < 0)
		return disk;
	/* Read-ahead would copy what only DAX should map. */
	posix_fadvise(disk, 0, 0, POSIX_FADV_RANDOM);

	int r = root_layers_read(disk, lseek(disk, 0, SEEK_END), &layers, err);

	for (uint32_t i = 0; r == 0 && i < layers.count; i++) {
		char source[32], target[32];
		const struct mount_point point = { source, target, "erofs", MS_RDONLY,
						   pmem ? "dax=always" : NULL };

		snprintf(target, sizeof(target), "/image%u", i);
		if (layers.count == 1) {
			snprintf(source, sizeof(source), pmem ? PMEM : BLOCK);
		} else {
			snprintf(source, sizeof(source), pmem ? PMEM "p%u" : BLOCK "%u", i + 1);
			r = add_partition(disk, (int)i + 1, &layers.at[i], err);
		}
		r = r ?: mount_all(&point, 1, err);
		len += snprintf(image->dirs + len, sizeof(image->dirs) - len, "%s%s", i ? ":" : "",
				target);
	}
	image->plain = r == 0 && layers.plain;
	return r;
}

/* NOLINTNEXTLINE(misc-no-recursion): COPY_DEPTH_MAX bounds it. */
static void copy_below(int from, const char *name, int to, int depth, int *left)
{
	cleanup_dir DIR *dir = dir_open(from, name, false);
	const struct dirent *entry;
	struct stat st;

	if (!dir)
		return;
	if (depth > 0 && fstat(dirfd(dir), &st) == 0 && mkdirat(to, name, 0700) == 0 &&
	    fchownat(to, name, st.st_uid, st.st_gid, 0) == 0)
		fchmodat(to, name, st.st_mode & 07777, 0);

	cleanup_close int made = openat(to, name, O_PATH | O_DIRECTORY | O_CLOEXEC);

	while (depth < COPY_DEPTH_MAX && *left > 0 && (entry = dir_next(dir))) {
		--*left;
		copy_below(dirfd(dir), entry->d_name, made, depth + 1, left);
	}
}

void image_copy_directories(int from, int to)
{
	copy_below(from, ".", to, 0, &(int){ COPY_COUNT_MAX });
}
