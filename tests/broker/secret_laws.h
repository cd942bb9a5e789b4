/* What holds for any bytes, for the property tests and the fuzzer. Each aborts if it does not. */
#pragma once

#include <assert.h>

#include "lib/sha256.h"
#include "supervisor/broker/network/secret_file.h"

/* Only the one spelling of a secret is taken. Returns what the parser did. */
static inline int check_secret_file(struct span bytes)
{
	cleanup_buf struct buf again = BUF_INIT(SECRET_FILE_MAX);
	struct error err = { "" };
	struct secret s;
	int r = secret_file_parse(bytes, &s, &err);

	assert(r == 0 || (r == -EBADMSG && err.text[0]));
	assert(r < 0 || (secret_file_put(&again, &s) == 0 && span_equal(buf_span(&again), bytes)));
	return r;
}

/* The same with the head and the checksum that chance would not find. */
static inline int check_secret_fields(struct span fields)
{
	cleanup_buf struct buf file = BUF_INIT(MIB);
	char sum[DIGEST_SIZE];
	struct sha256 sha;

	buf_put(&file, "kilnsecr\1\0\0\0", 12);
	buf_put(&file, fields.data, fields.len);
	sha256_init(&sha);
	sha256_add(&sha, file.data, file.len);
	sha256_finish(&sha, sum);
	buf_put(&file, sum, strlen(sum));
	return check_secret_file(buf_span(&file));
}

static inline void check_secret_file_name(const char *text)
{
	struct secret s;

	if (secret_file_name_parse(text, &s))
		assert(!strchr(text, '/') && strcmp(secret_file_name(&s).text, text) == 0);
}
