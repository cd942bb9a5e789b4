#include "guest/agent/boot/root.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "guest/agent/boot/boot_record.h"
#include "guest/agent/boot/ext4.h"
#include "guest/agent/boot/image.h"
#include "lib/file.h"
#include "lib/linux/link.h"
#include "lib/linux/mounts.h"
#include "lib/util.h"

#define DISK "vda"
#define BLANK_RESERVE_BLOCKS 20
#define SPARE_INODES 4
/* A small guest gets 8192, fewer than one node_modules has directories. */
#define WATCHES_MAX 131072

static int disk_dir = -1;

static const struct mount_point devices = { "devtmpfs", "/dev", "devtmpfs", MS_NOSUID, NULL };

static const struct mount_point standard[] = {
	{ "devtmpfs", "/dev", "devtmpfs", MS_NOSUID, NULL },
	{ "proc", "/proc", "proc", MOUNT_INERT, NULL },
	{ "sysfs", "/sys", "sysfs", MOUNT_INERT, NULL },
	{ "cgroup2", "/sys/fs/cgroup", "cgroup2", MOUNT_INERT, NULL },
	{ "devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666" },
	{ "tmpfs", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777" },
	{ "mqueue", "/dev/mqueue", "mqueue", MOUNT_INERT, NULL },
	{ "tmpfs", "/run", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755" },
	{ "tmpfs", "/run/lock", "tmpfs", MOUNT_INERT, "mode=1777,size=5m" },
};

static const struct {
	const char *path;
	const char *target;
} links[] = {
	{ "/dev/fd", "/proc/self/fd" },
	{ "/dev/stdin", "/proc/self/fd/0" },
	{ "/dev/stdout", "/proc/self/fd/1" },
	{ "/dev/stderr", "/proc/self/fd/2" },
};

/*
 * ext4 keeps 2% of the size that it is mounted at for itself, and a sandbox's disk was blank then. A full
 * one that had to give more would leave the overlay read-only, and so could never be emptied.
 */
static void keep_first_reserve(void)
{
	const struct mount_point sysfs = { "sysfs", "/sys", "sysfs", MOUNT_INERT, NULL };

	if (mount_all(&sysfs, 1, &(struct error){ "" }) < 0)
		return;
	file_set(AT_FDCWD, "/sys/fs/ext4/" DISK "/reserved_clusters", "%d", BLANK_RESERVE_BLOCKS);
	umount(sysfs.target);
}

/* An overlay makes a few files as it is mounted, so inodes are set aside for the next boot's. */
static void hold_spare_inodes(bool hold)
{
	for (char name[] = "spare0"; name[5] < '0' + SPARE_INODES; name[5]++)
		if (hold)
			mknodat(disk_dir, name, S_IFREG, 0);
		else
			unlinkat(disk_dir, name, 0);
}

static int mount_disk(struct error *err)
{
	const struct mount_point disk = { "/dev/" DISK, "/disk", "ext4", MS_NOATIME, NULL };
	int r = ext4_mount_grown(&disk, err);

	if (r < 0)
		return r;
	disk_dir = open(disk.target, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (disk_dir < 0 || (mkdirat(disk_dir, "upper", 0755) < 0 && errno != EEXIST) ||
	    (mkdirat(disk_dir, "work", 0755) < 0 && errno != EEXIST))
		return fail(err, -errno, "prepare the disk: %m");
	r = boot_record_open(disk_dir, err);
	if (r < 0 || !boot_record_found())
		return r;
	hold_spare_inodes(false);
	keep_first_reserve();
	return 0;
}

int root_disk(void)
{
	return disk_dir;
}

static int enter_overlay(const struct image *image, struct error *err)
{
	char options[IMAGE_DIRS_SIZE + 128];
	const struct mount_point overlay = { "overlay", "/new", "overlay", MS_NOATIME, options };

	snprintf(options, sizeof(options),
		 "lowerdir=%s,upperdir=/disk/upper,workdir=/disk/work,redirect_dir=on,xino=on",
		 image->dirs);

	int r = mount_all(&overlay, 1, err);

	return r < 0 ? r : mount_become_root(overlay.target, err);
}

static int mount_standard(const struct image *image, struct error *err)
{
	const int flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
	/* The shipped roots need nothing of theirs. */
	cleanup_close int covered = image->plain ? -1 : open("/run", flags);
	int r = mount_all(standard, ARRAY_LEN(standard), err);

	if (r < 0 || covered < 0)
		return r;

	cleanup_close int run = open("/run", flags);

	image_copy_directories(covered, run);
	return 0;
}

static int furnish(struct error *err)
{
	const struct rlimit files = { FILES_HARD_MAX, FILES_HARD_MAX };

	for (size_t i = 0; i < ARRAY_LEN(links); i++)
		if (symlink(links[i].target, links[i].path) < 0)
			return fail(err, -errno, "make %s: %m", links[i].path);
	if (setrlimit(RLIMIT_NOFILE, &files) < 0)
		return fail(err, -errno, "raise the limit on open files: %m");
	if (file_set(AT_FDCWD, "/proc/sys/fs/inotify/max_user_watches", "%d", WATCHES_MAX) < 0)
		return fail(err, -errno, "raise the limit on watched files: %m");
	/* It would wake an idle guest twice a second. Memory is still compacted when that is needed. */
	if (file_set(AT_FDCWD, "/proc/sys/vm/compaction_proactiveness", "0") < 0)
		return fail(err, -errno, "turn proactive compaction off: %m");
	/* An image need not have these. One that has something else there keeps it. */
	mkdir("/etc", 0755);
	if (mkdir("/tmp", 0777) == 0)
		chmod("/tmp", 01777);
	return link_up("lo", err);
}

int root_set_up(struct error *err)
{
	struct image image;
	int r;

	if ((r = mount_all(&devices, 1, err)) < 0 || (r = image_mount(&image, err)) < 0 ||
	    (r = mount_disk(err)) < 0 || (r = enter_overlay(&image, err)) < 0 ||
	    (r = mount_standard(&image, err)) < 0)
		return r;
	boot_record_reserve();
	hold_spare_inodes(true);
	return furnish(err);
}
