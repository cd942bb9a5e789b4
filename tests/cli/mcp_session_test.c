/* `kiln mcp` between a client and a mock node. It has two connections: the call's, and one more. */
#include "tests/support/test.h"

#include <fcntl.h>

#include "lib/file.h"
#include "lib/util.h"
#include "tests/cli/lab.h"

#define CALL(id, tool, arguments)                                                                \
	"{\"jsonrpc\":\"2.0\",\"id\":" #id                                                       \
	",\"method\":\"tools/call\",\"params\":{\"name\":\"" tool "\",\"arguments\":{" arguments \
	"}}}\n"
#define NUMBERED_CALL                                               \
	"{\"jsonrpc\":\"2.0\",\"id\":%d,\"method\":\"tools/call\"," \
	"\"params\":{\"name\":\"%s\",\"arguments\":{\"%s\":\"%d\"}}}\n"
#define CELL(id) CALL(id, "run_code", "\"language\":\"python\",\"code\":\"1\"")
#define BOX "/v1/sandboxes/n1"
#define EXECUTE "POST " BOX "/ports/49999/execute"
#define CANCEL_AND_PING                                                                               \
	"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/cancelled\",\"params\":{\"requestId\":1}}\n" \
	"{\"jsonrpc\":\"2.0\",\"id\":2,\"method\":\"ping\"}\n"
#define GONE "{\"code\":\"sandbox_not_found\",\"message\":\"private words\"}"

/* Its input ends after those calls, the first of which makes the sandbox. */
static pid_t start(const char *calls, int output)
{
	scratch_write("in", calls, 0600);

	cleanup_close int input = open("in", O_RDONLY | O_CLOEXEC);
	pid_t child = scratch_start(&command_mcp, input, output, WORDS(NULL));

	mock_answer("POST /v1/sandboxes", 201,
		    "{\"id\":\"n1\",\"template\":\"code-interpreter-v1\"}");
	return child;
}

static void guest_that_feigns_its_end_sheds_no_label(void **state)
{
	(void)state;

	pid_t child = start(CELL(1), -1);

	mock_answer_next(EXECUTE, 404, GONE);
	mock_switch();
	mock_answer("GET " BOX, 200, "{\"labels\":[\"private\"]}");
	assert_contains(mock_next_head(), "Kiln-Label: private");
	mock_document(204, "");
	assert_int_equal(scratch_wait(child), 0);
	assert_out("private words");
}

static void result_of_a_sandbox_that_has_ended_is_withheld(void **state)
{
	(void)state;

	pid_t child = start(CELL(1), -1);

	mock_answer_next(EXECUTE, 404, GONE);
	mock_switch();
	mock_answer("GET " BOX, 404, GONE);
	mock_answer_next("DELETE " BOX, 404, GONE);
	assert_int_equal(scratch_wait(child), 0);
	assert_out("The next call gets a fresh one");
	assert_null(strstr(scratch_read("out"), "private words"));
}

static void refusal_is_that_of_its_own_call(void **state)
{
	(void)state;

	pid_t child = start(CELL(1) CALL(2, "kill_sandbox", "\"sandbox\":\"main\""), -1);

	mock_answer_next(EXECUTE, 403, "{\"code\":\"a\",\"message\":\"first\"}");
	mock_switch();
	mock_answer("GET " BOX, 200, "{}");
	mock_answer_next("DELETE " BOX, 403, "{\"code\":\"b\",\"message\":\"second\"}");
	assert_int_equal(scratch_wait(child), 0);
	assert_out("second");
}

static void call_is_given_up_when_nobody_could_read_its_answer(void **state)
{
	int ends[2];

	(void)state;
	assert_int_equal(pipe(ends), 0);

	pid_t child = start(CALL(1, "run_code",
				 "\"language\":\"python\",\"code\":\"1\",\"timeout_s\":3600"),
			    ends[1]);

	mock_next(EXECUTE);
	close(ends[0]);
	close(ends[1]);
	mock_switch();
	mock_answer("DELETE " BOX, 204, "");
	assert_int_equal(scratch_wait(child), 0);
}

/* The call has the id 1. Its input stays open, as *input. */
static pid_t start_one(const char *call, int *input)
{
	int ends[2];

	assert_int_equal(pipe(ends), 0);

	pid_t child = scratch_start(&command_mcp, ends[0], -1, WORDS(NULL));

	close(ends[0]);
	*input = ends[1];
	assert_int_equal(write_all(*input, call, strlen(call)), 0);
	return child;
}

/* Returns once the server has heard that. */
static void cancel(int input)
{
	assert_int_equal(write_all(input, CANCEL_AND_PING, strlen(CANCEL_AND_PING)), 0);
	scratch_await("out", "\"id\":2");
}

static void sandbox_of_a_cancelled_create_is_removed(void **state)
{
	int input;
	pid_t child = start_one(CELL(1), &input);

	(void)state;
	mock_request("POST /v1/sandboxes");
	cancel(input);
	mock_document(201, "{\"id\":\"n1\"}");
	mock_switch();
	mock_answer("DELETE " BOX, 204, "");
	close(input);
	assert_int_equal(scratch_wait(child), 0);
	assert_null(strstr(scratch_read("out"), "\"id\":1"));
}

