#include "supervisor/store/cache.h"

#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/clock.h"
#include "lib/file.h"
#include "supervisor/store/digest.h"

#define ERA_DIGITS 12
#define OWNER_SUFFIX ".owner"

struct owner_link {
	char name[DIGEST_SIZE + sizeof(OWNER_SUFFIX)];
};

static struct owner_link owner_link(const char *key)
{
	struct owner_link link;

	snprintf(link.name, sizeof(link.name), "%.*s" OWNER_SUFFIX, DIGEST_SIZE - 1, key);
	return link;
}

void cache_key(const char *guest_id, struct span description, char key[DIGEST_SIZE])
{
	char era[DIGEST_SIZE];

	digest_key(span_text(guest_id), era);
	digest_key(description, key);
	memcpy(key, era, ERA_DIGITS);
}

/* If this is lost, the next trim takes the bake for one whose owner has gone. */
static void note_use(const struct bakes *b, const char *key, const char *owner)
{
	char target[PATH_MAX];

	snprintf(target, sizeof(target), "../%s", owner);
	unlinkat(b->cache_dir, owner_link(key).name, 0);
	(void)!symlinkat(target, b->cache_dir, owner_link(key).name);
}

bool cache_find(const struct bakes *b, const char *key, const char *owner)
{
	bakes_lock(b);
	if (faccessat(b->cache_dir, key, F_OK, 0) == 0)
		note_use(b, key, owner);
	bakes_unlock(b);
	return bakes_find_in(b->cache_dir, key);
}

int cache_seal(const struct bakes *b, const char *key, const char *owner, const char *number,
	       const int files[BAKE_FILES], struct error *err)
{
	char unfinished[NAME_MAX];

	snprintf(unfinished, sizeof(unfinished), "new-%s", number);

	int r = bakes_seal_in(b, b->cache_dir, key, unfinished, files, err);

	if (r == 0)
		note_use(b, key, owner);
	bakes_unlock(b);
	return r;
}

struct candidate {
	char key[DIGEST_SIZE];
	uint64_t used_ns;
};

struct trimming {
	const struct trim *trim;
	char era[DIGEST_SIZE];
	struct buf candidates;
	size_t left;
	uint64_t freed_bytes;
};

/* A file that a save links to frees nothing. */
static void drop(int dir, const char *key, struct trimming *t)
{
	cleanup_close int bake = openat(dir, key, DIRECTORY);
	struct stat st;

	for (int file = 0; bake >= 0 && file < BAKE_FILES; file++)
		if (fstatat(bake, bake_file_names[file], &st, 0) == 0 && st.st_nlink == 1)
			t->freed_bytes += (uint64_t)st.st_blocks * 512;
	unlinkat(dir, key, 0);
	unlinkat(dir, owner_link(key).name, 0);
}

static bool is_kept(const struct trim *trim, const char *key)
{
	for (size_t i = 0; i < trim->kept_count; i++)
		if (strcmp(trim->kept[i], key) == 0)
			return true;
	return false;
}

/* Anything but an owner's link beside its key is what a power cut left. */
static int judge_other(int dir, const char *name)
{
	char key[DIGEST_SIZE];
	struct stat st;

	snprintf(key, sizeof(key), "%.*s", DIGEST_SIZE - 1, name);
	if (strcmp(name, owner_link(key).name) != 0 ||
	    fstatat(dir, key, &st, AT_SYMLINK_NOFOLLOW) < 0)
		unlinkat(dir, name, 0);
	return 0;
}

static int judge(int dir, const char *name, void *trimming)
{
	struct trimming *t = trimming;
	struct owner_link owner = owner_link(name);
	struct candidate c;
	struct stat st;

	if (!is_digest(name))
		return judge_other(dir, name);
	if (is_kept(t->trim, name)) {
		utimensat(dir, owner.name, NULL, AT_SYMLINK_NOFOLLOW);
		t->left++;
		return 0;
	}
	if (strncmp(name, t->era, ERA_DIGITS) != 0 || faccessat(dir, owner.name, F_OK, 0) < 0 ||
	    fstatat(dir, owner.name, &st, AT_SYMLINK_NOFOLLOW) < 0) {
		drop(dir, name, t);
		return 0;
	}
	memcpy(c.key, name, sizeof(c.key));
	c.used_ns = (uint64_t)st.st_mtim.tv_sec * NS_PER_S + st.st_mtim.tv_nsec;
	t->left++;
	return buf_put(&t->candidates, &c, sizeof(c));
}

static bool is_in_use(int dir, const char *key)
{
	cleanup_close int bake = openat(dir, key, DIRECTORY);
	cleanup_close int memory =
		bake < 0 ? -1 : openat(bake, bake_file_names[BAKE_MEMORY], O_RDONLY | O_CLOEXEC);

	return memory >= 0 && flock(memory, LOCK_EX | LOCK_NB) < 0;
}

static int by_use(const void *a, const void *b)
{
	const struct candidate *x = a, *y = b;

	return (x->used_ns > y->used_ns) - (x->used_ns < y->used_ns);
}

static void drop_oldest(int dir, struct trimming *t)
{
	struct candidate *all = (struct candidate *)t->candidates.data;
	size_t count = t->candidates.len / sizeof(*all);

	if (count > 0)
		qsort(all, count, sizeof(*all), by_use);
	for (size_t i = 0; i < count; i++) {
		if (t->freed_bytes >= t->trim->bytes && t->left <= t->trim->count_max)
			return;
		if (is_in_use(dir, all[i].key))
			continue;
		drop(dir, all[i].key, t);
		t->left--;
	}
}

int cache_trim(const struct bakes *b, const struct trim *trim, struct error *err)
{
	struct trimming t = { trim, .candidates = BUF_INIT(LINKS_MAX * sizeof(struct candidate)) };

	digest_key(span_text(trim->guest_id), t.era);
	bakes_lock(b);

	int r = each_name(b->cache_dir, judge, &t);

	drop_oldest(b->cache_dir, &t);
	r = bakes_collect(b) ?: r;
	bakes_unlock(b);
	buf_done(&t.candidates);
	if (r == 0 && t.freed_bytes > 0)
		r = file_commit(b->bakes_dir);
	return r < 0 ? fail(err, r, "drop a bake: %s", strerror(-r)) : (int)t.left;
}
