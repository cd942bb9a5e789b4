/* What must hold for any bytes, shared by the property test and the fuzzer. */
#pragma once

#include <assert.h>

#include "lib/aws/canonical.h"
#include "lib/aws/endpoint.h"
#include "lib/aws/sigv4.h"
#include "lib/text/http_text.h"
#include "lib/text/scan.h"

/* A canonical form is one word, and is its own canonical form. */
static inline void check_canonical(struct span bytes)
{
	for (int part = 0; part < 2; part++) {
		cleanup_buf struct buf once = BUF_INIT(4 * bytes.len + 8);
		cleanup_buf struct buf twice = BUF_INIT(once.max);
		int r = part ? canonical_query(&once, bytes) : canonical_path(&once, bytes, true);

		assert(r == 0 && span_is_word(buf_span(&once)));
		r = part ? canonical_query(&twice, buf_span(&once)) :
			   canonical_path(&twice, buf_span(&once), true);
		assert(r == 0 && span_equal(buf_span(&once), buf_span(&twice)));
	}

	cleanup_buf struct buf path = BUF_INIT(3 * bytes.len + 8);
	int r = canonical_path(&path, bytes, false);

	assert(r == 0 && path.data[0] == '/' && span_is_word(buf_span(&path)));
	assert(!memmem(path.data, path.len, "//", 2) && !memmem(path.data, path.len, "/../", 4));
}

/* What is signed for a claim says the same scope, with our key. */
static inline void check_claim(const char *text)
{
	static const struct aws_keys keys = { "ID", "secret", "token" };
	static const char headers[] = "Host\0a\0b\0 c  d\0B\0e";
	cleanup_buf struct buf out = BUF_INIT(4 * KIB);
	struct sigv4_claim claim, again;
	struct error err = { "" };
	int r = sigv4_parse(text, &claim, &err);

	if (r < 0) {
		assert(r == -EBADMSG && err.text[0]);
		return;
	}
	r = sigv4_sign(&(struct sigv4_request){ "GET", "/", span_of(headers, sizeof(headers)),
						claim.signed_headers, "hash", claim.scope },
		       &keys, 0, &out);
	assert(r == 0);

	struct cursor made = cursor_of(buf_span(&out));

	r = sigv4_parse(headers_next(&made, "Authorization"), &again, &err);
	assert(r == 0 && span_equal(again.key_id, span_text(keys.id)));
	assert(strcmp(again.scope.region, claim.scope.region) == 0);
	assert(strcmp(again.scope.service, claim.scope.service) == 0);
}

static inline void check_aws(struct span bytes)
{
	static const char *const starts[] = {
		"",
		"https://",
		SIGV4_ALGORITHM " SignedHeaders=b,Credential=",
		SIGV4_ALGORITHM " Credential=k/20300101/r/s/aws4_request, SignedHeaders=",
	};
	struct aws_endpoint endpoint;
	struct aws_keys keys;
	struct error err;

	check_canonical(bytes);
	if (aws_keys_parse(bytes, &keys, &err) == 0)
		assert(keys.id[0] && keys.secret[0] && span_is_word(span_text(keys.token)));
	for (size_t i = 0; i < ARRAY_LEN(starts); i++) {
		cleanup_free char *text = calloc(1, strlen(starts[i]) + bytes.len + 1);

		memcpy(stpcpy(text, starts[i]), bytes.data, bytes.len);
		check_claim(text);
		if (aws_endpoint_parse(text, &endpoint, &err) == 0)
			assert(endpoint.port && span_is_word(span_text(endpoint.authority)));
		if (aws_role_check(text, &err) == 0)
			assert(strstr(text, ":role/"));
	}
}
