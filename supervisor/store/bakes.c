#include "supervisor/store/bakes.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/mman.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/file.h"
#include "supervisor/store/digest.h"

#define UNFINISHED "new"
#define LINK_PREFIX "../" STORE_BAKES "/"
#define LINK_SIZE (sizeof(LINK_PREFIX) + DIGEST_SIZE)

int bakes_open(struct bakes *b, int state, struct error *err)
{
	b->bakes_dir = openat(state, STORE_BAKES, DIRECTORY);
	b->keys_dir = openat(state, STORE_KEYS, DIRECTORY);
	b->cache_dir = openat(state, STORE_CACHE, DIRECTORY);
	if (b->bakes_dir < 0 || b->keys_dir < 0 || b->cache_dir < 0)
		return fail(err, -errno, "open the bakes: %m");
	return 0;
}

void bakes_done(struct bakes *b)
{
	close_fd(&b->bakes_dir);
	close_fd(&b->keys_dir);
	close_fd(&b->cache_dir);
}

void bakes_lock(const struct bakes *b)
{
	flock(b->bakes_dir, LOCK_EX);
}

void bakes_unlock(const struct bakes *b)
{
	flock(b->bakes_dir, LOCK_UN);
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

bool bakes_find_in(int keys, const char *key)
{
	cleanup_close int bake = openat(keys, key, DIRECTORY);
	cleanup_close int memory =
		bake < 0 ? -1 : openat(bake, bake_file_names[BAKE_MEMORY], O_RDONLY | O_CLOEXEC);

	return memory >= 0 && cache_whole(memory);
}

bool bakes_find(const struct bakes *b, const char *key)
{
	return bakes_find_in(b->keys_dir, key);
}

static bool links_to(int keys, const char *key, char target[LINK_SIZE])
{
	memset(target, 0, LINK_SIZE);
	return readlinkat(keys, key, target, LINK_SIZE - 1) > 0;
}

static int hash_bake(int keys, const char *path, char name[DIGEST_SIZE])
{
	cleanup_close int bake = openat(keys, path, DIRECTORY);
	int files[BAKE_FILES] = { -1, -1, -1 };
	int r = bake < 0 ? -errno : 0;

	for (int i = 0; r == 0 && i < BAKE_FILES; i++)
		if ((files[i] = openat(bake, bake_file_names[i], O_RDONLY | O_CLOEXEC)) < 0)
			r = -errno;
	r = r ?: digest_files(files, name);
	for (int i = 0; i < BAKE_FILES; i++)
		close_fd(&files[i]);
	return r;
}

int bakes_check(const struct bakes *b, int keys, const char *key, struct error *err)
{
	char target[LINK_SIZE], now[LINK_SIZE], name[DIGEST_SIZE];

	if (!links_to(keys, key, target))
		return 0;

	int r = hash_bake(keys, target, name);

	if (r == -ENOMEM || r == -EMFILE || r == -ENFILE)
		return fail(err, r, "read the bake: %s", strerror(-r));
	if (r == 0 && strcmp(name, target + strlen(LINK_PREFIX)) == 0)
		return 1;
	bakes_lock(b);
	/* It may have been baked again meanwhile. */
	r = links_to(keys, key, now) && strcmp(now, target) != 0;
	if (r == 0 && unlinkat(keys, key, 0) < 0 && errno != ENOENT)
		r = fail(err, -errno, "drop a damaged bake: %m");
	bakes_unlock(b);
	return r;
}

static int remove_bake(const struct bakes *b, const char *name)
{
	cleanup_close int bake = openat(b->bakes_dir, name, DIRECTORY | O_NOFOLLOW);

	for (int file = 0; bake >= 0 && file < BAKE_FILES; file++)
		unlinkat(bake, bake_file_names[file], 0);
	return unlinkat(b->bakes_dir, name, AT_REMOVEDIR) < 0 && errno != ENOENT ? -errno : 0;
}

/* What is hashed is the copy, to which no vmm ever had a descriptor. */
static int copy_and_name(int dir, const int files[BAKE_FILES], mode_t mode, char name[DIGEST_SIZE])
{
	int copies[BAKE_FILES] = { -1, -1, -1 };
	int r = 0;

	for (int i = 0; r == 0 && i < BAKE_FILES; i++) {
		copies[i] = openat(dir, bake_file_names[i], O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
				   mode);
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
static int rename_bake(const struct bakes *b, const char *unfinished, const char *name)
{
	int flags = faccessat(b->bakes_dir, name, F_OK, 0) == 0 ? RENAME_EXCHANGE : 0;

	return syscall(SYS_renameat2, b->bakes_dir, unfinished, b->bakes_dir, name, flags) < 0 ?
		       -errno :
		       0;
}

/* Returns the directory, with a lock of its own that tells bakes_collect() to leave it. */
static int begin_bake(const struct bakes *b, const char *unfinished)
{
	int r = remove_bake(b, unfinished);

	if (r < 0 || mkdirat(b->bakes_dir, unfinished, 0700) < 0)
		return r < 0 ? r : -errno;

	cleanup_close int dir = openat(b->bakes_dir, unfinished, DIRECTORY);

	return dir < 0 || flock(dir, LOCK_EX) < 0 ? -errno : take_fd(&dir);
}

/* The slow part is done without the store's lock. */
static int add_bake(const struct bakes *b, const char *unfinished, const int files[BAKE_FILES],
		    mode_t mode, char name[DIGEST_SIZE])
{
	bakes_lock(b);

	int r = begin_bake(b, unfinished);

	if (r < 0)
		return r;

	cleanup_close int dir = r;

	bakes_unlock(b);
	r = copy_and_name(dir, files, mode, name);
	bakes_lock(b);
	if (r == 0)
		r = rename_bake(b, unfinished, name);
	/* What failed, or what was replaced. */
	remove_bake(b, unfinished);
	return r == 0 && fsync(b->bakes_dir) < 0 ? -errno : r;
}

int bakes_seal_in(const struct bakes *b, int keys, const char *key, const char *unfinished,
		  const int files[BAKE_FILES], struct error *err)
{
	char name[DIGEST_SIZE], target[LINK_SIZE];
	int r = add_bake(b, unfinished, files, keys == b->cache_dir ? BUILT_MODE : NODE_MODE, name);

	if (r < 0)
		return fail(err, r, "store the bake: %s", strerror(-r));
	snprintf(target, sizeof(target), LINK_PREFIX "%s", name);
	unlinkat(keys, UNFINISHED, 0);
	if (symlinkat(target, keys, UNFINISHED) < 0 || renameat(keys, UNFINISHED, keys, key) < 0 ||
	    fsync(keys) < 0)
		return fail(err, -errno, "store the bake's key: %m");
	return 0;
}

int bakes_seal(const struct bakes *b, const char *key, const int files[BAKE_FILES],
	       struct error *err)
{
	int r = bakes_seal_in(b, b->keys_dir, key, UNFINISHED, files, err);

	bakes_unlock(b);
	return r;
}

struct collection {
	const struct bakes *b;
	int failure;	   /* one that cannot be removed does not keep the others */
	struct buf linked; /* names of DIGEST_SIZE bytes; sorted once all are there */
};

static int note_link(int dir, const char *key, void *collection)
{
	char target[LINK_SIZE] = "";

	if (strchr(key, '.') || readlinkat(dir, key, target, sizeof(target) - 1) < 0)
		return 0;
	return buf_put(&((struct collection *)collection)->linked, target + strlen(LINK_PREFIX),
		       DIGEST_SIZE);
}

static int by_name(const void *a, const void *b)
{
	return strcmp(a, b);
}

static int collect_one(int dir, const char *name, void *collection)
{
	struct collection *c = collection;

	if (c->linked.len > 0 &&
	    bsearch(name, c->linked.data, c->linked.len / DIGEST_SIZE, DIGEST_SIZE, by_name))
		return 0;

	cleanup_close int bake = openat(dir, name, DIRECTORY | O_NOFOLLOW);

	if (bake < 0 || flock(bake, LOCK_EX | LOCK_NB) == 0)
		c->failure = remove_bake(c->b, name) ?: c->failure;
	return 0;
}

int bakes_collect(const struct bakes *b)
{
	struct collection c = { b, .linked = BUF_INIT(LINKS_MAX * DIGEST_SIZE) };
	int r = each_name(b->keys_dir, note_link, &c) ?: each_name(b->cache_dir, note_link, &c);

	if (r == 0 && c.linked.len > 0)
		qsort(c.linked.data, c.linked.len / DIGEST_SIZE, DIGEST_SIZE, by_name);
	r = r ?: each_name(b->bakes_dir, collect_one, &c);
	buf_done(&c.linked);
	return r ?: c.failure;
}

struct key_list {
	char *const *keys;
	int count;
	int failure; /* one that cannot be removed does not keep the others */
};

static int sweep_key(int dir, const char *key, void *key_list)
{
	struct key_list *kept = key_list;

	for (int i = 0; i < kept->count; i++)
		if (strcmp(kept->keys[i], key) == 0)
			return 0;
	if (unlinkat(dir, key, 0) < 0)
		kept->failure = -errno;
	return 0;
}

int bakes_sweep(const struct bakes *b, char *const *keys, int key_count, struct error *err)
{
	struct key_list kept = { keys, key_count, 0 };

	bakes_lock(b);

	int r = each_name(b->keys_dir, sweep_key, &kept) ?: bakes_collect(b) ?: kept.failure;

	bakes_unlock(b);
	return r < 0 ? fail(err, r, "remove a bake: %s", strerror(-r)) : 0;
}
