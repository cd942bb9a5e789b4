/* Update files, made by hand. */
#pragma once

#include <stdio.h>

#include "lib/sha256.h"
#include "lib/update/update_signature.h"
#include "tests/support/test.h"

/* Each file holds its own name. */
static inline void sample_manifest(struct buf *out, const char *version, const char *formats,
				   size_t parts)
{
	char line[160], digest[DIGEST_SIZE];
	struct sha256 sha;

	snprintf(line, sizeof(line), "kiln-update 1\nversion %s\nstate-formats %s\n", version,
		 formats);
	assert_int_equal(buf_put(out, line, strlen(line)), 0);
	for (size_t i = 0; i < parts; i++) {
		const char *name = update_part_names[i];

		sha256_init(&sha);
		sha256_add(&sha, name, strlen(name));
		sha256_finish(&sha, digest);
		snprintf(line, sizeof(line), "%s %zu %s\n", name, strlen(name), digest);
		assert_int_equal(buf_put(out, line, strlen(line)), 0);
	}
}

/* Replaces out. With no signer it is not signed. */
static inline void sample_update(struct buf *out, const char *version, const char *formats,
				 size_t parts, const struct pki_pair *signer)
{
	cleanup_buf struct buf manifest = BUF_INIT(UPDATE_HEAD_MAX);
	struct error err;

	sample_manifest(&manifest, version, formats, parts);
	out->len = 0;
	assert_int_equal(buf_put(out, manifest.data, manifest.len) ?: buf_put(out, "\n", 1), 0);
	if (signer)
		assert_int_equal(update_sign(buf_span(&manifest), span_text(signer->cert),
					     span_text(signer->key), out, &err),
				 0);
	assert_int_equal(buf_put(out, "\n", 1), 0);
	for (size_t i = 0; i < parts; i++)
		assert_int_equal(buf_put(out, update_part_names[i], strlen(update_part_names[i])),
				 0);
}
