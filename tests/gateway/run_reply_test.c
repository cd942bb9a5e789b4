#include "tests/gateway/script.h"

static const struct run_request plain = { .max_output_bytes = MIB, .collects = true };
static struct problem problem;

static void say_a_whole_run(struct buf *agent)
{
	say(agent, AGENT_STDOUT, "a\xe2\x82");
	say(agent, AGENT_STDERR, "\xff!");
	say(agent, AGENT_STDOUT, "\xac");
	say_exit(agent, 3, 0);
	say_file(agent, "t\"", 04755, span_of("a\0b", 3));
	say_problem(agent, AGENT_SKIPPED, "p\xff", "why\xff");
	say_file(agent, "b", 0600, span_text("\xff"));
	say_file(agent, "b", 0600, span_text("again"));
	say_file(agent, "n\xff", 0600, span_text(""));
	say(agent, AGENT_DONE, NULL);
}

#define OUTCOME                                                                                  \
	"'sandbox_id':'dev1','template':'tiny','start':'restore','exit_code':3,'signal':null,"   \
	"'oom_killed':false,"                                                                    \
	"'timed_out':false,'truncated':false,'stdout_omitted_bytes':0,'stderr_omitted_bytes':0," \
	"'collect_errors':[{'path':'p\\ufffd','message':'why\\ufffd'},"                          \
	"{'path':'n\\ufffd','message':'its name is not UTF-8'}],"                                \
	"'timings':{'queue_ms':1.5,'run_ms':0.1,'total_ms':86400000.001}"

static void a_whole_reply_has_every_field(void **state)
{
	cleanup_buf struct buf agent = TEST_BUF;

	(void)state;
	say_a_whole_run(&agent);

	cleanup_json json_t *reply = reply_to(buf_span(&agent), 5, &plain, false, &problem);

	assert_members(json_array_get(reply, 0),
		       "{" OUTCOME ",'stdout':'a€','stderr':'\\ufffd!',"
		       "'files':{'t\\'':'a\\u0000b','b':{'base64':'/w=='}}}");
	assert_int_equal(json_object_size(json_array_get(reply, 0)), 18);
}

static void a_kill_for_memory_is_told(void **state)
{
	cleanup_buf struct buf agent = TEST_BUF;

	(void)state;
	say(&agent, AGENT_OOM, NULL);
	say_exit(&agent, 0, 9);
	say(&agent, AGENT_DONE, NULL);

	cleanup_json json_t *reply = reply_to(buf_span(&agent), 5, &plain, false, &problem);

	assert_members(json_array_get(reply, 0), "{'signal':9,'oom_killed':true}");
}

static void assert_lines(struct span agent, const struct run_request *request,
			 const char *const *wanted, size_t count)
{
	cleanup_json json_t *lines = reply_to(agent, 5, request, true, &problem);

	assert_int_equal(json_array_size(lines), count);
	for (size_t i = 0; i < count; i++)
		assert_members(json_array_get(lines, i), wanted[i]);
}

static void lines_never_split_a_character(void **state)
{
	static const char *const wanted[] = {
		"{'type':'start','sandbox_id':'dev1','template':'tiny','start':'restore'}",
		"{'type':'stdout','data':'a'}",
		"{'type':'stderr','data':'\\ufffd!'}",
		"{'type':'stdout','data':'€'}",
		"{'type':'file','path':'t\\'','mode':493,'content':'a\\u0000b'}",
		"{'type':'file','path':'b','mode':384,'content':{'base64':'/w=='}}",
		("{'type':'result'," OUTCOME "}"),
	};
	cleanup_buf struct buf agent = TEST_BUF;

	(void)state;
	say_a_whole_run(&agent);
	assert_lines(buf_span(&agent), &plain, wanted, ARRAY_LEN(wanted));
}

static void lines_are_cut_only_on_request_and_a_timeout_keeps_the_tail(void **state)
{
	static const char *const cut[] = {
		"{'type':'start'}",
		"{'data':'ab'}",
		"{'data':'\\n[... 2 bytes omitted ...]\\nef'}",
		("{'exit_code':null,'signal':9,'timed_out':true,'truncated':true,"
		 "'stdout_omitted_bytes':2}"),
	};
	static const char *const whole[] = { "{}", "{'data':'YWJjZGVm'}", "{'truncated':false}" };
	struct run_request request = { .max_output_bytes = 4, .max_output_given = true };
	cleanup_buf struct buf agent = TEST_BUF;

	(void)state;
	say(&agent, AGENT_STDOUT, "abcdef");
	assert_lines(buf_span(&agent), &request, cut, ARRAY_LEN(cut));
	request = (struct run_request){ .max_output_bytes = 4, .base64 = true };
	assert_lines(buf_span(&agent), &request, whole, ARRAY_LEN(whole));
}

