/*
 * The bakes of users' templates, which last for as long as there is room. An owner is a directory's
 * path on the state disk, and its bakes go when it does.
 */
#pragma once

#include "supervisor/store/bakes.h"

/* As digest_key(), but its start tells which CPU, kernel and guest it is for. */
void cache_key(const char *guest_id, struct span description, char key[DIGEST_SIZE]);

/* As bakes_find() and bakes_seal(). Each counts as a use by the owner. */
bool cache_find(const struct bakes *b, const char *key, const char *owner);
int cache_seal(const struct bakes *b, const char *key, const char *owner, const char *number,
	       const int files[BAKE_FILES], struct error *err);

struct trim {
	const char *guest_id;
	uint64_t bytes; /* to free */
	size_t count_max;
	char *const *kept; /* keys */
	size_t kept_count;
};

/*
 * Drops the bakes that are for another CPU, kernel or guest, or whose owner has gone. Then drops the
 * least recently used, passing over those on whose memory a vmm has a lock. Returns how many are left.
 */
int cache_trim(const struct bakes *b, const struct trim *trim, struct error *err);
