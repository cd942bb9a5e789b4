#include "lib/sha256.h"

#include "lib/text/hex.h"

/* In software, none of these calls can fail. */

void sha256_init(struct sha256 *sha)
{
	mbedtls_sha256_init(&sha->context);
	mbedtls_sha256_starts(&sha->context, 0);
}

void sha256_add(struct sha256 *sha, const void *data, size_t len)
{
	mbedtls_sha256_update(&sha->context, data, len);
}

void sha256_finish(struct sha256 *sha, char text[DIGEST_SIZE])
{
	uint8_t sum[DIGEST_SIZE / 2];

	mbedtls_sha256_finish(&sha->context, sum);
	hex_encode(text, sum, sizeof(sum));
}

void sha256_of(struct span bytes, char text[DIGEST_SIZE])
{
	struct sha256 sha;

	sha256_init(&sha);
	sha256_add(&sha, bytes.data, bytes.len);
	sha256_finish(&sha, text);
}