static void long_strings_survive_being_encoded_in_pieces(void **state)
{
	(void)state;
	for (int round = 0; round < 8; round++) {
		struct run_request request = { .max_output_bytes = MIB, .collects = true };
		cleanup_buf struct buf agent = TEST_BUF, bytes = TEST_BUF;

		request.base64 = round & 1;
		put_random_text(&bytes, 50000 + random_below(3), round & 2);
		agent_put_data(&agent, AGENT_STDOUT, buf_span(&bytes));
		say_exit(&agent, 0, 0);
		say_file(&agent, "f", 0, buf_span(&bytes));
		say(&agent, AGENT_DONE, NULL);

		cleanup_json json_t *lines = reply_to(buf_span(&agent), 999, &request, false,
						      &problem);
		cleanup_json json_t *file = json_from_bytes(buf_span(&bytes));
		cleanup_json json_t *out = request.base64 ? json_from_base64(buf_span(&bytes)) :
							    json_from_lossy(buf_span(&bytes));
		json_t *reply = json_array_get(lines, 0);

		assert_true(json_equal(json_object_get(reply, "stdout"), out));
		assert_true(
			json_equal(json_object_get(json_object_get(reply, "files"), "f"), file));
	}
}

/* One letter for each message. */
static enum problem_code outcome_of(const char *letters, const struct run_request *request)
{
	cleanup_buf struct buf agent = TEST_BUF;

	for (; *letters; letters++) {
		static const char keys[] = "ofdezxshp";
		static const uint32_t types[] = { AGENT_STDOUT,	 AGENT_FILE,  AGENT_DATA,
						  AGENT_END,	 AGENT_DONE,  AGENT_EXIT,
						  AGENT_SKIPPED, AGENT_HELLO, AGENT_FAILED };
		static struct agent_msg m;

		memset(&m, 0, sizeof(m));
		m.type = types[strchr(keys, *letters) - keys];
		if (m.type == AGENT_FILE)
			m.file.path[0] = 'f';
		assert_int_equal(agent_put(&agent, &m), 0);
	}
	json_decref(reply_to(buf_span(&agent), SIZE_MAX, request, false, &problem));
	return problem.code;
}

static void messages_out_of_order_fail_the_run(void **state)
{
	static const char *const bad[] = {
		"z", "xx", "xo", "f", "s", "xd", "xe", "xfz", "xff", "h"
	};
	static const struct run_request no_collect = { .max_output_bytes = MIB };

	(void)state;
	assert_int_equal(outcome_of("ooxfddesz", &plain), NO_PROBLEM);
	for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
		assert_int_equal(outcome_of(bad[i], &plain), PROBLEM_SANDBOX_FAILED);
		assert_contains(problem.message, "out of order");
	}
	assert_int_equal(outcome_of("xfez", &no_collect), PROBLEM_SANDBOX_FAILED);
	assert_int_equal(outcome_of("p", &plain), PROBLEM_INVALID_REQUEST);
}

static enum problem_code outcome_of_files(size_t count, const char *end)
{
	cleanup_buf struct buf letters = TEST_BUF;

	put_text(&letters, "x");
	put_repeated(&letters, "fe", count);
	buf_put_string(&letters, end);
	return outcome_of((const char *)letters.data, &plain);
}

static void collected_files_are_bounded_in_count(void **state)
{
	(void)state;
	assert_int_equal(outcome_of_files(COLLECT_FILES_MAX, "sz"), NO_PROBLEM);
	assert_int_equal(outcome_of_files(COLLECT_FILES_MAX, "ssz"), PROBLEM_SANDBOX_FAILED);
	assert_int_equal(outcome_of_files(COLLECT_FILES_MAX + 1, "z"), PROBLEM_SANDBOX_FAILED);
	assert_contains(problem.message, "4096");
}

static void collected_files_are_bounded_in_size(void **state)
{
	cleanup_buf struct buf agent = TEST_BUF, content = TEST_BUF;

	(void)state;
	put_repeated(&content, "a", MIB);
	say_exit(&agent, 0, 0);
	say_file(&agent, "f", 0, span_text(""));
	for (size_t i = 0; i < COLLECT_BYTES_MAX / MIB; i++)
		say_file(&agent, "f", 0, buf_span(&content));

	size_t full = agent.len;

	say(&agent, AGENT_DONE, NULL);
	json_decref(reply_to(buf_span(&agent), SIZE_MAX, &plain, false, &problem));
	assert_int_equal(problem.code, NO_PROBLEM);
	agent.len = full;
	say_file(&agent, "g", 0, span_text("a"));
	assert_null(reply_to(buf_span(&agent), SIZE_MAX, &plain, false, &problem));
	assert_contains(problem.message, "67108864");
}

static void an_oversized_frame_is_refused_from_its_length(void **state)
{
	(void)state;
	assert_null(reply_to(span_text("\xff\xff\xff\xff"), 1, &plain, false, &problem));
	assert_contains(problem.message, "malformed");
}

