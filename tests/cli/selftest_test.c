/* The self-test's verdicts, each of which must be able to fail, and the command around them. */
#include "tests/support/test.h"

#include "cli/node/selftest.h"
#include "tests/cli/lab.h"

#define SUM_A "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
#define SUM_B "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
/* Of `seq 0 20000` and `seq 1 20000`. */
#define SEQ_0 "99007be34de0c85df251ef1e5dde751c57e19d2305e4b31f3d895ec299e3b0ec"
#define SEQ_1 "f6351f5ead9a700e34275480b3856ea738122a7c57bdeb744a631251c069587a"
#define RANDOM_1 "random 11111111111111111111111111111111\n"
#define RANDOM_2 "random 22222222222222222222222222222222\n"
#define FILES                                                               \
	"saved /dev/shm/selftest " SUM_A "\nfound /dev/shm/selftest " SUM_A \
	"\nsaved /selftest " SUM_B "\nfound /selftest " SUM_B "\n"
#define FIRST                                                          \
	RANDOM_1 FILES "long 1 3000000\nlong 0 3100000\n"              \
		       "short 0 100000 101000 5000000 102000 103000\n" \
		       "short 1 110000 110000 110000 110000 110000\n"  \
		       "online 0-1\ncompute 0 0 " SEQ_0 "\ncompute 1 1 " SEQ_1 "\norder 1 0\n"
#define SECOND RANDOM_2 FILES
#define EPOCH_US 1800000000000000

/* A guest's first line of a kind is the one that counts, so these are put ahead of the good ones. */
static struct selftest observed(const char *first, const char *second)
{
	struct selftest test = SELFTEST_INIT;
	const char *const texts[2][2] = { { first, FIRST }, { second, SECOND } };

	test.cpus = 2;
	test.node_clock = (struct reading){ 0, 200000, EPOCH_US + 100000 };
	for (size_t i = 0; i < 2; i++) {
		struct selftest_clone *clone = &test.clones[i];

		for (size_t j = 0; j < 2; j++) {
			int64_t at_us = 1000000 + 3200000 * (int64_t)(2 * i + j);

			assert_int_equal(buf_put(&clone->output, texts[i][j], strlen(texts[i][j])),
					 0);
			clone->clock[j] = (struct reading){ at_us, at_us + 9000, EPOCH_US + at_us };
		}
		clone->readings = 2;
		clone->restored = true;
	}
	return test;
}

/* The names of the checks that fail, each followed by a comma. It frees the test. */
static const char *failures(struct selftest test)
{
	static char names[256];
	struct verdict verdicts[SELFTEST_CHECKS];
	char *end = stpcpy(names, "");

	selftest_judge(&test, verdicts);
	selftest_done(&test);
	for (size_t i = 0; i < SELFTEST_CHECKS; i++) {
		assert_true(verdicts[i].figures.text[0]);
		if (!verdicts[i].passed)
			end = stpcpy(stpcpy(end, verdicts[i].name), ",");
	}
	return names;
}

