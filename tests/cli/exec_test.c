/* `kiln exec` and `kiln shell`, against a node that the test plays. */
#include "tests/support/test.h"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>

#include "cli/api/api.h"
#include "lib/clock.h"
#include "lib/file.h"
#include "lib/util.h"
#include "tests/cli/lab.h"

#define RESULT(fields) "{\"type\":\"result\"," fields "}\n"
#define DEADLINE_MS 60000

static const json_t *take_exec(void)
{
	mock_request("POST /v1/sandboxes/a/exec");
	mock_send("HTTP/1.1 200 OK\r\n\r\n{\"type\":\"start\",\"pid\":9}\n");
	return mock_line();
}

static void take_signal(bool first, int number)
{
	const json_t *body = (first ? mock_request :
				      mock_next)("POST /v1/sandboxes/a/processes/9/signal");

	assert_int_equal(json_count(body, "signal"), number);
	mock_document(204, "");
}

static void options_stand_on_either_side_of_the_id(void **state)
{
	(void)state;

	const char *const *const forms[] = { WORDS("-e", "A=b", "a", "--cwd", "c", "ls", "-t"),
					     WORDS("a", "-eA=b", "--cwd=c", "--", "ls", "-t"),
					     WORDS("-eA=b", "--cwd=c", "--", "a", "ls", "-t") };

	for (size_t i = 0; i < ARRAY_LEN(forms); i++) {
		pid_t child = scratch_start(&command_exec, -1, -1, forms[i]);

		assert_json(
			take_exec(),
			"{\"argv\":[\"ls\",\"-t\"],\"env\":{\"A\":\"b\"},\"cwd\":\"c\",\"files\":{},"
			"\"collect\":[],\"timeout_ms\":600000,\"output_encoding\":\"base64\"}");
		mock_send(RESULT("\"signal\":9,\"oom_killed\":true"));
		assert_int_equal(scratch_wait(child), 128 + SIGKILL);
		assert_err("ran out of memory");
		assert_false(mock_has_caller());
	}
}

static void detached_command_prints_its_pid(void **state)
{
	(void)state;

	pid_t child = START(command_exec, "-d", "a", "x");

	assert_json(
		mock_request("POST /v1/sandboxes/a/exec"),
		"{\"argv\":[\"x\"],\"env\":{},\"files\":{},\"timeout_ms\":0,\"background\":true}");
	mock_document(200, "{\"pid\":9}");
	assert_int_equal(scratch_wait(child), 0);
	assert_string_equal(scratch_read("out"), "9\n");
}

static void json_joins_the_output_to_the_result(void **state)
{
	(void)state;

	pid_t child = START(command_exec, "--json", "a", "x");

	take_exec();
	mock_send(
		"{\"type\":\"stdout\",\"data\":\"a\"}\n{\"type\":\"stdout\",\"data\":\"\\u001b\"}\n" RESULT(
			"\"exit_code\":3"));
	assert_int_equal(scratch_wait(child), 3);

	cleanup_json json_t *printed = json_loads(scratch_read("out"), 0, NULL);

	assert_json(printed, "{\"exit_code\":3,\"stdout\":\"a\\u001b\",\"stderr\":\"\"}");
}

/* What is left of the command is killed, whether it ends, is signalled again, or does neither. */
static void signal_is_passed_on_and_followed_by_a_kill(void **state)
{
	(void)state;

	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };

	for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
		signal(numbers[i], SIG_DFL);

		pid_t child = START(command_exec, "a", "x");

		take_exec();
		assert_null(mock_line());
		kill(child, numbers[i]);
		mock_switch();
		take_signal(true, numbers[i]);
		mock_switch();
		if (i == 0)
			mock_send("{\"type\":\"stdout\",\"data\":\"aGkK\"}\n" RESULT(
				"\"exit_code\":0"));
		else if (i == 1)
			kill(child, SIGTERM);
		mock_switch();
		take_signal(false, SIGKILL);
		assert_int_equal(scratch_wait(child), 128 + numbers[i]);
		assert_string_equal(scratch_read("out"), i == 0 ? "hi\n" : "");
	}
}

