#include "lib/text/json_bytes.h"
#include "lib/util.h"
#include "tests/support/test.h"

#define BAD "\xef\xbf\xbd"

static void assert_json(json_t *taken, const char *wanted)
{
	cleanup_json json_t *value = taken;
	cleanup_buf struct buf out = BUF_INIT(KIB);

	assert_int_equal(json_put(&out, value), 0);
	buf_put_string(&out, "");
	assert_string_equal((char *)out.data, wanted);
}

static void text_stays_text_and_other_bytes_become_base64(void **state)
{
	(void)state;
	assert_json(json_from_bytes(span_of(NULL, 0)), "\"\"");
	assert_json(json_from_bytes(span_of("é\0\n", 4)), "\"é\\u0000\\n\"");
	assert_json(json_from_bytes(span_text("\xff")), "{\"base64\":\"/w==\"}");
	assert_json(json_from_base64(span_of(NULL, 0)), "\"\"");
}

static void each_stray_byte_is_replaced(void **state)
{
	(void)state;
	assert_json(json_from_lossy(span_text("a\xffz")), "\"a" BAD "z\"");
	assert_json(json_from_lossy(span_text("€\xe2\x82")), "\"€" BAD BAD "\"");
	assert_json(json_from_lossy(span_text("\xc0\x80")), "\"" BAD BAD "\"");
	assert_json(json_from_lossy(span_text("\xed\xa0\x80")), "\"" BAD BAD BAD "\"");
	assert_json(json_from_lossy(span_text("\xf4\x90\x80\x80")), "\"" BAD BAD BAD BAD "\"");
}

static void character_boundaries_are_found(void **state)
{
	static const size_t whole[] = { 0, 1, 1, 1, 1, 5 }, orphans[] = { 0, 0, 3, 2, 1, 0 };
	const char *text = "a🔥";

	(void)state;
	for (size_t cut = 0; cut <= strlen(text); cut++) {
		assert_int_equal(utf8_whole(span_of(text, cut)), whole[cut]);
		assert_int_equal(utf8_orphans(span_text(text + cut)), orphans[cut]);
	}
}

static void bad_values_leave_the_buffer_alone(void **state)
{
	static const struct {
		const char *json;
		int result;
		size_t len;
	} cases[] = {
		{ "\"abc\"", 0, 3 },
		{ "\"abcd\"", -EMSGSIZE, 0 },
		{ "{\"base64\":\"\"}", 0, 0 },
		{ "{\"base64\":\"YW\\r\\nJj\\n\"}", 0, 3 },
		{ "{\"base64\":\"YWJjZA==\"}", -EMSGSIZE, 0 },
		{ "{\"base64\":\"YQ\"}", -EILSEQ, 0 },
		{ "{\"base64\":\"Y!==\"}", -EILSEQ, 0 },
		{ "{\"base64\":1}", -EINVAL, 0 },
		{ "{\"base64\":\"\",\"more\":1}", -EINVAL, 0 },
		{ "null", -EINVAL, 0 },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		cleanup_json json_t *value = json_loads(cases[i].json, JSON_DECODE_ANY, NULL);
		cleanup_buf struct buf out = BUF_INIT(3);

		assert_int_equal(json_to_bytes(value, &out), cases[i].result);
		assert_int_equal(out.len, cases[i].len);
	}
}

static void json_that_does_not_fit_is_not_put(void **state)
{
	cleanup_json json_t *value = json_pack("{s:i}", "long name", 1);
	cleanup_buf struct buf out = BUF_INIT(8);

	(void)state;
	assert_int_equal(json_put(&out, value), -EMSGSIZE);
	assert_int_equal(out.len, 0);
}

static void any_bytes_come_back_exactly(void **state)
{
	static const uint8_t alphabet[] = "a\"\0\xc3\xa9\xe2\x82\xac\xf0\x9f\xed\xa0";

	(void)state;
	for (int round = 0; round < 10000; round++) {
		cleanup_buf struct buf text = BUF_INIT(KIB), back = BUF_INIT(KIB);
		uint8_t data[8];
		struct span bytes = span_of(data, random_below(sizeof(data) + 1));

		for (size_t i = 0; i < sizeof(data); i++)
			data[i] = alphabet[random_below(sizeof(alphabet))];

		cleanup_json json_t *both = json_pack("[oo]", json_from_bytes(bytes),
						      json_from_lossy(bytes));

		assert_int_equal(json_put(&text, both), 0);

		cleanup_json json_t *read = json_loadb((char *)text.data, text.len, JSON_ALLOW_NUL,
						       NULL);

		assert_int_equal(json_to_bytes(json_array_get(read, 0), &back), 0);
		assert_int_equal(back.len, bytes.len);
		assert_memory_equal(back.data, data, bytes.len);
		assert_int_equal(json_equal(json_array_get(read, 0), json_array_get(read, 1)),
				 utf8_valid(bytes));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(text_stays_text_and_other_bytes_become_base64),
		cmocka_unit_test(each_stray_byte_is_replaced),
		cmocka_unit_test(character_boundaries_are_found),
		cmocka_unit_test(bad_values_leave_the_buffer_alone),
		cmocka_unit_test(json_that_does_not_fit_is_not_put),
		cmocka_unit_test(any_bytes_come_back_exactly),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
