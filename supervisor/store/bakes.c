#include "supervisor/store/bakes.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/mman.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/file.h"
#include "supervisor/store/digest.h"

#define UNFINISHED "new"
#define LINK_PREFIX "../" STORE_BAKES "/"
#define LINK_SIZE (sizeof(LINK_PREFIX) + DIGEST_SIZE)
#define DIRECTORY (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

int bakes_open(struct bakes *b, int state, struct error *err)
{
	b->bakes_dir = openat(state, STORE_BAKES, DIRECTORY);
	b->keys_dir = openat(state, STORE_KEYS, DIRECTORY);
	return b->bakes_dir < 0 || b->keys_dir < 0 ? fail(err, -errno, "open the bakes: %m") : 0;
}

void bakes_done(struct bakes *b)
{
	close_fd(&b->bakes_dir);
	close_fd(&b->keys_dir);
}

/* Through a mapping, which spares a copy of every byte. A page that cannot be read is an error. */
static bool cache_whole(int fd)
{
	off_t size = lseek(fd, 0, SEEK_END);
	void *all = size <= 0 ? MAP_FAILED : mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);

	if (all == MAP_FAILED)
		return size == 0;
	madvise(all, size, MADV_SEQUENTIAL);

	bool whole = madvise(all, size, MADV_POPULATE_READ) == 0;

	munmap(all, size);
	return whole;
}

bool bakes_find(const struct bakes *b, const char *key)
{
	cleanup_close int bake = openat(b->keys_dir, key, DIRECTORY);
	cleanup_close int memory =
		bake < 0 ? -1 : openat(bake, bake_file_names[BAKE_MEMORY], O_RDONLY | O_CLOEXEC);

	return memory >= 0 && cache_whole(memory);
}

static int remove_bake(const struct bakes *b, const char *name)
{
	cleanup_close int bake = openat(b->bakes_dir, name, DIRECTORY | O_NOFOLLOW);

	for (int file = 0; bake >= 0 && file < BAKE_FILES; file++)
		unlinkat(bake, bake_file_names[file], 0);
	return unlinkat(b->bakes_dir, name, AT_REMOVEDIR) < 0 && errno != ENOENT ? -errno : 0;
}

/* What is hashed is the copy, to which no vmm ever had a descriptor. */
static int copy_and_name(int dir, const int files[BAKE_FILES], char name[DIGEST_SIZE])
{
	int copies[BAKE_FILES] = { -1, -1, -1 };
	int r = 0;

	for (int i = 0; r == 0 && i < BAKE_FILES; i++) {
		copies[i] = openat(dir, bake_file_names[i], O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
				   0400);
		r = copies[i] < 0 ? -errno : file_clone(files[i], copies[i]);
		if (r == 0 && fsync(copies[i]) < 0)
			r = -errno;
	}
	if (r == 0)
		r = digest_files(copies, name);
	for (int i = 0; i < BAKE_FILES; i++)
		close_fd(&copies[i]);
	return r == 0 && fsync(dir) < 0 ? -errno : r;
}

/* One of that name is there already only if it was thought to be damaged, so it is replaced. */
static int rename_bake(const struct bakes *b, const char *name)
{
	int flags = faccessat(b->bakes_dir, name, F_OK, 0) == 0 ? RENAME_EXCHANGE : 0;

	return syscall(SYS_renameat2, b->bakes_dir, UNFINISHED, b->bakes_dir, name, flags) < 0 ?
		       -errno :
		       0;
}

static int add_bake(const struct bakes *b, const int files[BAKE_FILES], char name[DIGEST_SIZE])
{
	int r = remove_bake(b, UNFINISHED);

	if (r < 0 || mkdirat(b->bakes_dir, UNFINISHED, 0700) < 0)
		return r < 0 ? r : -errno;

	cleanup_close int dir = openat(b->bakes_dir, UNFINISHED, DIRECTORY);

	r = dir < 0 ? -errno : copy_and_name(dir, files, name);
	if (r == 0)
		r = rename_bake(b, name);
	/* What failed, or what was replaced. */
	remove_bake(b, UNFINISHED);
	return r == 0 && fsync(b->bakes_dir) < 0 ? -errno : r;
}

int bakes_seal(const struct bakes *b, const char *key, const int files[BAKE_FILES],
	       struct error *err)
{
	char name[DIGEST_SIZE], target[LINK_SIZE];
	int r = add_bake(b, files, name);

	if (r < 0)
		return fail(err, r, "store the bake: %s", strerror(-r));
	snprintf(target, sizeof(target), LINK_PREFIX "%s", name);
	unlinkat(b->keys_dir, UNFINISHED, 0);
	if (symlinkat(target, b->keys_dir, UNFINISHED) < 0 ||
	    renameat(b->keys_dir, UNFINISHED, b->keys_dir, key) < 0 || fsync(b->keys_dir) < 0)
		return fail(err, -errno, "store the bake's key: %m");
	return 0;
}

static bool key_links_to(const struct bakes *b, const char *key, const char *bake)
{
	char target[LINK_SIZE] = "";

	return readlinkat(b->keys_dir, key, target, sizeof(target) - 1) > 0 &&
	       strcmp(target + strlen(LINK_PREFIX), bake) == 0;
}

static int sweep_directory(const struct bakes *b, int dir, char *const *keys, int key_count)
{
	DIR *listing = fdopendir(openat(dir, ".", DIRECTORY));
	const struct dirent *entry;
	int r = 0;

	if (!listing)
		return -errno;
	while ((entry = readdir(listing))) {
		const char *name = entry->d_name;
		bool keep = name[0] == '.';

		for (int i = 0; !keep && i < key_count; i++)
			keep = dir == b->keys_dir ? strcmp(keys[i], name) == 0 :
						    key_links_to(b, keys[i], name);
		if (keep)
			continue;
		if (dir == b->keys_dir ? unlinkat(dir, name, 0) < 0 : remove_bake(b, name) < 0)
			r = -errno;
	}
	closedir(listing);
	return r;
}

int bakes_sweep(const struct bakes *b, char *const *keys, int key_count, struct error *err)
{
	int r = sweep_directory(b, b->keys_dir, keys, key_count);

	if (r == 0)
		r = sweep_directory(b, b->bakes_dir, keys, key_count);
	return r < 0 ? fail(err, r, "remove a bake: %s", strerror(-r)) : 0;
}
