/* SHA-256, as the hexadecimal text that names bakes and chains audit records. */
#pragma once

#include <mbedtls/sha256.h>

#include "lib/msg/plan.h"

struct sha256 {
	mbedtls_sha256_context context;
};

void sha256_init(struct sha256 *sha);
void sha256_add(struct sha256 *sha, const void *data, size_t len);
void sha256_finish(struct sha256 *sha, char text[DIGEST_SIZE]);
/* All three, for bytes that are in one piece. */
void sha256_of(struct span bytes, char text[DIGEST_SIZE]);
