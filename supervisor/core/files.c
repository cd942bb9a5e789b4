#include "supervisor/core/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/linux/mounts.h"
#include "lib/msg/store.h"
#include "lib/tls/tls.h"
#include "supervisor/core/pool/copies.h"

/* Holds the bakes in progress, isolated tenants' copies, and sandboxes' disks, which have no names. */
#define SCRATCH_DIR STATE_DIR "/scratch"

static const struct {
	const char *path;
	uid_t owner;
} directories[] = {
	{ SCRATCH_DIR, 0 },
	{ AUDIT_DIR, USER_BROKER },
	{ OUTPUT_DIR, USER_BROKER },
	{ STATE_SECRETS_DIR, USER_BROKER },
	{ STATE_DIR "/" STORE_BAKES, USER_STORE },
	{ STATE_DIR "/" STORE_KEYS, USER_STORE },
	{ STATE_DIR "/" STORE_CACHE, USER_STORE },
	{ STATE_DIR "/" DEPOT_DIR, USER_STORE },
	{ STATE_DIR "/" DEPOT_ITEMS, USER_STORE },
};

static const char *scratch_path(uint64_t bake, enum bake_file file)
{
	static char path[64];

	snprintf(path, sizeof(path), "%s/%llu.%s", SCRATCH_DIR, (unsigned long long)bake,
		 bake_file_names[file]);
	return path;
}

void files_clear_scratch(bool (*is_over)(uint64_t bake))
{
	DIR *listing = opendir(SCRATCH_DIR);

	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (entry->d_name[0] != '.' &&
		    (!is_over || is_over(strtoull(entry->d_name, NULL, 10))))
			unlinkat(dirfd(listing), entry->d_name, 0);
	closedir(listing);
}

void files_drop_copies(void)
{
	cleanup_close int scratch = open(SCRATCH_DIR, O_PATH | O_CLOEXEC);

	copies_drop_unused(scratch);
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
	files_clear_scratch(NULL);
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

static int open_scratch(int *fd, uint64_t bake, enum bake_file file, struct error *err)
{
	unlink(scratch_path(bake, file));
	return open_into(fd, AT_FDCWD, scratch_path(bake, file), O_RDWR | O_CREAT | O_EXCL, err);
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

static int open_to_restore(int fds[JAIL_FDS], const struct template_files *files, struct error *err)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s/%s", STATE_DIR,
		 files->cached ? STORE_CACHE : STORE_KEYS, files->key);

	/* Through the directory, so that all three are of one bake even if the key moves on. */
	cleanup_close int bake = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	cleanup_close int disk = -1;
	int *const into[BAKE_FILES] = { &fds[VMM_FD_STATE], &fds[VMM_FD_MEMORY], &disk };
	int r = bake < 0 ? fail(err, -errno, "open the bake: %m") : 0;

	for (int file = 0; r == 0 && file < BAKE_FILES; file++)
		r = open_into(into[file], bake, bake_file_names[file], O_RDONLY, err);
	if (r == 0 && ioctl(fds[VMM_FD_DISK], FICLONE, disk) < 0)
		return fail(err, -errno, "clone the bake's disk: %m");
	/* The lock lasts as long as the vmm's mapping, and tells kiln-store that the bake is in use. */
	if (r == 0 && files->cached)
		flock(fds[VMM_FD_MEMORY], LOCK_SH | LOCK_NB);
	return r;
}

/* The depot wrote it, so no symbolic link will do. Returns the directory. */
static int open_item(const char *path, const char *noun, struct error *err)
{
	struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
				.resolve = RESOLVE_NO_SYMLINKS };
	int dir = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));

	return dir < 0 ? fail(err, -errno, "open the %s: %m", noun) : dir;
}

