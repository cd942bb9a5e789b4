/* One digest for all the texts of a JSON value, however they order its members or space it. */
#pragma once

#include <jansson.h>

#include "lib/sha256.h"

static inline int json_digest_add(const char *text, size_t len, void *sha)
{
	sha256_add(sha, text, len);
	return 0;
}

/* Returns 0, or -ENOMEM. A value of NULL counts as that. */
static inline int json_digest(const json_t *value, char digest[DIGEST_SIZE])
{
	struct sha256 sha;

	sha256_init(&sha);
	if (!value ||
	    json_dump_callback(value, json_digest_add, &sha, JSON_COMPACT | JSON_SORT_KEYS) < 0)
		return -ENOMEM;
	sha256_finish(&sha, digest);
	return 0;
}
