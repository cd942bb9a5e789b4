/* `kiln create`, `ls`, `timeout`, `kill` and `logs`, and the parsers of all sandbox commands. */
#include "tests/support/test.h"

#include "cli/storage/place.h"
#include "cli/terminal/escape.h"
#include "cli/terminal/text.h"
#include "lib/util.h"
#include "tests/cli/lab.h"
#include "tests/cli/sandbox_laws.h"

#define GONE "{\"code\":\"sandbox_not_found\",\"message\":\"gone\\u001b[2J\"}"
#define ENTRY(seq, pid, kind, text)                                                                \
	"{\"seq\":" #seq ",\"time\":\"T\",\"pid\":" #pid ",\"kind\":\"" kind "\",\"text\":\"" text \
	"\"}"

static void create_sends_its_options_and_prints_only_an_id(void **state)
{
	(void)state;

	pid_t child = START(command_create, "-t", "tiny", "--timeout", "2h", "-e", "A=b=c", "-m",
			    "k=", "--private");

	assert_json(mock_request("POST /v1/sandboxes"),
		    "{\"template\":\"tiny\",\"timeout_ms\":7200000,\"env\":{\"A\":\"b=c\"},"
		    "\"metadata\":{\"k\":\"\"},\"private\":true}");
	mock_document(201, "{\"id\":\"n1\",\"access_token\":\"secret\"}");
	assert_int_equal(scratch_wait(child), 0);
	assert_string_equal(scratch_read("out"), "n1\n");

	child = START(command_create, NULL);
	mock_answer("POST /v1/sandboxes", 201, "{\"id\":\"a; b\"}");
	assert_int_equal(scratch_wait(child), 1);
	assert_string_equal(scratch_read("out"), "");
}

static void create_asks_for_hosts_and_secrets_once_they_are_sound(void **state)
{
	(void)state;

	pid_t child = START(command_create, "--allow", "GET a.test", "--allow", "preset:default",
			    "--secret", "a", "--secret", "b=B");

	assert_json(mock_request("POST /v1/sandboxes"),
		    "{\"env\":{},\"metadata\":{},"
		    "\"network\":{\"allow\":[\"GET a.test\",\"preset:default\"]},"
		    "\"secrets\":[{\"name\":\"a\"},{\"name\":\"b\",\"variable\":\"B\"}]}");
	mock_document(201, "{\"id\":\"n1\"}");
	assert_int_equal(scratch_wait(child), 0);

	assert_int_equal(scratch_wait(START(command_create, "--allow", "a.test:0")), EXIT_USAGE);
	assert_err("--allow \"a.test:0\": a port is");
	assert_int_equal(scratch_wait(START(command_create, "--secret", "a=sk-hush")), EXIT_USAGE);
	assert_null(strstr(scratch_read("err"), "hush"));
}

static void network_is_shown_harmlessly_and_replaced(void **state)
{
	(void)state;

	pid_t child = START(command_network, "n1");

	mock_answer("GET /v1/sandboxes/n1/network", 200,
		    "{\"allow\":[\"a\\u0007\",\"preset:default\"],\"default\":[\"b\"],"
		    "\"secrets\":[{\"name\":\"k\",\"variable\":\"K\"}],"
		    "\"limits\":{\"connections\":5,\"bytes_out\":null}}");
	assert_int_equal(scratch_wait(child), 0);
	assert_string_equal(scratch_read("out"),
			    "allow   a\\x07\nallow   preset:default\n"
			    "default b\nsecret  k in $K\nlimit   connections 5\n");

	child = START(command_network, "n1", "--none");
	assert_json(mock_request("PUT /v1/sandboxes/n1/network"), "{\"allow\":[]}");
	mock_document(200, "{\"allow\":[]}");
	assert_int_equal(scratch_wait(child), 0);
	assert_string_equal(scratch_read("out"), "allow   nothing\n");
	assert_int_equal(scratch_wait(START(command_network, "n1", "--none", "--allow", "a")),
			 EXIT_USAGE);
}

