/* One SHA-256 for several spans, which tells where each ends. */
#pragma once

#include "lib/buf.h"
#include "lib/sha256.h"

static inline void span_digest(const struct span *parts, size_t count, char digest[DIGEST_SIZE])
{
	struct sha256 sha;

	sha256_init(&sha);
	for (size_t i = 0; i < count; i++) {
		sha256_add(&sha, &parts[i].len, sizeof(parts[i].len));
		if (parts[i].len > 0)
			sha256_add(&sha, parts[i].data, parts[i].len);
	}
	sha256_finish(&sha, digest);
}