static int open_stored(int *fd, int item, const char *noun, enum save_file file, struct error *err)
{
	const char *name = save_file_names[file];
	struct stat st;

	/* A FIFO would otherwise hold us here. */
	*fd = openat(item, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (*fd < 0 && errno == ENOENT && file == SAVE_BASE)
		return 0;
	if (*fd < 0 || fstat(*fd, &st) < 0)
		return fail(err, -errno, "open the %s's file %s: %m", noun, name);
	return S_ISREG(st.st_mode) ?
		       0 :
		       fail(err, -EINVAL, "the %s's %s is not a regular file", noun, name);
}

static int open_root(int *fd, const char *source, const char *item, struct error *err)
{
	char path[PATH_MAX];

	if (!item[0]) {
		snprintf(path, sizeof(path), "%s/%s/root.erofs", TEMPLATES_DIR, source);
		return open_into(fd, AT_FDCWD, path, O_RDONLY, err);
	}
	snprintf(path, sizeof(path), "%s/%s/%s", STATE_DIR, DEPOT_ITEMS, item);

	int r = open_item(path, "template", err);
	cleanup_close int dir = MAX(r, -1);

	return r < 0 ? r : open_stored(fd, dir, "template", SAVE_ROOT, err);
}

/* base is where the bake's memory is, if the vmm has one. */
static int isolate(int fds[JAIL_FDS], uint64_t party, int *base, struct error *err)
{
	cleanup_close int scratch = -1;

	if (!party)
		return 0;

	int r = open_into(&scratch, AT_FDCWD, SCRATCH_DIR, O_PATH, err);

	r = r ?: copies_swap(scratch, party, &fds[VMM_FD_ROOT], &fds[VMM_FD_ROOT_ORIGINAL], err);
	return r ?: copies_swap(scratch, party, base, &fds[VMM_FD_BASE_ORIGINAL], err);
}

int files_open_for_vmm(int fds[JAIL_FDS], enum vmm_mode mode, const struct template_plan *plan,
		       const struct template_files *files, struct error *err)
{
	int r = open_root(&fds[VMM_FD_ROOT], plan->source, files->item, err);

	if (r < 0)
		return r;
	if (mode != VMM_BAKE)
		r = open_own(fds, err);
	else if ((r = open_proc(fds, err)) == 0 &&
		 (r = open_scratch(&fds[VMM_FD_STATE], files->bake, BAKE_STATE, err)) == 0 &&
		 (r = open_scratch(&fds[VMM_FD_MEMORY], files->bake, BAKE_MEMORY, err)) == 0)
		r = open_scratch(&fds[VMM_FD_DISK], files->bake, BAKE_DISK, err);
	if (r < 0)
		return r;
	r = mode == VMM_RESTORE ? open_to_restore(fds, files, err) :
				  open_to_boot(fds, plan->spec.disk_bytes, err);
	return r     ?:
		       isolate(fds, files->isolated_party,
			       &fds[mode == VMM_RESTORE ? VMM_FD_MEMORY : VMM_FD_BASE], err);
}

static int open_saved(int *fd, int save, enum save_file file, struct error *err)
{
	return open_stored(fd, save, "save", file, err);
}

int files_open_save(int fds[JAIL_FDS], int *disk, const char *path, bool with_memory,
		    struct error *err)
{
	int r = open_item(path, "save", err);
	cleanup_close int save = MAX(r, -1);

	r = r < 0 ? r : open_saved(disk, save, SAVE_DISK, err);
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
	r = r ?: isolate(fds, revival->isolated_party, &fds[VMM_FD_BASE], err);
	return r == 0 && revival->from_disk ? open_kernel(fds, err) : r;
}

int files_open_for_seal(struct jail *jail, struct error *err)
{
	const struct template_files *files = jail->argument;
	int r = 0;

	for (int file = 0; r == 0 && file < BAKE_FILES; file++) {
		const char *path = scratch_path(files->bake, file);

		r = open_into(&jail->fds[STORE_FD_FIRST + file], AT_FDCWD, path, O_RDONLY, err);
		unlink(path);
	}
	return r;
}