static void command_that_is_cancelled_as_it_starts_is_killed(void **state)
{
	int input;
	pid_t child = start_one(CALL(1, "run_code", "\"language\":\"sh\",\"code\":\"yes\""),
				&input);

	(void)state;
	mock_answer("POST /v1/sandboxes", 201, "{\"id\":\"n1\"}");
	mock_next("POST " BOX "/exec");
	cancel(input);
	mock_send("HTTP/1.1 200 OK\r\n\r\n{\"type\":\"start\",\"pid\":7}\n");
	mock_switch();
	mock_answer("POST " BOX "/processes/7/signal", 204, "");
	mock_answer_next("GET " BOX, 200, "{}");
	close(input);
	mock_answer_next("DELETE " BOX, 204, "");
	assert_int_equal(scratch_wait(child), 0);
}

/* With a call for each number from 1, as its id and its argument. All are read at once. */
static pid_t start_numbered(const char *tool, const char *argument, int count, const char *last)
{
	static char calls[16 * KIB];
	char *end = calls;

	for (int i = 1; i <= count; i++)
		end += sprintf(end, NUMBERED_CALL, i, tool, argument, i);
	stpcpy(end, last);
	scratch_write("in", calls, 0600);

	cleanup_close int input = open("in", O_RDONLY | O_CLOEXEC);

	return scratch_start(&command_mcp, input, -1, WORDS(NULL));
}

static void only_so_many_calls_wait(void **state)
{
	(void)state;
	assert_int_equal(scratch_wait(start_numbered("kill_sandbox", "sandbox", 65, "")), 0);
	assert_out("\"id\":64,\"result\":");
	assert_out("\"id\":65,\"error\":{\"code\":429,\"message\":\"64 calls wait already");
}

/* On the second connection, whose first request it may be. */
static void answer_aside(bool is_first, const char *start, int status)
{
	mock_switch();
	(is_first ? mock_answer : mock_answer_next)(start, status, status == 200 ? "{}" : "");
	mock_switch();
}

static void there_are_only_so_many_sandboxes(void **state)
{
	pid_t child = start_numbered("spawn_sandbox", "name", 17, "");

	(void)state;
	for (int i = 0; i < 16; i++) {
		(i ? mock_answer_next : mock_answer)("POST /v1/sandboxes", 201, "{\"id\":\"n1\"}");
		answer_aside(i == 0, "GET " BOX, 200);
	}
	for (int i = 0; i < 16; i++)
		answer_aside(false, "DELETE " BOX, 204);
	assert_int_equal(scratch_wait(child), 0);
	assert_out("made the sandbox \\\"16\\\"");
	assert_out("there are 16 sandboxes already");
}

static void sandbox_has_only_so_many_checkpoints_and_may_replace_one(void **state)
{
	pid_t child = start_numbered("checkpoint", "name", 33,
				     CALL(34, "checkpoint", "\"name\":\"1\""));

	(void)state;
	mock_answer("POST /v1/sandboxes", 201, "{\"id\":\"n1\"}");
	for (int i = 1; i <= 34; i++) {
		if (i != 33)
			mock_answer_next("POST " BOX "/checkpoints", 201, "{\"id\":\"c1\"}");
		if (i == 34)
			answer_aside(false, "DELETE /v1/checkpoints/c1", 204);
		answer_aside(i == 1, "GET " BOX, 200);
	}
	answer_aside(false, "DELETE " BOX, 204);
	for (int i = 0; i < 32; i++)
		answer_aside(false, "DELETE /v1/checkpoints/c1", 204);
	assert_int_equal(scratch_wait(child), 0);
	assert_out("saved main as \\\"32\\\"");
	assert_out("it has 32 checkpoints already");
}

static void max_output_has_its_range(void **state)
{
	(void)state;
	assert_int_equal(RUN(command_mcp, "--max-output", "256", "--max-output", "1048576"), 0);
	assert_int_equal(RUN(command_mcp, "--max-output", "255"), 2);
	assert_int_equal(RUN(command_mcp, "--max-output", "1048577"), 2);
	assert_err("256 to 1048576");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LAB_TEST(guest_that_feigns_its_end_sheds_no_label),
		LAB_TEST(result_of_a_sandbox_that_has_ended_is_withheld),
		LAB_TEST(refusal_is_that_of_its_own_call),
		LAB_TEST(call_is_given_up_when_nobody_could_read_its_answer),
		LAB_TEST(sandbox_of_a_cancelled_create_is_removed),
		LAB_TEST(command_that_is_cancelled_as_it_starts_is_killed),
		LAB_TEST(only_so_many_calls_wait),
		LAB_TEST(there_are_only_so_many_sandboxes),
		LAB_TEST(sandbox_has_only_so_many_checkpoints_and_may_replace_one),
		LAB_TEST(max_output_has_its_range),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
