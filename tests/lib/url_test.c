#include "tests/lib/url_check.h"
#include "tests/support/test.h"

static void escapes_and_plus_are_decoded_once(void **state)
{
	char text[16];

	(void)state;
	assert_int_equal(url_decode(span_text("a+b%2B%2525%c3%A9"), text, sizeof(text)), 0);
	assert_string_equal(text, "a b+%25\xc3\xa9");
	assert_int_equal(url_decode(span_text("abc"), text, 4), 0);
	assert_int_equal(url_decode(span_text("abc"), text, 3), -EMSGSIZE);
}

static void bad_escapes_are_refused(void **state)
{
	static const char *const bad[] = { "%", "%4", "%4g", "%-1", "% 1", "a%00" };
	char text[16];

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_int_equal(url_decode(span_text(bad[i]), text, sizeof(text)), -EILSEQ);
}

static void all_that_means_something_in_a_url_is_escaped(void **state)
{
	cleanup_buf struct buf out = BUF_INIT(KIB);

	(void)state;
	url_encode(&out, span_text("/a b+%&=#?\n\xff~"));
	buf_put_string(&out, "");
	assert_string_equal((char *)out.data, "/a%20b%2B%25%26%3D%23%3F%0A%FF~");
}

static void empty_pairs_are_skipped(void **state)
{
	struct cursor query = cursor_of(span_text("&a=b=c&&d&"));
	struct span name, value;

	(void)state;
	assert_true(url_next_pair(&query, &name, &value));
	assert_true(span_equal(name, span_text("a")) && span_equal(value, span_text("b=c")));
	assert_true(url_next_pair(&query, &name, &value));
	assert_true(span_equal(name, span_text("d")) && value.len == 0);
	assert_false(url_next_pair(&query, &name, &value));
}

static void any_bytes_come_back(void **state)
{
	static const char alphabet[] = "%%%&=+0aF \xff";
	char bytes[24];

	(void)state;
	for (int round = 0; round < 20000; round++) {
		for (size_t i = 0; i < sizeof(bytes); i++)
			bytes[i] = alphabet[random_below(sizeof(alphabet) - round % 2)];
		check_url(span_of(bytes, random_below(sizeof(bytes))));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(escapes_and_plus_are_decoded_once),
		cmocka_unit_test(bad_escapes_are_refused),
		cmocka_unit_test(all_that_means_something_in_a_url_is_escaped),
		cmocka_unit_test(empty_pairs_are_skipped),
		cmocka_unit_test(any_bytes_come_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
