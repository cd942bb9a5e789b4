#include <stdio.h>

#include "supervisor/gateway/run/run_input.h"
#include "tests/gateway/script.h"

static struct problem problem;
static struct run_input input;

static enum problem_code feed(struct span body, bool by_lines)
{
	run_input_done(&input);
	run_input_init(&input, by_lines);
	return run_input_feed(&input, body, true, &problem) == 0 ? NO_PROBLEM : problem.code;
}

static const struct {
	const char *body, *frames;
	bool by_lines;
} valid[] = {
	{ "{'argv':['a','','b']}", "EXEC(a  b;) END", false },
	{ "\xef\xbb\xbf{\r\n'argv':['a'],\r\n'code':null,'env':null,'stdin':null}\r\n",
	  "EXEC(a;) END", false },
	{ "{'code':'1\\u00002','language':'python','stdin':'in'}",
	  "PUT(.kiln-code.py;644) DATA(1<00>2) END EXEC(python3 .kiln-code.py;) DATA(in) END",
	  false },
	{ "{'code':'','language':'javascript'}",
	  "PUT(.kiln-code.js;644) END EXEC(node .kiln-code.js;) END", false },
	{ "{'argv':['a'],'user':'u','cwd':'/w','env':{'A':'1','B':'','C':null},'collect':['x','*']}",
	  "CONTEXT(u;/w;A=1 B=) EXEC(a;x *) END", false },
	{ "{'argv':['a'],'files':{'t':'x','b':{'base64':'/w=='},'m':{'text':'y','mode':493}}}",
	  "PUT(t;644) DATA(x) END PUT(b;644) DATA(<ff>) END PUT(m;755) DATA(y) END EXEC(a;) END",
	  false },
	{ "\n{'argv':['a'],'stdin':'1'}\r\n\r\n{'stdin':'2'}\n{}\n{'stdin':{'base64':'AA=='}}",
	  "EXEC(a;) DATA(1) DATA(2) DATA(<00>) END", true },
};

static void requests_become_frames(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(valid); i++) {
		assert_int_equal(feed(span_text(quoted(valid[i].body)), valid[i].by_lines),
				 NO_PROBLEM);
		assert_string_equal(describe(buf_span(&input.frames)), valid[i].frames);
	}
}

static void options_have_defaults_and_take_their_limits(void **state)
{
	const struct run_request *r = &input.request;

	(void)state;
	assert_int_equal(feed(span_text(quoted("{'argv':['a','b']}")), false), NO_PROBLEM);
	assert_true(r->timeout_ms == 60000 && r->max_output_bytes == MIB);
	assert_false(r->max_output_given || r->base64 || r->collects || r->template[0]);
	assert_string_equal(r->command, "a b");

	const char *body =
		"{'code':'x','language':'sh','template':'t','timeout_ms':86400000.0,"
		"'max_output_bytes':16777216,'output_encoding':'base64','collect':['f']}";

	assert_int_equal(feed(span_text(quoted(body)), false), NO_PROBLEM);
	assert_true(r->timeout_ms == 86400000 && r->max_output_bytes == 16 * MIB);
	assert_true(r->max_output_given && r->base64 && r->collects);
	assert_string_equal(r->template, "t");
	assert_string_equal(r->command, "sh x");
}

static void assert_refused(const char *body, enum problem_code code, const char *words)
{
	if (feed(span_text(quoted(body)), strchr(body, '\n')) != code)
		fail_msg("%s is not refused with code %d", body, code);
	assert_contains(problem.message, words);
}

