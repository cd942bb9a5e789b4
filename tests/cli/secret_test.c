/* `kiln secret`. */
#include "tests/support/test.h"

#include <poll.h>
#include <pty.h>
#include <signal.h>

#include "cli/policy/secret_value.h"
#include "lib/file.h"
#include "tests/cli/lab.h"

#define STORED "{\"name\":\"a\",\"version\":1}"

static void file_as_people_save_it_gives_the_bare_value(void **state)
{
	static const char *const files[] = { "a b", "a b\n", "a b\r\n", "\357\273\277a b\r\n" };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(files); i++) {
		scratch_write("v", files[i], 0600);

		pid_t child = START(command_secret_set, "a", "--host", "a.test", "--host",
				    "GET b.test/x", "--ttl", "30d", "--header", "X-Key", "--tenant",
				    "t u", "--from-file", "v");

		assert_json(mock_request("PUT /v1/secrets/a?tenant=t%20u"),
			    "{\"hosts\":[\"a.test\",\"GET b.test/x\"],\"ttl_ms\":2592000000,"
			    "\"header\":\"X-Key\",\"value\":\"a b\"}");
		mock_document(200, STORED);
		assert_int_equal(scratch_wait(child), 0);
	}
}

static void mistakes_are_found_here_and_no_value_is_shown(void **state)
{
	static const char *const files[][2] = {
		{ "hunter\n\n", "byte 7 is a line break" },
		{ "\xff\xfehunter", "not UTF-8" },
		{ "\n", "is empty" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(files); i++) {
		scratch_write("v", files[i][0], 0600);
		assert_int_equal(RUN(command_secret_set, "a", "--from-file", "v"), 1);
		assert_err(files[i][1]);
		assert_null(strstr(scratch_read("err"), "hunter"));
	}
	assert_int_equal(RUN(command_secret_set, "a", "hunter"), 2);
	assert_null(strstr(scratch_read("err"), "hunter"));
	assert_int_equal(RUN(command_secret_set, "a=hunter"), 2);
	assert_null(strstr(scratch_read("err"), "hunter"));
	assert_int_equal(RUN(command_secret_set, "a", "--host", "*"), 2);
	assert_int_equal(RUN(command_secret_rm, "../node/config"), 2);
	assert_int_equal(RUN(command_secret_set, "a", "--from-file", "/dev/zero"), 1);
	assert_err("over 16 KiB");
	assert_false(mock_has_caller());
}

static bool echoes(int terminal)
{
	struct termios modes;

	assert_int_equal(tcgetattr(terminal, &modes), 0);
	return modes.c_lflag & ECHO;
}

static pid_t await_prompt(int terminal)
{
	pid_t child = scratch_start(&command_secret_set, terminal, -1, WORDS("a"));

	scratch_await("err", "not shown");
	assert_false(echoes(terminal));
	return child;
}

static void terminal_shows_nothing_takes_a_long_line_and_is_put_back(void **state)
{
	cleanup_close int keys = -1, terminal = -1;
	char line[6000];

	(void)state;
	assert_int_equal(openpty(&keys, &terminal, NULL, NULL, NULL), 0);
	memset(line, 'x', sizeof(line));

	pid_t child = await_prompt(terminal);

	assert_int_equal(write_all(keys, line, sizeof(line)), 0);
	assert_int_equal(write_all(keys, "\xc3\xa9\x7f\r", 4), 0);
	assert_true(
		span_equal(json_span(json_object_get(mock_request("PUT /v1/secrets/a"), "value")),
			   span_of(line, sizeof(line))));
	mock_document(200, STORED);
	assert_int_equal(scratch_wait(child), 0);
	assert_int_equal(poll(&(struct pollfd){ keys, POLLIN, 0 }, 1, 0), 0);
	assert_true(echoes(terminal));

	child = await_prompt(terminal);
	kill(child, SIGTERM);
	assert_int_equal(scratch_wait(child), 128 + SIGTERM);
	assert_true(echoes(terminal));
}

static void ls_reads_all_pages_and_shows_them_harmlessly(void **state)
{
	(void)state;

	pid_t child = START(command_secret_ls, NULL);

	mock_answer("GET /v1/secrets", 200,
		    "{\"next\":\"a\",\"secrets\":[{\"name\":\"a\",\"version\":2,\"header\":\"H\","
		    "\"hosts\":[\"x\",\"y\\u001b\"],\"expires_at\":\"2001-01-01T00:00:00.5Z\"}]}");
	mock_answer_next("GET /v1/secrets?after=a", 200,
			 "{\"next\":null,\"secrets\":[{\"name\":\"b\",\"damaged\":true}]}");
	assert_int_equal(scratch_wait(child), 0);
	assert_out("a           2  expired  tenant    H for x; y\\x1b\nb     damaged");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LAB_TEST(file_as_people_save_it_gives_the_bare_value),
		LAB_TEST(mistakes_are_found_here_and_no_value_is_shown),
		LAB_TEST(terminal_shows_nothing_takes_a_long_line_and_is_put_back),
		LAB_TEST(ls_reads_all_pages_and_shows_them_harmlessly),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
