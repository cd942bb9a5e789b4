#include "guest/agent/volume/volumes.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "guest/agent/boot/ext4.h"
#include "guest/agent/boot/root.h"
#include "lib/file.h"
#include "lib/linux/fd_path.h"
#include "lib/linux/mounts.h"

#define BUS "/sys/bus/platform"
#define NAME_SIZE 64
/* A write that nobody syncs waits 2 s, up to 1 s more for the flusher, and 2 s for its commit. */
#define DIRTY_EXPIRE_CS 200
#define DIRTY_WRITEBACK_CS 100
#define WRITABLE_OPTIONS "commit=2,discard,errors=remount-ro,no_prefetch_block_bitmaps"
/* Without it the superblock decides, and a writer may have asked for a panic there. */
#define READ_ONLY_OPTIONS "errors=continue"

static struct volume_mounts mounted;
static int roots[BAYS];
static char places[BAYS][PATH_MAX];

/* The driver passed the bay over at boot, when it was empty. */
static int find_disk(uint32_t bay, char device[NAME_SIZE], struct error *err)
{
	char pattern[2 * NAME_SIZE];
	uint32_t number = FIRST_BAY_DEVICE + bay;
	int r = file_set(AT_FDCWD, BUS "/drivers/virtio-mmio/bind", "virtio-mmio.%u", number);
	glob_t found;

	/* EBUSY: an earlier try got this far. */
	if (r < 0 && r != -EBUSY)
		return fail(err, r, "its disk is not there: %s", strerror(-r));
	snprintf(pattern, sizeof(pattern), BUS "/devices/virtio-mmio.%u/virtio*/block/*", number);
	if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
		return fail(err, -ENODEV, "its disk did not start");
	snprintf(device, NAME_SIZE, "/dev%s", strrchr(found.gl_pathv[0], '/'));
	globfree(&found);
	return 0;
}

/* Each new directory has its parent's owner, so that one in a home is that account's. */
static int make_path(const char *path, struct error *err)
{
	struct stat parent = { .st_uid = 0 };
	char part[VOLUME_PATH_SIZE];

	for (const char *end = path; *end;) {
		end = strchrnul(end + 1, '/');
		snprintf(part, sizeof(part), "%.*s", (int)(end - path), path);
		if (mkdir(part, 0755) == 0 && chown(part, parent.st_uid, parent.st_gid) < 0)
			return fail(err, -errno, "make %s: %m", part);

		int why = errno;

		if (stat(part, &parent) < 0)
			return fail(err, -why, "make %s: %s", part, strerror(why));
		if (!S_ISDIR(parent.st_mode))
			return fail(err, -ENOTDIR, "%s is not a directory", part);
	}
	return 0;
}

static int mount_on(const struct mount_point *point, struct error *err)
{
	return make_path(point->target, err) ?: mount_all(point, 1, err);
}

static int mount_writable(const char *device, const char *path, struct error *err)
{
	const struct mount_point point = { device, path, "ext4", MS_NOATIME, WRITABLE_OPTIONS };
	int r = make_path(path, err) ?: ext4_mount_grown(&point, err);

	if (r < 0)
		return r;
	r = file_set(AT_FDCWD, "/proc/sys/vm/dirty_expire_centisecs", "%d", DIRTY_EXPIRE_CS) ?:
		    file_set(AT_FDCWD, "/proc/sys/vm/dirty_writeback_centisecs", "%d",
			     DIRTY_WRITEBACK_CS);
	return r < 0 ? fail(err, r, "hasten write-back: %s", strerror(-r)) : 0;
}

/* The root is an overlay, which cannot hold a layer. So place shows a part of the disk beneath it. */
static int make_place(uint32_t bay, const char *place, struct error *err)
{
	char name[NAME_SIZE], source[2 * NAME_SIZE];

	snprintf(name, sizeof(name), "layer%u", bay);
	snprintf(source, sizeof(source), "/proc/self/fd/%d/%s", root_disk(), name);
	if (mkdirat(root_disk(), name, 0755) < 0 && errno != EEXIST)
		return fail(err, -errno, "make its layer: %m");
	return mount_on(&(struct mount_point){ source, place, NULL, MS_BIND, NULL }, err);
}

/* With no redirects and no partial copies, the layer alone says all that was changed. */
static int mount_layer(const char *place, int lower, const char *path, struct error *err)
{
	cleanup_close int dir = open(place, O_PATH | O_CLOEXEC);
	char options[6 * NAME_SIZE];
	struct stat st;

	if (dir < 0 || fstat(lower, &st) < 0 || (mkdirat(dir, "work", 0700) < 0 && errno != EEXIST))
		return fail(err, -errno, "make its layer: %m");
	/* An overlay's root has the owner and the mode of the layer's. */
	if (mkdirat(dir, "upper", 0700) == 0 && (fchownat(dir, "upper", st.st_uid, st.st_gid, 0) ||
						 fchmodat(dir, "upper", st.st_mode & 07777, 0)))
		return fail(err, -errno, "make its layer: %m");
	snprintf(options, sizeof(options),
		 "lowerdir=%s/lower,upperdir=%s/upper,workdir=%s/work,"
		 "redirect_dir=off,metacopy=off,index=off",
		 place, place, place);
	return mount_on(&(struct mount_point){ "overlay", path, "overlay", MS_NOATIME, options },
			err);
}

