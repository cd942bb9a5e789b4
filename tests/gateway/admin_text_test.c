#include "supervisor/gateway/node/admin_text.h"
#include "tests/gateway/script.h"

static struct problem problem;

static const char *detail_of(const char *start, size_t letters, const char *end)
{
	cleanup_buf struct buf body = TEST_BUF;
	static char detail[ADMIN_DETAIL_SIZE];

	put_text(&body, quoted(start));
	put_repeated(&body, "a", letters);
	put_text(&body, quoted(end));
	assert_int_equal(admin_read_request(&body, detail, &problem), 0);
	return detail;
}

static int read_reply(enum admin_outcome outcome, struct span body)
{
	cleanup_buf struct buf bytes = TEST_BUF;
	struct span object;

	assert_int_equal(
		wire_encode(admin_reply_fields, &(struct admin_reply){ outcome, body }, &bytes), 0);
	return admin_read_reply(buf_span(&bytes), &object, &problem);
}

static void the_detail_keeps_short_values_and_names_long_ones_by_their_hash(void **state)
{
	(void)state;
	assert_string_equal(detail_of("{'serial':'0a\\u001b', 'more':[1], 'n':60}", 0, ""),
			    "{\"serial\":\"0a\\u001B\",\"more\":\"...\",\"n\":60.0}");
	assert_int_equal(strlen(detail_of("{'a':'", ADMIN_DETAIL_STRING_MAX, "'}")),
			 ADMIN_DETAIL_STRING_MAX + 8);
	assert_contains(detail_of("{'a':'", ADMIN_DETAIL_STRING_MAX + 1, "'}"), "sha256:");
	/* FIPS 180-2 gives this one. */
	assert_string_equal(
		detail_of("{'config':'", 1000000, "','dry_run':true}"),
		quoted("{'config':'sha256:"
		       "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0',"
		       "'dry_run':true}"));
	assert_int_equal(strlen(detail_of("{'", 1000, "':1}")), ADMIN_DETAIL_SIZE - 1);
}

static void only_a_json_object_is_a_reply(void **state)
{
	static const char *const bad[] = { "", "[]", "1", "{", "{}{}", "{\"\xff\":1}" };

	(void)state;
	assert_int_equal(read_reply(ADMIN_DONE, span_text("{}\n")), 0);
	for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
		assert_int_equal(read_reply(ADMIN_DONE, span_text(bad[i])), -EINVAL);
		assert_int_equal(problem.code, PROBLEM_NODE_FAILED);
	}
}

static void a_long_refusal_is_kept_up_to_its_limit(void **state)
{
	static const uint8_t text[ADMIN_MESSAGE_MAX + 1];

	(void)state;
	for (size_t len = sizeof(text) - 2; len <= sizeof(text); len++) {
		assert_int_equal(read_reply(ADMIN_INVALID, span_of(text, len)), -EINVAL);
		assert_int_equal(problem.long_message.len, MIN(len, ADMIN_MESSAGE_MAX));
	}
}

static void damaged_requests_and_replies_are_refused_or_whole(void **state)
{
	(void)state;
	for (int round = 0; round < 3000; round++) {
		cleanup_buf struct buf text = TEST_BUF, encoded = TEST_BUF;

		put_text(&text, round % 8 ? "" : "\xef\xbb\xbf");
		put_text(&text, quoted("{'n':1e3,'o':{'p':[null]},'text':'"));
		put_random_text(&text, random_below(150), false);
		put_text(&text, "\"}");
		if (round % 2)
			damage(&text);
		check_admin_request(buf_span(&text));

		struct admin_reply reply = { random_below(ADMIN_OUTCOMES), buf_span(&text) };

		assert_int_equal(wire_encode(admin_reply_fields, &reply, &encoded), 0);
		check_admin_reply(buf_span(&encoded));
		damage(&encoded);
		check_admin_reply(buf_span(&encoded));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_detail_keeps_short_values_and_names_long_ones_by_their_hash),
		cmocka_unit_test(only_a_json_object_is_a_reply),
		cmocka_unit_test(a_long_refusal_is_kept_up_to_its_limit),
		cmocka_unit_test(damaged_requests_and_replies_are_refused_or_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
