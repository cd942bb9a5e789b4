/* `kiln key` and `kiln plan`, and the key and the task that every command sends. */
#include "tests/support/test.h"

#include "cli/policy/plan_file.h"
#include "tests/cli/lab.h"

#define HEX32 "0123456789abcdef0123456789abcdef"
#define KEY "e2b_" HEX32 HEX32
#define MINTED "{\"id\":\"key_1\",\"key\":\"" KEY "\"}"
#define PLAN "steps:\n  - {command: [sleep, 1], cwd: /p}\n  - host: a.test\n"
#define STEPS "[{\"command\":[\"sleep\",\"1\"],\"cwd\":\"/p\"},{\"host\":\"a.test\"}]"
#define ROUNDS 3000

static void mint_prints_the_key_alone_and_checks_the_policy_first(void **state)
{
	(void)state;
	scratch_write("p", "cpus: 1\ncpu: 2\n", 0600);
	assert_int_equal(RUN(command_key_mint, "--policy", "p"), 1);
	assert_err("line 2");
	assert_int_equal(RUN(command_key_mint, "--policy", "p", "--policy", "q"), 2);
	assert_int_equal(RUN(command_key_revoke, KEY), 2);
	assert_null(strstr(scratch_read("err"), KEY));
	assert_false(mock_has_caller());
	scratch_write("p", "cpus: 1\n", 0600);

	pid_t child = START(command_key_mint, "--policy", "p", "--ttl", "15m", "--name", "n");

	assert_json(mock_request("POST /v1/keys"),
		    "{\"ttl_ms\":900000,\"name\":\"n\",\"policy\":\"cpus: 1\\n\"}");
	mock_document(201, MINTED);
	assert_int_equal(scratch_wait(child), 0);
	assert_string_equal(scratch_read("out"), KEY "\n");
	assert_err("key_1");
}

static const char *head_of_list(const char *const *words)
{
	static char head[1024];
	pid_t child = scratch_start(&command_key_ls, -1, -1, words);

	snprintf(head, sizeof(head), "%s", mock_accept());
	mock_document(200, "{\"keys\":[]}");
	assert_int_equal(scratch_wait(child), 0);
	return head;
}

static void key_and_task_go_with_a_request_and_a_mangled_key_stops_it(void **state)
{
	(void)state;
	setenv("KILN_TASK", "a", 1);
	setenv("KILN_API_KEY", KEY, 1);
	assert_contains(head_of_list(WORDS("-q")), "\r\nX-API-Key: " KEY "\r\nKiln-Task: a");
	assert_contains(head_of_list(WORDS("--task", "b c", "-q")), "Kiln-Task: b c");
	assert_contains(head_of_list(WORDS("-q", "--task=d")), "Kiln-Task: d");
	setenv("KILN_API_KEY", "e2b_" HEX32 "01234567", 1);
	assert_null(strstr(head_of_list(WORDS("-q")), "X-API-Key"));
	assert_int_equal(RUN(command_key_ls, "--task", "a\r\nX: y"), 2);
	assert_int_equal(RUN(command_key_ls, "--task"), 2);
	setenv("KILN_API_KEY", KEY "\r", 1);
	assert_int_equal(RUN(command_key_ls, "-q"), 1);
	assert_err("KILN_API_KEY is neither");
	unsetenv("KILN_API_KEY");
	setenv("KILN_TASK", "a\nb", 1);
	assert_int_equal(RUN(command_key_ls, "-q"), 1);
	unsetenv("KILN_TASK");
	assert_false(mock_has_caller());
}

static void plan_as_people_save_it_is_sent_and_its_verdict_is_the_status(void **state)
{
	static const struct {
		const char *file, *verdict;
		int status;
	} cases[] = {
		{ PLAN, "allow", 0 },
		{ "\357\273\277# mine\r\nsteps:\r\n\r\n- command: [sleep, '1']\r\n  cwd: /p\r\n- host: a.test",
		  "ask", 4 },
		{ "{\"steps\": " STEPS "}", "deny", 3 },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		scratch_write("p", cases[i].file, 0600);

		pid_t child = START(command_plan, "p");

		assert_json(mock_request("POST /v1/plans"), "{\"mint\":false,\"steps\":" STEPS "}");
		mock_json(json_pack("{s:s,s:[{s:s,s:s,s:s}]}", "verdict", cases[i].verdict, "steps",
				    "host", "a.test:443", "verdict", cases[i].verdict, "rule",
				    "r\033[2J"));
		assert_int_equal(scratch_wait(child), cases[i].status);
		assert_out("{\"host\": \"a.test:443\"}\n            r\\x1b[2J\n");
	}
	scratch_write("p", PLAN "  - comand: ls\n", 0600);
	assert_int_equal(RUN(command_plan, "p"), 1);
	assert_err("p: line 4");
}

static void damaged_plan_is_steps_or_a_message(void **state)
{
	size_t read = 0;

	(void)state;
	for (int i = 0; i < ROUNDS; i++) {
		cleanup_json json_t *steps = NULL;
		struct error err = { "" };
		char text[] = PLAN;

		text[random_below(sizeof(text))] = (char)random_below(256);

		int r = plan_file_parse(span_of(text, sizeof(text) - 1 - random_below(4)), &steps,
					&err);

		assert_true(r == 0 ? json_array_size(steps) > 0 : !steps && err.text[0]);
		read += r == 0;
	}
	assert_true(read > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LAB_TEST(mint_prints_the_key_alone_and_checks_the_policy_first),
		LAB_TEST(key_and_task_go_with_a_request_and_a_mangled_key_stops_it),
		LAB_TEST(plan_as_people_save_it_is_sent_and_its_verdict_is_the_status),
		LAB_TEST(damaged_plan_is_steps_or_a_message),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
