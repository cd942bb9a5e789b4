#include "supervisor/core/files.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/mounts.h"
#include "lib/store.h"
#include "lib/tls.h"

/* Holds the one bake in progress, and sandboxes' disks, which have no names. */
#define SCRATCH_DIR STATE_DIR "/scratch"

static const struct {
	const char *path;
	uid_t owner;
} directories[] = {
	{ SCRATCH_DIR, 0 },
	{ AUDIT_DIR, USER_BROKER },
	{ STATE_SECRETS_DIR, USER_BROKER },
	{ STATE_DIR "/" STORE_BAKES, USER_STORE },
	{ STATE_DIR "/" STORE_KEYS, USER_STORE },
	{ STATE_DIR "/" DEPOT_DIR, USER_STORE },
	{ STATE_DIR "/" DEPOT_ITEMS, USER_STORE },
};

static const char *scratch_path(enum bake_file file)
{
	static char path[64];

	snprintf(path, sizeof(path), "%s/%s", SCRATCH_DIR, bake_file_names[file]);
	return path;
}

int files_init_passing(struct error *err)
{
	/* The log's own bound is more than a small machine can spare. */
	const struct mount_point audit = { "audit", PASSING_AUDIT_DIR, "tmpfs", MOUNT_INERT,
					   "mode=700,size=16m" };
	int r = mount_all(&audit, 1, err);

	if (r == 0 && chown(audit.target, USER_BROKER, USER_BROKER) < 0)
		return fail(err, -errno, "make %s: %m", audit.target);
	return r;
}

int files_init(struct error *err)
{
	for (size_t i = 0; i < ARRAY_LEN(directories); i++) {
		const char *path = directories[i].path;
		uid_t owner = directories[i].owner;
		struct stat st;

		/* Setting the owner is a write, which a full disk may refuse. */
		if ((mkdir(path, 0700) < 0 && errno != EEXIST) || lstat(path, &st) < 0 ||
		    (st.st_uid != owner && lchown(path, owner, owner) < 0))
			return fail(err, -errno, "make %s: %m. Check the state disk.", path);
	}
	for (int file = 0; file < BAKE_FILES; file++)
		unlink(scratch_path(file));
	return 0;
}

static int open_into(int *fd, int dir, const char *path, int flags, struct error *err)
{
	*fd = openat(dir, path, flags | O_NOFOLLOW | O_CLOEXEC, 0600);
	return *fd < 0 ? fail(err, -errno, "open %s: %m", path) : 0;
}

int files_open_roots(int *fd, struct error *err)
{
	return open_into(fd, AT_FDCWD, TLS_ROOTS_PATH, O_RDONLY, err);
}

static int open_scratch(int *fd, enum bake_file file, struct error *err)
{
	unlink(scratch_path(file));
	return open_into(fd, AT_FDCWD, scratch_path(file), O_RDWR | O_CREAT | O_EXCL, err);
}

static int open_kernel(int fds[JAIL_FDS], struct error *err)
{
	return open_into(&fds[VMM_FD_KERNEL], AT_FDCWD, GUEST_DIR "/guest-kernel", O_RDONLY, err) ?:
		       open_into(&fds[VMM_FD_INITRAMFS], AT_FDCWD, GUEST_DIR "/guest-initramfs",
				 O_RDONLY, err);
}

static int open_proc(int fds[JAIL_FDS], struct error *err)
{
	return open_into(&fds[VMM_FD_PROC], AT_FDCWD, "/proc/self/.", O_PATH | O_DIRECTORY, err);
}

/* What every vmm that serves a tenant gets. Its disk is empty, and has no name. */
static int open_own(int fds[JAIL_FDS], struct error *err)
{
	return open_proc(fds, err) ?:
				     open_into(&fds[VMM_FD_DISK], AT_FDCWD, SCRATCH_DIR,
					       O_RDWR | O_TMPFILE | O_EXCL, err);
}

static int open_to_boot(int fds[JAIL_FDS], uint64_t disk_bytes, struct error *err)
{
	cleanup_close int blank = -1;
	ssize_t copied;
	int r;

	if ((r = open_kernel(fds, err)) < 0 ||
	    (r = open_into(&blank, AT_FDCWD, GUEST_DIR "/blank.ext4", O_RDONLY, err)) < 0)
		return r;
	while ((copied = sendfile(fds[VMM_FD_DISK], blank, NULL, SANDBOX_DISK_MIN)) > 0)
		;
	if (copied < 0 || ftruncate(fds[VMM_FD_DISK], (off_t)disk_bytes) < 0)
		return fail(err, -errno, "make a sandbox's disk: %m");
	return 0;
}

