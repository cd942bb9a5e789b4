#include "tests/broker/stock_laws.h"

#include "tests/support/test.h"

#define BYTES(text) { (const uint8_t *)(text), sizeof(text) - 1 }
#define HEAD(kind)               \
	"\1\0\0\0" kind "\0\0\0" \
	"\3\0\0\0app"            \
	"\1\0\0\0r"
#define ONE_PIECE           \
	"\20\0\0\0"         \
	"\7\0\0\0\0\0\0\0"  \
	"\0\20\0\0\0\0\0\0" \
	"\1\0\0\0"

/* Written from docs/storage.md. */
static const struct span records[] = {
	BYTES(HEAD("\3") ONE_PIECE "\1\0\0\0v"
				   "\2\0\0\0w\0"
				   "\4\0\0\0a\0b\0"
				   "\5\0\0\0\0\0\0\0"
				   "\6\0\0\0"
				   "\2\0\0\0"
				   "\0\0\0\100\0\0\0\0"
				   "\0\0\0\0\5\0\0\0"
				   "\1\0\0\0s"
				   "\1\0\0\0p"
				   "\1\0\0\0r"),
	BYTES(HEAD("\4") ONE_PIECE "\4\0\0\0note"),
	BYTES(HEAD("\5") "\0\0\0\0"
			 "\0\0\0\0"
			 "\1"),
};

static void first_version_is_read_and_written_as_documented(void **state)
{
	struct stock s[ARRAY_LEN(records)];
	struct error err;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(records); i++) {
		assert_true(check_stock(records[i]));
		assert_int_equal(stock_parse(records[i], &s[i], &err), 0);
		assert_int_equal(s[i].kind, ITEM_TEMPLATE + i);
	}
	assert_true(s[0].serial == 5 && s[0].warm == 6 && s[0].spec.cpus == 2 &&
		    s[0].borrowed == 1);
	assert_true(s[0].spec.memory_bytes == GIB && s[0].spec.disk_bytes == 20 * GIB);
	assert_int_equal(stock_piece(&s[1], &(struct item){ .kind = 0 }, 0).bytes, 4096);
	assert_true(span_equal(s[1].note, span_text("note")) && s[2].by_operator);
}

static void truncated_and_later_records_are_refused(void **state)
{
	struct error err;
	struct stock s;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(records); i++)
		for (size_t len = 0; len <= records[i].len + 1; len++)
			assert_int_equal(check_stock(span_of(records[i].data, len)),
					 len == records[i].len);
	assert_int_equal(stock_parse(span_of("\2\0\0\0", 4), &s, &err), -EBADMSG);
	assert_contains(err.text, "format is 2");
}

static void largest_record_fits_and_one_more_piece_is_refused(void **state)
{
	static const uint8_t zeros[SCRIPT_MAX];
	static const char tags[TAGS_MAX * TAG_SIZE];
	const struct span script = span_of(zeros, SCRIPT_MAX);
	struct stock heir,
		s = { ITEM_TEMPLATE, .pieces = span_of(zeros, (size_t)PIECES_MAX * PIECE_SIZE),
		      .aliases = span_of(tags, (size_t)TAGS_MAX * BUILD_ID_SIZE),
		      .tags = span_of(tags, sizeof(tags)),
		      .spec = { .setup = script, .prepare = script, .rehearse = script } };
	struct refusal why;
	struct span bytes;

	(void)state;
	assert_true(stock_encode(&s, &bytes, &why));
	assert_true(stock_inherit(&heir, "", &s, &(struct item){ .stored_bytes = 0 }, &why));
	assert_false(stock_inherit(&heir, "", &s, &(struct item){ .stored_bytes = 1 }, &why));
	assert_contains(why.message, "at most 256 layers");
}

static void altered_record_is_refused_or_obeys_the_laws(void **state)
{
	int accepted = 0;

	(void)state;
	for (int round = 0; round < 5000; round++) {
		struct span record = records[random_below(ARRAY_LEN(records))];
		cleanup_free uint8_t *bytes = malloc(record.len);

		memcpy(bytes, record.data, record.len);
		random_fill(bytes + random_below(record.len), 1);
		accepted += check_stock(span_of(bytes, record.len));
	}
	assert_in_range(accepted, 500, 4500);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(first_version_is_read_and_written_as_documented),
		cmocka_unit_test(truncated_and_later_records_are_refused),
		cmocka_unit_test(largest_record_fits_and_one_more_piece_is_refused),
		cmocka_unit_test(altered_record_is_refused_or_obeys_the_laws),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
