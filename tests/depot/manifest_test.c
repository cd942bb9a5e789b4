#include <zlib.h>

#include "supervisor/depot/manifest.h"
#include "tests/depot/forge.h"
#include "tests/support/test.h"

static const struct forged_file full_save[] = {
	{ "state", 10, 11 },
	{ "memory", 0, 0 },
	{ "base", 5, 0 },
	{ "disk", 1024 * GIB, 0 },
	{ "root", 7, 0 },
	{ "bay7", GIB, 0 },
	{},
};

static void first_version_is_read_and_written_as_documented(void **state)
{
	cleanup_buf struct buf bytes = BUF_INIT(MIB), again = BUF_INIT(MIB);
	struct manifest m;
	struct error err;

	(void)state;
	forge_manifest(&bytes, 'c', full_save);
	assert_int_equal(manifest_decode(&m, buf_span(&bytes), &err), 0);
	assert_true(m.kind == ITEM_CHECKPOINT && m.created_ms == 1 && m.stored_bytes == 2 &&
		    m.generation == 3);
	assert_true(m.files[SAVE_STATE].sum == 11 && m.files[SAVE_BAY + 7].bytes == GIB);
	assert_string_equal(m.tenant, "forger");
	assert_int_equal(manifest_encode(&m, &again), 0);
	assert_true(span_equal(buf_span(&bytes), buf_span(&again)));
}

static void files_that_do_not_fit_the_kind_are_refused(void **state)
{
	static const struct {
		char kind;
		struct forged_file files[5];
		const char *words;
	} cases[] = {
		{ 'p', { { "disk", 1, 0 } }, "lacks the file root" },
		{ 'p',
		  { { "base", 1, 0 }, { "disk", 1, 0 }, { "root", 1, 0 } },
		  "lacks the file state" },
		{ 'p',
		  { { "disk", 1, 0 }, { "root", 1, 0 }, { "image", GIB, 0 } },
		  "not for its kind" },
		{ 'p', { { "disk", 1024 * GIB + 1, 0 }, { "root", 1, 0 } }, "disk of more than" },
		{ 'p', { { "disk", 1, 0 }, { "root", 1, 0 }, { "disk", 1, 0 } }, "malformed" },
		{ 'p', { { "disk", 1, 0 }, { "root", 1, 0 }, { "../x", 1, 0 } }, "malformed" },
		{ 'x', { { "disk", 1, 0 }, { "root", 1, 0 } }, "malformed" },
		{ 'v', { { "image", GIB, 0 }, { "root", 1, 0 } }, "not for its kind" },
		{ 'v', { { "image", GIB + 1, 0 } }, "not whole MiB" },
		{ 'v', { { "image", MIB, 0 } }, "less than 128 MiB" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		cleanup_buf struct buf bytes = BUF_INIT(MIB);
		struct manifest m;
		struct error err;

		forge_manifest(&bytes, cases[i].kind, cases[i].files);
		assert_int_equal(manifest_decode(&m, buf_span(&bytes), &err), -EBADMSG);
		assert_contains(err.text, cases[i].words);
		assert_string_equal(m.tenant, "");
	}
}

static void every_truncation_and_flipped_bit_is_refused(void **state)
{
	cleanup_buf struct buf bytes = BUF_INIT(MIB);
	struct manifest m;
	struct error err;

	(void)state;
	forge_manifest(&bytes, 'p', full_save);
	for (size_t len = 0; len < bytes.len; len++)
		assert_int_equal(manifest_decode(&m, span_of(bytes.data, len), &err), -EBADMSG);
	for (size_t bit = 0; bit < 8 * bytes.len; bit++) {
		bytes.data[bit / 8] ^= 1 << bit % 8;
		assert_int_equal(manifest_decode(&m, buf_span(&bytes), &err), -EBADMSG);
		assert_contains(err.text, "checksum");
		bytes.data[bit / 8] ^= 1 << bit % 8;
	}
}

static void whatever_is_read_under_a_right_checksum_is_written_the_same(void **state)
{
	int accepted = 0;

	(void)state;
	for (int round = 0; round < 5000; round++) {
		cleanup_buf struct buf bytes = BUF_INIT(MIB), again = BUF_INIT(MIB);
		struct manifest m;
		struct error err;

		forge_manifest(&bytes, 'p', full_save);
		bytes.len -= 4;
		random_fill(bytes.data + random_below(bytes.len - 2), 2);
		buf_put(&bytes, &(uint32_t){ crc32(0, bytes.data, bytes.len) }, 4);
		if (manifest_decode(&m, buf_span(&bytes), &err) < 0)
			continue;
		accepted++;
		assert_int_equal(manifest_encode(&m, &again), 0);
		assert_int_equal(again.len, bytes.len);
		assert_int_equal(manifest_decode(&m, buf_span(&again), &err), 0);
	}
	assert_in_range(accepted, 500, 4500);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(first_version_is_read_and_written_as_documented),
		cmocka_unit_test(files_that_do_not_fit_the_kind_are_refused),
		cmocka_unit_test(every_truncation_and_flipped_bit_is_refused),
		cmocka_unit_test(whatever_is_read_under_a_right_checksum_is_written_the_same),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