static void bad_values_are_refused_by_name(void **state)
{
	static const char *const cases[][2] = {
		{ "'code':'x'", "not both" },
		{ "'language':'sh'", "language" },
		{ "'template':''", "template" },
		{ "'template':1", "template" },
		{ "'user':'a\\u0000b'", "user" },
		{ "'cwd':[]", "cwd" },
		{ "'timeout_ms':0", "timeout_ms" },
		{ "'timeout_ms':1.5", "timeout_ms" },
		{ "'timeout_ms':'1'", "timeout_ms" },
		{ "'timeout_ms':86400001", "86400000" },
		{ "'timeout_ms':99999999999999999999999", "timeout_ms" },
		{ "'max_output_bytes':-1", "max_output_bytes" },
		{ "'max_output_bytes':16777217", "16777216" },
		{ "'output_encoding':'hex'", "output_encoding" },
		{ "'env':[]", "env" },
		{ "'env':{'A':1}", "env[\"A\"]" },
		{ "'env':{'A=B':''}", "A=B" },
		{ "'env':{'':''}", "env" },
		{ "'stdin':1", "stdin" },
		{ "'stdin':{}", "stdin.base64" },
		{ "'stdin':{'base64':'a'}", "stdin.base64" },
		{ "'files':[]", "files" },
		{ "'files':{'':''}", "path" },
		{ "'files':{'f':1}", "files[\"f\"]" },
		{ "'files':{'f':{'text':1}}", "files[\"f\"]" },
		{ "'files':{'f':{'text':'','base64':''}}", "files[\"f\"]" },
		{ "'files':{'f':{'base64':'!!!!'}}", "files[\"f\"].base64" },
		{ "'files':{'f':{'text':'','mode':4096}}", "files[\"f\"].mode" },
		{ "'collect':'f'", "collect" },
		{ "'collect':['f','']", "collect[1]" },
	};
	char body[256];

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		snprintf(body, sizeof(body), "{'argv':['a'],%s}", cases[i][0]);
		assert_refused(body, PROBLEM_INVALID_REQUEST, cases[i][1]);
	}
	assert_refused("{}", PROBLEM_INVALID_REQUEST, "argv or code");
	assert_refused("[]", PROBLEM_INVALID_REQUEST, "object");
	assert_refused("{'argv':[]}", PROBLEM_INVALID_REQUEST, "argv");
	assert_refused("{'argv':'ls'}", PROBLEM_INVALID_REQUEST, "argv");
	assert_refused("{'argv':['']}", PROBLEM_INVALID_REQUEST, "argv[0]");
	assert_refused("{'argv':['a','\\u0000']}", PROBLEM_INVALID_REQUEST, "argv[1]");
	assert_refused("{'code':'x'}", PROBLEM_INVALID_REQUEST, "language");
	assert_refused("{'code':1,'language':'sh'}", PROBLEM_INVALID_REQUEST, "code");
}

static void bad_json_and_unknown_fields_have_their_own_codes(void **state)
{
	(void)state;
	assert_refused("", PROBLEM_INVALID_JSON, "empty");
	assert_refused("{'argv':['a']} x", PROBLEM_INVALID_JSON, "column 16");
	assert_refused("{'argv':['a'],'argv':['b']}", PROBLEM_INVALID_JSON, "duplicate");
	assert_refused("{'argv':['\xff']}", PROBLEM_INVALID_JSON, "0xff");
	assert_refused("{'timeout':1}", PROBLEM_UNKNOWN_FIELD, "\"timeout\"");
	assert_refused("{'argv':['a'],'stdin':{'text':''}}", PROBLEM_UNKNOWN_FIELD, "in stdin");
	assert_refused("{'files':{'f':{'owner':1}}}", PROBLEM_UNKNOWN_FIELD, "\"owner\"");
	assert_refused("{'argv':['a']}\n{'argv':['a']}", PROBLEM_UNKNOWN_FIELD, "after the first");
}

static enum problem_code feed_padded(const char *start, const char *unit, size_t times,
				     const char *end)
{
	cleanup_buf struct buf body = TEST_BUF;

	put_text(&body, quoted(start));
	put_repeated(&body, unit, times);
	put_text(&body, quoted(end));
	return feed(buf_span(&body), true);
}

