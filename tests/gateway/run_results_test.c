#include "tests/gateway/script.h"

#define RESULTS(text) span_of(text, sizeof(text) - 1)

static const struct run_request plain = { .max_output_bytes = MIB };
static struct problem problem;

/* The reply to a run that collects nothing, and whose agent sends these results. */
static json_t *reply_with(struct span results, size_t step, bool by_lines)
{
	cleanup_buf struct buf agent = BUF_INIT(2 * RUN_RESULTS_BYTES_MAX);

	say_exit(&agent, 0, 0);
	say_file(&agent, RUN_RESULTS_PATH, 0644, results);
	say(&agent, AGENT_DONE, NULL);

	cleanup_json json_t *lines = reply_to(buf_span(&agent), step, &plain, by_lines, &problem);

	return json_incref(json_array_get(lines, json_array_size(lines) - 1));
}

static void assert_results(struct span results, const char *wanted)
{
	for (int by_lines = 0; by_lines < 2; by_lines++) {
		cleanup_json json_t *reply = reply_with(results, 3, by_lines);

		assert_members(reply, wanted);
		assert_int_equal(json_object_size(json_object_get(reply, "files")), 0);
	}
}

static void results_are_a_member_of_their_own(void **state)
{
	(void)state;
	assert_results(RESULTS(""), "{'results':[]}");
	assert_results(RESULTS("text\0a\n\xff\0json\0[1, 0.1]\0\0png\0\0is_main_result\0true\0\0"),
		       "{'results':[{'text':'a\\n\\ufffd','json':[1,0.1]},"
		       "{'png':'','is_main_result':true}]}");
}

static void what_is_unknown_repeated_or_malformed_is_left_out(void **state)
{
	(void)state;
	assert_results(RESULTS("exit_code\0x\0\0\0text\0a\0text\0b\0json\0[],\"x\":[]\0"
			       "data\0[\n]\0chart\0\0html\0cut sho"),
		       "{'results':[{'text':'a'}],'exit_code':0}");
}

static void json_at_the_limit_stays_and_past_it_goes(void **state)
{
	(void)state;
	for (size_t over = 0; over < 2; over++) {
		cleanup_buf struct buf results = TEST_BUF;

		buf_put(&results, "json\0[", 6);
		put_repeated(&results, " ", RUN_RESULT_JSON_MAX - 2 + over);
		buf_put(&results, "]\0\0", 3);
		assert_results(buf_span(&results),
			       over ? "{'results':[]}" : "{'results':[{'json':[]}]}");
	}
}

static void their_count_and_size_are_bounded(void **state)
{
	cleanup_buf struct buf results = BUF_INIT(2 * RUN_RESULTS_BYTES_MAX);

	(void)state;
	for (int i = 0; i <= RUN_RESULTS_MAX; i++)
		buf_put(&results, "text\0a\0\0", 8);
	while (results.len < RUN_RESULTS_BYTES_MAX)
		buf_put(&results, "unending", 8);

	cleanup_json json_t *reply = reply_with(buf_span(&results), 65536, false);

	assert_int_equal(json_array_size(json_object_get(reply, "results")), RUN_RESULTS_MAX);
	buf_put(&results, "!", 1);
	assert_null(reply_with(buf_span(&results), 65536, false));
	assert_int_equal(problem.code, PROBLEM_SANDBOX_FAILED);
}

static void they_come_once_and_do_not_let_other_files_in(void **state)
{
	static const char *const seconds[] = { RUN_RESULTS_PATH, "other" };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(seconds); i++) {
		cleanup_buf struct buf agent = TEST_BUF;

		say_exit(&agent, 0, 0);
		say_file(&agent, RUN_RESULTS_PATH, 0644, RESULTS(""));
		say_file(&agent, seconds[i], 0644, RESULTS(""));
		say(&agent, AGENT_DONE, NULL);
		assert_null(reply_to(buf_span(&agent), 5, &plain, false, &problem));
		assert_int_equal(problem.code, PROBLEM_SANDBOX_FAILED);
	}
}

static void damaged_ones_still_give_json(void **state)
{
	static const char good[] = "text\0a\0json\0{\"a\":[1,\"b\"]}\0\0chart\0null\0html\0<b>\0\0";

	(void)state;
	for (int round = 0; round < 500; round++) {
		cleanup_buf struct buf results = TEST_BUF;

		buf_put(&results, good, sizeof(good) - 1);
		damage(&results);

		cleanup_json json_t *reply = reply_with(buf_span(&results), 1 + random_below(9),
							round & 1);

		assert_true(json_is_array(json_object_get(reply, "results")));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(results_are_a_member_of_their_own),
		cmocka_unit_test(what_is_unknown_repeated_or_malformed_is_left_out),
		cmocka_unit_test(json_at_the_limit_stays_and_past_it_goes),
		cmocka_unit_test(their_count_and_size_are_bounded),
		cmocka_unit_test(they_come_once_and_do_not_let_other_files_in),
		cmocka_unit_test(damaged_ones_still_give_json),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