static int open_to_restore(int fds[JAIL_FDS], const char *key, struct error *err)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s/%s", STATE_DIR, STORE_KEYS, key);

	/* Through the directory, so that all three are of one bake even if the key moves on. */
	cleanup_close int bake = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	cleanup_close int disk = -1;
	int *const into[BAKE_FILES] = { &fds[VMM_FD_STATE], &fds[VMM_FD_MEMORY], &disk };
	int r = bake < 0 ? fail(err, -errno, "open the bake: %m") : 0;

	for (int file = 0; r == 0 && file < BAKE_FILES; file++)
		r = open_into(into[file], bake, bake_file_names[file], O_RDONLY, err);
	if (r == 0 && ioctl(fds[VMM_FD_DISK], FICLONE, disk) < 0)
		return fail(err, -errno, "clone the bake's disk: %m");
	return r;
}

int files_open_for_vmm(int fds[JAIL_FDS], enum vmm_mode mode, const struct template_plan *plan,
		       const char *key, struct error *err)
{
	char root[PATH_MAX];
	int r;

	snprintf(root, sizeof(root), "%s/%s/root.erofs", TEMPLATES_DIR, plan->source);
	if ((r = open_into(&fds[VMM_FD_ROOT], AT_FDCWD, root, O_RDONLY, err)) < 0)
		return r;
	if (mode != VMM_BAKE)
		r = open_own(fds, err);
	else if ((r = open_proc(fds, err)) == 0 &&
		 (r = open_scratch(&fds[VMM_FD_STATE], BAKE_STATE, err)) == 0 &&
		 (r = open_scratch(&fds[VMM_FD_MEMORY], BAKE_MEMORY, err)) == 0)
		r = open_scratch(&fds[VMM_FD_DISK], BAKE_DISK, err);
	if (r < 0)
		return r;
	return mode == VMM_RESTORE ? open_to_restore(fds, key, err) :
				     open_to_boot(fds, plan->spec.disk_bytes, err);
}

static int open_saved(int *fd, int save, enum save_file file, struct error *err)
{
	const char *name = save_file_names[file];
	struct stat st;

	/* A FIFO would otherwise hold us here. */
	*fd = openat(save, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (*fd < 0 && errno == ENOENT && file == SAVE_BASE)
		return 0;
	if (*fd < 0 || fstat(*fd, &st) < 0)
		return fail(err, -errno, "open the save's file %s: %m", name);
	return S_ISREG(st.st_mode) ?
		       0 :
		       fail(err, -EINVAL, "the save's %s is not a regular file", name);
}

int files_open_save(int fds[JAIL_FDS], int *disk, const char *path, bool with_memory,
		    struct error *err)
{
	struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
				.resolve = RESOLVE_NO_SYMLINKS };
	cleanup_close int save = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
	int r = save < 0 ? fail(err, -errno, "open the save: %m") : 0;

	r = r ?: open_saved(disk, save, SAVE_DISK, err);
	r = r ?: open_saved(&fds[VMM_FD_ROOT], save, SAVE_ROOT, err);
	if (!with_memory)
		return r;
	r = r ?: open_saved(&fds[VMM_FD_STATE], save, SAVE_STATE, err);
	r = r ?: open_saved(&fds[VMM_FD_MEMORY], save, SAVE_MEMORY, err);
	return r ?: open_saved(&fds[VMM_FD_BASE], save, SAVE_BASE, err);
}

int files_open_for_revival(int fds[JAIL_FDS], const struct revival *revival, struct error *err)
{
	cleanup_close int disk = -1;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s/%s", STATE_DIR, DEPOT_ITEMS, revival->save);

	int r = files_open_save(fds, &disk, path, !revival->from_disk, err) ?: open_own(fds, err);

	if (r == 0 && ioctl(fds[VMM_FD_DISK], FICLONE, disk) < 0)
		return fail(err, -errno, "clone the save's disk: %m");
	return r == 0 && revival->from_disk ? open_kernel(fds, err) : r;
}

int files_open_for_seal(struct jail *jail, struct error *err)
{
	int r = 0;

	for (int file = 0; r == 0 && file < BAKE_FILES; file++) {
		r = open_into(&jail->fds[STORE_FD_FIRST + file], AT_FDCWD, scratch_path(file),
			      O_RDONLY, err);
		unlink(scratch_path(file));
	}
	return r;
}