static void sizes_pass_at_the_limit_and_fail_one_past_it(void **state)
{
	static const struct {
		const char *start, *end;
		size_t room;
		enum problem_code code;
		const char *words;
	} cases[] = {
		{ "{'argv':['", "']}", AGENT_STRINGS_MAX - 1, PROBLEM_INVALID_REQUEST, "524288" },
		{ "{'argv':['a'],'env':{'A':'", "'}}", AGENT_STRINGS_MAX - 3,
		  PROBLEM_INVALID_REQUEST, "524288" },
		{ "{'argv':['a'],'template':'", "'}", 127, PROBLEM_INVALID_REQUEST, "127" },
		{ "{'argv':['a'],'user':'", "'}", 32, PROBLEM_INVALID_REQUEST, "32" },
		{ "{'argv':['a'],'files':{'", "':''}}", 4095, PROBLEM_INVALID_REQUEST, "4095" },
		{ "{'argv':['a'],'collect':['", "']}", 4095, PROBLEM_INVALID_REQUEST, "4095" },
		{ "{'argv':['a']}\n{'stdin':'", "'}", MIB - 12, PROBLEM_TOO_LARGE, "1048576" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(feed_padded(cases[i].start, "a", cases[i].room, cases[i].end),
				 NO_PROBLEM);
		assert_int_equal(feed_padded(cases[i].start, "a", cases[i].room + 1, cases[i].end),
				 cases[i].code);
		assert_contains(problem.message, cases[i].words);
	}
}

static void a_body_is_held_up_to_its_limit(void **state)
{
	cleanup_buf struct buf body = TEST_BUF;

	(void)state;
	put_repeated(&body, "a", RUN_BODY_MAX);
	run_input_done(&input);
	run_input_init(&input, false);
	assert_int_equal(run_input_feed(&input, buf_span(&body), false, &problem), 0);
	assert_true(run_input_feed(&input, span_text("a"), false, &problem) < 0);
	assert_int_equal(problem.code, PROBLEM_TOO_LARGE);
	assert_contains(problem.message, "67108864");
}

static enum problem_code feed_files(size_t count)
{
	cleanup_buf struct buf body = TEST_BUF;
	char entry[64];

	put_text(&body, quoted("{'argv':['a'],'files':{"));
	for (size_t i = 0; i < count; i++) {
		snprintf(entry, sizeof(entry), "%s'%zu':{'text':'','mode':1}", i ? "," : "", i);
		put_text(&body, quoted(entry));
	}
	put_text(&body, "}}");
	return feed(buf_span(&body), false);
}

static void counts_and_expansion_are_bounded(void **state)
{
	(void)state;
	assert_int_equal(feed_files(RUN_FILES_MAX), NO_PROBLEM);
	assert_int_equal(feed_files(RUN_FILES_MAX + 1), PROBLEM_INVALID_REQUEST);
	assert_contains(problem.message, "16384");
	assert_int_equal(feed_padded("{'argv':[", "\"a\",", 200000, "'a']}"), NO_PROBLEM);
	assert_int_equal(feed_padded("{'argv':[", "[],", 1000000, "[]]}"), PROBLEM_TOO_LARGE);
	assert_int_equal(feed_padded("{'argv':", "[", 100000, ""), PROBLEM_INVALID_JSON);
}

static void the_record_is_cut_between_characters(void **state)
{
	(void)state;
	assert_int_equal(feed_padded("{'argv':['a','", "€", 1000, "','b']}"), NO_PROBLEM);
	assert_true(strlen(input.request.command) > 1020);
	assert_true(utf8_valid(span_text(input.request.command)));
}

static void damaged_requests_give_a_refusal_or_a_well_formed_run(void **state)
{
	(void)state;
	for (int round = 0; round < 5000; round++) {
		size_t i = random_below(ARRAY_LEN(valid));
		cleanup_buf struct buf body = TEST_BUF;

		put_text(&body, quoted(valid[i].body));
		damage(&body);
		check_run_input(buf_span(&body), 1 + random_below(40), valid[i].by_lines);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(requests_become_frames),
		cmocka_unit_test(options_have_defaults_and_take_their_limits),
		cmocka_unit_test(bad_values_are_refused_by_name),
		cmocka_unit_test(bad_json_and_unknown_fields_have_their_own_codes),
		cmocka_unit_test(sizes_pass_at_the_limit_and_fail_one_past_it),
		cmocka_unit_test(a_body_is_held_up_to_its_limit),
		cmocka_unit_test(counts_and_expansion_are_bounded),
		cmocka_unit_test(the_record_is_cut_between_characters),
		cmocka_unit_test(damaged_requests_give_a_refusal_or_a_well_formed_run),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