static void ls_reads_all_pages_and_shows_them_harmlessly(void **state)
{
	(void)state;

	static const char *const forms[][2] = {
		{ "-ttiny",
		  "a   tiny      running     1     64M       ?       0s  k\\x0a=\\x1b[2J\\xc2\\x9b\nb\\x07 " },
		{ "-q", "a\nb\\x07\n" },
		{ "--json", "\"k\\n\": \"\\u001B[2J\\u009B\"" },
	};

	for (size_t i = 0; i < ARRAY_LEN(forms); i++) {
		pid_t child = START(command_ls, "-t", "tiny", "-m", "a b=&", "-m",
				    "c=", forms[i][0]);

		mock_answer(
			"GET /v1/sandboxes?metadata=a%20b%3D%26&metadata=c%3D&template=tiny", 200,
			"{\"next\":\"1&\",\"sandboxes\":[{\"id\":\"a\",\"template\":\"tiny\",\"cpus\":1,"
			"\"state\":\"running\","
			"\"memory_bytes\":67108864,\"ends_at\":\"2001-01-01T00:00:00.5Z\","
			"\"metadata\":{\"k\\n\":\"\\u001b[2J\\u009b\"}}]}");
		mock_answer_next(
			"GET /v1/sandboxes?metadata=a%20b%3D%26&metadata=c%3D&template=tiny&after=1%26",
			200, "{\"next\":null,\"sandboxes\":[{\"id\":\"b\\u0007\"}]}");
		assert_int_equal(scratch_wait(child), 0);
		assert_out(forms[i][1]);
	}
}

static void kill_goes_on_after_a_refusal_and_a_closed_connection(void **state)
{
	(void)state;

	pid_t child = START(command_kill, "a", "b", "--json", "c");

	mock_answer("DELETE /v1/sandboxes/a", 404, GONE);
	mock_next("DELETE /v1/sandboxes/b");
	mock_send("HTTP/1.1 204 X\r\nConnection: close\r\n\r\n");
	mock_answer("DELETE /v1/sandboxes/c", 204, "");
	assert_int_equal(scratch_wait(child), 1);
	assert_string_equal(scratch_read("err"),
			    "kiln: cannot kill a: gone\\x1b[2J (sandbox_not_found)\n");
	assert_out("\"id\": \"c\",\n    \"killed\": true");
}

static void timeout_is_counted_from_now(void **state)
{
	(void)state;

	pid_t child = START(command_timeout, "a", "90");

	assert_json(mock_request("POST /v1/sandboxes/a/timeout"), "{\"timeout_ms\":90000}");
	mock_document(200, "{\"ends_at\":\"then\"}");
	assert_int_equal(scratch_wait(child), 0);
	assert_string_equal(scratch_read("out"), "a ends at then\n");
}

static void logs_are_followed_through_a_restart_to_the_end(void **state)
{
	(void)state;

	pid_t child = START(command_logs, "a", "-f");

	mock_answer("GET /v1/sandboxes/a/logs?after=0&wait_ms=0", 200,
		    "{\"entries\":[" ENTRY(3, null, "event", "up") "," ENTRY(4, 7, "stdout",
									     "a\\r\\nb") "]}");
	mock_next("GET /v1/sandboxes/a/logs?after=4&wait_ms=10000");
	mock_answer("GET /v1/sandboxes/a/logs?after=4&wait_ms=10000", 200,
		    "{\"entries\":[" ENTRY(5, 7, "stdout", "c\\u001b\\r.") "," ENTRY(6, 8, "stdout",
										     "d") "]}");
	mock_answer_next("GET /v1/sandboxes/a/logs?after=6&wait_ms=10000", 404, GONE);
	assert_int_equal(scratch_wait(child), 0);
	assert_string_equal(scratch_read("out"),
			    "T     - event   up\nT     7 stdout  a\n"
			    "T     7 stdout  bc\\x1b\\x0d.\nT     8 stdout  d\n");
	assert_string_equal(scratch_read("err"), "kiln: the sandbox no longer has entries 1 to 2\n"
						 "kiln: the sandbox has ended\n");

	child = START(command_logs, "a", "-f");
	mock_answer("GET /v1/sandboxes/a/logs?after=0&wait_ms=0", 404, GONE);
	assert_int_equal(scratch_wait(child), 1);
}