/* Returns its root. */
static int mount_volume(uint32_t bay, const struct volume_mount *volume, struct error *err)
{
	char device[NAME_SIZE], place[NAME_SIZE], lower[2 * NAME_SIZE];
	bool layered = volume->mode == VOLUME_LAYERED && volume->path[0];
	const char *path = layered || !volume->path[0] ? lower : volume->path;
	const struct mount_point read_only = { device, path, "ext4", MS_RDONLY, READ_ONLY_OPTIONS };
	int r;

	snprintf(place, sizeof(place), LAYERS_DIR "%u", bay);
	snprintf(lower, sizeof(lower), "%s/lower", place);
	if ((r = find_disk(bay, device, err)) < 0 ||
	    (layered && (r = make_place(bay, place, err)) < 0))
		return r;
	r = volume->mode == VOLUME_WRITABLE ? mount_writable(device, path, err) :
					      mount_on(&read_only, err);
	if (r == -EINVAL || r == -EBADMSG || r == -EUCLEAN)
		return fail(err, -EUCLEAN, "its file system is damaged (%s)", err->text);
	if (r < 0)
		return r;

	cleanup_close int root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (root < 0)
		return fail(err, -errno, "open %s: %m", path);
	r = layered ? mount_layer(place, root, volume->path, err) : 0;
	return r < 0 ? r : take_fd(&root);
}

int volumes_mount(uint32_t bay, const struct volume_mount *volume, struct error *err)
{
	/* Not by its id, which does not hold on the node that has imported this guest. */
	if (bay < mounted.count && strcmp(mounted.at[bay].path, volume->path) == 0)
		return 0;
	if (bay != mounted.count || bay >= BAYS)
		return fail(err, -EPROTO, "the agent did not expect a volume in bay %u", bay);

	int root = mount_volume(bay, volume, err);

	if (root < 0)
		return fail(err, root, "the volume %s cannot be mounted: %s", volume->name,
			    err->text);
	roots[bay] = root;
	if (!realpath(volume->path, places[bay]))
		memcpy(places[bay], "/", sizeof("/"));
	mounted.at[mounted.count++] = *volume;
	return 0;
}

const char *volumes_place(uint32_t bay)
{
	return places[bay];
}

const struct volume_mounts *volumes_mounted(void)
{
	return &mounted;
}

int volumes_root(uint32_t bay, struct error *err)
{
	return bay < mounted.count ? roots[bay] : fail(err, -ENOENT, "bay %u has no volume", bay);
}

static bool is_writable(uint32_t bay)
{
	return bay < mounted.count && mounted.at[bay].mode == VOLUME_WRITABLE;
}

static int fail_to_write(uint32_t bay, struct error *err)
{
	return fail(err, -errno, "write out the volume %s: %m", mounted.at[bay].name);
}

/* Once ext4 has given up after an error, syncfs() does nothing and succeeds. fsync() tells. */
int volumes_sync(uint32_t bay, struct error *err)
{
	if (is_writable(bay) && (syncfs(roots[bay]) < 0 || fsync(roots[bay]) < 0))
		return fail_to_write(bay, err);
	return 0;
}

int volumes_sync_all(struct error *err)
{
	int r = 0;

	/* One that fails must not cost the others their writes. */
	for (uint32_t bay = 0; bay < mounted.count; bay++)
		r = volumes_sync(bay, err) ?: r;
	return r;
}

int volumes_conclude(uint32_t bay, struct error *err)
{
	int r = volumes_sync(bay, err);

	if (r < 0 || !is_writable(bay))
		return r;
	if (mount(NULL, fd_path(roots[bay]).text, NULL, MS_REMOUNT | MS_RDONLY, NULL) < 0)
		return fail_to_write(bay, err);
	return 0;
}

int volumes_freeze(struct error *err)
{
	for (uint32_t bay = 0; bay < mounted.count; bay++) {
		/* EBUSY: a program has frozen it already. */
		if (!is_writable(bay) || ioctl(roots[bay], FS_FREEZE, 0) == 0 || errno == EBUSY)
			continue;

		int r = fail_to_write(bay, err);

		volumes_sync_all(&(struct error){ "" });
		volumes_thaw();
		return r;
	}
	return 0;
}

void volumes_thaw(void)
{
	for (uint32_t bay = 0; bay < mounted.count; bay++)
		if (is_writable(bay))
			ioctl(roots[bay], FS_THAW, 0);
}