static void signal_that_is_not_answered_does_not_hold_up_the_kill(void **state)
{
	(void)state;

	pid_t child = START(command_exec, "a", "x");

	take_exec();
	assert_null(mock_line());

	uint64_t began_ms = monotonic_ms();

	kill(child, SIGTERM);
	mock_switch();
	mock_request("POST /v1/sandboxes/a/processes/9/signal");
	assert_true(mock_sees_hangup());
	assert_true(monotonic_ms() - began_ms < API_WAIT_MS);
	take_signal(true, SIGKILL);
	assert_int_equal(scratch_wait(child), 128 + SIGTERM);
}

static void stalled_or_closed_output_does_not_keep_the_command(void **state)
{
	(void)state;

	static char data[16 * KIB + 1];
	int ends[2];

	memset(data, 'A', sizeof(data) - 1);
	for (int closed = 0; closed < 2; closed++) {
		assert_int_equal(pipe(ends), 0);
		assert_true(fcntl(ends[0], F_SETPIPE_SZ, 4096) > 0);

		pid_t child = scratch_start(&command_exec, -1, ends[1], WORDS("a", "x"));

		take_exec();
		mock_send("{\"type\":\"stdout\",\"data\":\"");
		mock_send(data);
		mock_send("\"}\n");
		assert_int_equal(poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, DEADLINE_MS), 1);
		mock_switch();
		if (closed) {
			close_fd(&ends[0]);
		} else {
			kill(child, SIGTERM);
			take_signal(true, SIGTERM);
			kill(child, SIGTERM);
		}
		take_signal(closed, SIGKILL);
		assert_int_equal(scratch_wait(child), 128 + (closed ? SIGPIPE : SIGTERM));
		close_fd(&ends[0]);
		close_fd(&ends[1]);
	}
}

static void lost_connection_names_the_process(void **state)
{
	(void)state;

	pid_t child = START(command_exec, "a", "x");

	take_exec();
	mock_hang_up();
	assert_int_equal(scratch_wait(child), 125);
	assert_err("process 9 may still be running");
}

static bool is_raw(int terminal)
{
	struct termios modes;

	assert_int_equal(tcgetattr(terminal, &modes), 0);
	return !(modes.c_lflag & (ICANON | ECHO | ISIG));
}

static void terminal_is_raw_resized_and_put_back_on_each_way_out(void **state)
{
	(void)state;

	static const int statuses[] = { 7, 125, 125, 128 + SIGTERM, 128 + SIGUSR1 };

	for (size_t way = 0; way < ARRAY_LEN(statuses); way++) {
		struct winsize size = { .ws_row = 30, .ws_col = 100 };
		cleanup_close int keys = -1, terminal = -1;

		assert_int_equal(openpty(&keys, &terminal, NULL, NULL, &size), 0);
		assert_int_equal(write_all(keys, "\n", 1), 0);

		pid_t child = scratch_start(&command_shell, terminal, terminal, WORDS("a"));

		assert_json(json_object_get(take_exec(), "terminal"), "{\"cols\":100,\"rows\":30}");
		assert_json(mock_line(), "{\"stdin\":{\"base64\":\"Cg==\"}}");
		assert_true(is_raw(terminal));
		size.ws_col = 50;
		assert_int_equal(ioctl(keys, TIOCSWINSZ, &size) ?: kill(child, SIGWINCH), 0);
		assert_json(mock_line(), "{\"resize\":{\"cols\":50,\"rows\":30}}");
		if (way == 0)
			mock_send(RESULT("\"exit_code\":7"));
		else if (way == 1)
			mock_hang_up();
		else if (way == 2)
			assert_int_equal(write_all(keys, "~.", 2), 0);
		else
			kill(child, statuses[way] - 128);
		assert_int_equal(scratch_wait(child), statuses[way]);
		assert_false(is_raw(terminal));
		assert_false(mock_has_caller());
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LAB_TEST(options_stand_on_either_side_of_the_id),
		LAB_TEST(detached_command_prints_its_pid),
		LAB_TEST(json_joins_the_output_to_the_result),
		LAB_TEST(signal_is_passed_on_and_followed_by_a_kill),
		LAB_TEST(signal_that_is_not_answered_does_not_hold_up_the_kill),
		LAB_TEST(stalled_or_closed_output_does_not_keep_the_command),
		LAB_TEST(lost_connection_names_the_process),
		LAB_TEST(terminal_is_raw_resized_and_put_back_on_each_way_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
