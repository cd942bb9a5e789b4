#include "lib/text/plain_text.h"
#include "lib/util.h"
#include "tests/support/test.h"

static const char *made_plain(size_t size, const char *raw)
{
	static char out[64];

	size_t len = plain_text(out, size, span_text(raw));

	assert_int_equal(len, strlen(out));
	return out;
}

static void controls_and_high_bytes_are_spelled_out(void **state)
{
	(void)state;
	assert_string_equal(made_plain(64, "a\033[2J\r\n\x7f\x9b\tz"),
			    "a\\x1b[2J\\x0d\\x0a\\x7f\\x9b z");
}

static void text_is_cut_only_past_the_size_and_never_inside_a_byte(void **state)
{
	(void)state;
	assert_string_equal(made_plain(8, ""), "");
	assert_string_equal(made_plain(8, "1234567"), "1234567");
	assert_string_equal(made_plain(8, "12345678"), "1234...");
	assert_string_equal(made_plain(8, "12\00178"), "12...");
	assert_string_equal(made_plain(4, "\001"), "...");
}

static void any_bytes_come_out_printable_and_then_stay_as_they_are(void **state)
{
	(void)state;
	for (int round = 0; round < 5000; round++) {
		size_t size = 4 + random_below(100), raw_len = random_below(40);
		cleanup_free char *once = malloc(size), *twice = malloc(size);
		uint8_t raw[40];

		random_fill(raw, raw_len);

		size_t len = plain_text(once, size, span_of(raw, raw_len));

		for (size_t i = 0; i < len; i++)
			assert_in_range(once[i], ' ', '~');
		plain_text(twice, size, span_text(once));
		assert_string_equal(once, twice);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(controls_and_high_bytes_are_spelled_out),
		cmocka_unit_test(text_is_cut_only_past_the_size_and_never_inside_a_byte),
		cmocka_unit_test(any_bytes_come_out_printable_and_then_stay_as_they_are),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