static void damaged_replies_give_an_error_or_well_formed_json(void **state)
{
	(void)state;
	for (int round = 0; round < 2000; round++) {
		struct run_request request = { .max_output_bytes = random_below(8),
					       .max_output_given = random_below(2),
					       .base64 = random_below(2),
					       .collects = true };
		cleanup_buf struct buf agent = TEST_BUF;

		say_denied(&agent, "a.test", round % 2, 1);
		say_a_whole_run(&agent);
		damage(&agent);
		check_run_reply(buf_span(&agent), 1 + random_below(40), &request);
	}
}

static void refusals_are_merged_and_kept_at_a_timeout(void **state)
{
	static const char *const wanted[] = {
		"{'type':'start'}",
		"{'type':'denied','host':'a\\'\\ufffd','reason':'no\\n\\ufffd'}",
		"{'type':'denied','host':'::1','port':80}",
		("{'timed_out':true,'denied_omitted':5,'denied':["
		 "{'host':'a\\'\\ufffd','reason':'no\\n\\ufffd','count':4294967295},"
		 "{'host':'::1','port':80,'reason':'no\\n\\ufffd','count':1}]}"),
	};
	cleanup_buf struct buf agent = TEST_BUF;

	(void)state;
	say_denied(&agent, "a\"\xff", 0, 2);
	say_denied(&agent, "::1", 80, 0);
	say_denied(&agent, "a\"\xff", 0, UINT32_MAX);
	say_denied(&agent, "", 0, 5);
	assert_lines(buf_span(&agent), &plain, wanted, ARRAY_LEN(wanted));

	cleanup_json json_t *whole = reply_to(buf_span(&agent), 5, &plain, false, &problem);

	assert_members(json_array_get(whole, 0), wanted[3]);
}

static void refusals_are_bounded_and_end_with_the_command(void **state)
{
	cleanup_buf struct buf agent = TEST_BUF;

	(void)state;
	for (uint16_t port = 1; port <= DENIALS_MAX + 1; port++)
		say_denied(&agent, "a.test", port, 3);

	cleanup_json json_t *lines = reply_to(buf_span(&agent), 99, &plain, true, &problem);
	json_t *result = json_array_get(lines, 1 + DENIALS_MAX);

	assert_members(result, "{'type':'result','denied_omitted':3}");
	assert_int_equal(json_array_size(json_object_get(result, "denied")), DENIALS_MAX);
	say_exit(&agent, 0, 0);
	say_denied(&agent, "a.test", 1, 1);
	assert_null(reply_to(buf_span(&agent), 99, &plain, false, &problem));
	assert_contains(problem.message, "out of order");
}

static void failures_stand_beside_refusals_and_take_none_of_their_room(void **state)
{
	struct agent_msg m = { AGENT_DENIED, .denied = { "a.test", 0, "down", 2, true } };
	cleanup_buf struct buf agent = TEST_BUF;

	(void)state;
	for (m.denied.port = 1; m.denied.port <= DENIALS_MAX; m.denied.port++) {
		assert_int_equal(agent_put(&agent, &m), 0);
		say_denied(&agent, "a.test", m.denied.port, 1);
	}

	cleanup_json json_t *lines = reply_to(buf_span(&agent), 99, &plain, true, &problem);
	json_t *result = json_array_get(lines, 1 + DENIAL_ENTRIES_MAX);
	json_t *failures = json_object_get(result, "unreachable");

	assert_members(json_array_get(lines, 1), "{'type':'unreachable','port':1,'reason':'down'}");
	assert_members(result, "{'type':'result','denied_omitted':0}");
	assert_int_equal(json_array_size(json_object_get(result, "denied")), DENIALS_MAX);
	assert_int_equal(json_array_size(failures), FAILURES_MAX);
	assert_members(json_array_get(failures, 1), "{'host':'a.test','port':2,'count':2}");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_whole_reply_has_every_field),
		cmocka_unit_test(a_kill_for_memory_is_told),
		cmocka_unit_test(lines_never_split_a_character),
		cmocka_unit_test(lines_are_cut_only_on_request_and_a_timeout_keeps_the_tail),
		cmocka_unit_test(long_strings_survive_being_encoded_in_pieces),
		cmocka_unit_test(messages_out_of_order_fail_the_run),
		cmocka_unit_test(collected_files_are_bounded_in_count),
		cmocka_unit_test(collected_files_are_bounded_in_size),
		cmocka_unit_test(an_oversized_frame_is_refused_from_its_length),
		cmocka_unit_test(damaged_replies_give_an_error_or_well_formed_json),
		cmocka_unit_test(refusals_are_merged_and_kept_at_a_timeout),
		cmocka_unit_test(refusals_are_bounded_and_end_with_the_command),
		cmocka_unit_test(failures_stand_beside_refusals_and_take_none_of_their_room),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