static void mistakes_are_refused_before_connecting(void **state)
{
	(void)state;

	static const struct {
		const struct command *command;
		const char *words[5], *said;
	} cases[] = {
		{ &command_create, { "--timeout", "169h" }, "up to 168h" },
		{ &command_create, { "-m", "=x" }, "NAME=VALUE" },
		{ &command_ls, { "-m", "x" }, "NAME=VALUE" },
		{ &command_kill, { NULL }, "give a sandbox's id" },
		{ &command_kill, { "a", "../node" }, "is not a sandbox's id" },
		{ &command_timeout, { "a", "0" }, "above 0" },
		{ &command_logs, { "a", "b" }, "unexpected argument" },
		{ &command_exec, { "a" }, "name a sandbox and a command" },
		{ &command_exec, { "-d", "--get=x", "a", "ls" }, "neither -i nor --get" },
		{ &command_shell, { "a?" }, "is not a sandbox's id" },
		{ &command_cp, { "a", "b" }, "must be ID:PATH" },
		{ &command_cp, { "a:x", "b:y" }, "both sides" },
		{ &command_cp, { "-", "x", "b:y" }, "the only source" },
		{ &command_cp, { "--json", "a:x", "-" }, "both a file and --json" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(scratch_wait(
					 scratch_start(cases[i].command, -1, -1, cases[i].words)),
				 cases[i].command->failure_status ?: EXIT_USAGE);
		assert_err(cases[i].said);
	}
	assert_false(mock_has_caller());
}

static void operands_of_cp_give_a_sandbox_and_a_name(void **state)
{
	(void)state;

	static const char *const cases[][3] = {
		{ "n1:/a/b:c//", "n1", "b:c" }, { "./n1:a", "", "n1:a" }, { "a.b:c", "", "a.b:c" },
		{ "n1:d/.", "n1", "" },		{ "n1:/", "n1", "" },	  { "..", "", "" },
		{ "n1:~/", "n1", "home" },	{ "n1:a/~", "n1", "~" },  { ":a", "", ":a" },
	};
	char name[NAME_MAX + 1];

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct place place = place_of_word(cases[i][0]);

		assert_string_equal(place.id, cases[i][1]);
		assert_int_equal(place_name(&place, name), 0);
		assert_string_equal(name, cases[i][2]);
	}
}

static void only_a_tilde_that_starts_a_line_escapes(void **state)
{
	(void)state;

	static const char *const cases[][3] = {
		{ "a~.", "a~." },
		{ "~/x\r~~.", "~/x\r~." },
		{ "~\r~.b", "~\r", "leaves" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct escape escape = {};
		char out[16] = "";

		escape_filter(&escape, span_text(cases[i][0]), (uint8_t *)out);
		assert_string_equal(out, cases[i][1]);
		assert_int_equal(escape.leaves, cases[i][2] != NULL);
	}
}

static void times_are_read_and_rounded(void **state)
{
	(void)state;

	time_t when;

	assert_int_equal(text_parse_time("2001-09-09T01:46:40.999Z", &when), 0);
	assert_int_equal(when, 1000000000);
	assert_int_equal(text_parse_time("2001-09-09T01:46:40+01:00", &when), -EINVAL);
	assert_string_equal(text_duration(299).text, "4m59s");
	assert_string_equal(text_duration(3600).text, "1h00m");
	assert_string_equal(text_duration(604799).text, "6d23h");
}

static void parsers_keep_their_laws_for_random_text(void **state)
{
	(void)state;

	static const char alphabet[] = "a1..//::~~\r\n-% \033\0\xc3\xa9\xff";
	uint8_t text[NAME_MAX + 8];

	for (int round = 0; round < 3000; round++) {
		size_t len = random_below(round % 16 ? 8 : sizeof(text));

		for (size_t i = 0; i < len; i++)
			text[i] = alphabet[random_below(round % 32 ? sizeof(alphabet) : 2)];
		sandbox_laws_check(span_of(text, len));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LAB_TEST(create_sends_its_options_and_prints_only_an_id),
		LAB_TEST(create_asks_for_hosts_and_secrets_once_they_are_sound),
		LAB_TEST(network_is_shown_harmlessly_and_replaced),
		LAB_TEST(ls_reads_all_pages_and_shows_them_harmlessly),
		LAB_TEST(kill_goes_on_after_a_refusal_and_a_closed_connection),
		LAB_TEST(timeout_is_counted_from_now),
		LAB_TEST(logs_are_followed_through_a_restart_to_the_end),
		LAB_TEST(mistakes_are_refused_before_connecting),
		cmocka_unit_test(operands_of_cp_give_a_sandbox_and_a_name),
		cmocka_unit_test(only_a_tilde_that_starts_a_line_escapes),
		cmocka_unit_test(times_are_read_and_rounded),
		cmocka_unit_test(parsers_keep_their_laws_for_random_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
