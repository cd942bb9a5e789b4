/* Bakes on the state disk. A bake never changes, and lasts while a key links to it. */
#pragma once

#include <fcntl.h>

#include "lib/msg/store.h"

#define DIRECTORY (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
/* Far more keys than trimming ever leaves. */
#define LINKS_MAX ((size_t)64 * CACHE_BAKES_MAX)

struct bakes {
	int bakes_dir;
	int keys_dir;
	int cache_dir;
};

/* state is the directory that holds all three. */
int bakes_open(struct bakes *b, int state, struct error *err);
void bakes_done(struct bakes *b);

/*
 * Whether the key has a bake whose memory can be read. Reading it also caches it at the node's
 * cost, not the first sandbox's, and has btrfs check its sums.
 */
bool bakes_find(const struct bakes *b, const char *key);

/* Copies the files, names them by their content, and points the key at them, all durably. */
int bakes_seal(const struct bakes *b, const char *key, const int files[BAKE_FILES],
	       struct error *err);

/*
 * Returns 1 if the key, in that directory of keys, has a bake whose files still have the hash that is its
 * name. If they have not, or cannot be read, the key is dropped. Returns 0 then, or a negative errno.
 */
int bakes_check(const struct bakes *b, int keys, const char *key, struct error *err);

/* Keeps only these keys, and the bakes that they or the cache link to. It goes on after a failure. */
int bakes_sweep(const struct bakes *b, char *const *keys, int key_count, struct error *err);

/* For cache.c. The first two are as those above, for a directory of keys. */
bool bakes_find_in(int keys, const char *key);
/* unfinished is a name that no other seal uses at this time. The store stays locked. */
int bakes_seal_in(const struct bakes *b, int keys, const char *key, const char *unfinished,
		  const int files[BAKE_FILES], struct error *err);
/* Whoever changes a key or removes a bake holds the lock, which keeps other processes out. */
void bakes_lock(const struct bakes *b);
void bakes_unlock(const struct bakes *b);
/* With the lock: removes the bakes that no key links to, and that no seal is making. */
int bakes_collect(const struct bakes *b);