static void each_wrong_answer_fails_its_own_check(void **state)
{
	(void)state;

	static const char *const cases[][3] = {
		{ "", "", "" },
		{ "found /dev/shm/selftest " SUM_B "\n", "", "memory," },
		{ "", "found /selftest " SUM_A "\n", "disk," },
		{ "saved /selftest x\nfound /selftest x\n", "found /selftest x\n", "disk," },
		{ "", RANDOM_1, "randomness," },
		{ "", "random \n", "randomness," },
		{ "short 1 2100000 2100000 2100000 2100000 2100000\n", "", "short sleeps," },
		{ "short 0 100000 100000 99000 100000 100000\n", "", "short sleeps," },
		{ "short 1 100000\n", "", "short sleeps," },
		{ "long 1 5100000\n", "", "long sleep," },
		{ "long 0 1500000\n", "", "long sleep," },
		{ "online 0\n", "", "vCPUs," },
		{ "compute 1 0 " SEQ_1 "\n", "", "vCPUs," },
		{ "compute 1 1 " SEQ_0 "\n", "", "vCPUs," },
		{ "order 1 -1\n", "", "monotonic time," },
		{ "order 1 99999999999999999999\n", "", "monotonic time," },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		assert_string_equal(failures(observed(cases[i][0], cases[i][1])), cases[i][2]);
}

static void clocks_are_judged_from_outside_and_delay_is_no_fault(void **state)
{
	(void)state;

	struct selftest test = observed("", "");

	test.clones[1].clock[0].theirs_us -= 4000000;
	assert_string_equal(failures(test), "wall clock,");
	test = observed("", "");
	test.node_clock.theirs_us -= 4000000;
	assert_string_equal(failures(test), "wall clock,");
	for (int sign = -1; sign <= 1; sign += 2) {
		test = observed("", "");
		test.clones[0].clock[1].theirs_us += sign * 200000LL;
		assert_string_equal(failures(test), "clock rate,");
	}
	test = observed("", "");
	test.clones[1].restored = false;
	assert_string_equal(failures(test), "memory,disk,");

	for (int round = 0; round < 20; round++) {
		test = observed("", "");
		for (size_t i = 0; i < 4; i++) {
			test.clones[i / 2].clock[i % 2].asked_us -= random_below(9000000);
			test.clones[i / 2].clock[i % 2].answered_us += random_below(9000000);
		}
		assert_string_equal(failures(test), "");
	}
}

static void output_that_is_cut_short_anywhere_fails(void **state)
{
	(void)state;

	for (size_t len = 0; len < strlen(FIRST); len += 1 + random_below(16)) {
		struct selftest test = observed("", "");

		test.clones[0].output.len = len;
		assert_string_not_equal(failures(test), "");
	}
}

static void send_output(const char *text)
{
	cleanup_json json_t *event = json_pack("{s:s,s:s}", "type", "stdout", "data", text);
	cleanup_free char *line = json_dumps(event, 0);

	mock_send(line);
	mock_send("\n");
}

static json_int_t wall_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static void play_clone(const char *output, int stamps)
{
	char stamp[64];

	assert_contains(mock_accept(), "POST /v1/run");
	assert_string_equal(json_text(mock_line(), "template"), "_selftest");
	mock_start();
	for (int i = 0; i < stamps; i++) {
		send_output("as");
		send_output("k\n");
		assert_string_equal(json_text(mock_line(), "stdin"), "\n");
		snprintf(stamp, sizeof(stamp), "stamp %lld\n", wall_us());
		send_output(stamp);
		/* So that a microsecond of rounding is no measurable share of the time between. */
		usleep(1000);
	}
	send_output(output);
	mock_send("{\"type\":\"result\",\"exit_code\":0}\n");
}

static pid_t play_bake(const char *outcome)
{
	pid_t child = START(command_node_selftest, NULL);

	mock_answer("POST /v1/node/selftest", 200, "{}");
	mock_answer("GET /v1/node", 200,
		    "{\"templates\":[{\"name\":\"_selftest\",\"state\":\"baking\"}]}");
	mock_request("GET /v1/node");
	mock_json(json_pack("{s:s,s:I,s:{s:s},s:[{s:s,s:s,s:s,s:i}]}", "name", "ourname", "time_ms",
			    wall_us() / 1000, "machine", "cpu", "Z80\033", "templates", "name",
			    "_selftest", "state", outcome, "error", "it crashed", "cpus", 2));
	return child;
}

static void command_reports_and_sets_its_status(void **state)
{
	(void)state;

	pid_t child = play_bake("ready");

	play_clone(FIRST, 2);
	play_clone(SECOND, 1);
	assert_int_equal(scratch_wait(child), 0);
	assert_out("CPU:      Z80\\x1b\n");
	assert_out("Result: PASS");

	child = play_bake("ready");
	play_clone(FIRST, 2);
	mock_accept();
	mock_hang_up();
	assert_int_equal(scratch_wait(child), 1);
	assert_out("FAIL  second clone");
	assert_out("FAIL  randomness");
	assert_out("PASS  vCPUs");
	assert_err(lab_address);
	assert_null(strstr(scratch_read("out"), "127.0.0.1"));
	assert_null(strstr(scratch_read("out"), "ourname"));

	assert_int_equal(scratch_wait(play_bake("failed")), 1);
	assert_out("FAIL  save            it crashed");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_wrong_answer_fails_its_own_check),
		cmocka_unit_test(clocks_are_judged_from_outside_and_delay_is_no_fault),
		cmocka_unit_test(output_that_is_cut_short_anywhere_fails),
		LAB_TEST(command_reports_and_sets_its_status),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
