/* `kiln bench`: its statistics, and what it asks of a node. */
#include "tests/support/test.h"

#include <signal.h>

#include "cli/bench/bench_tally.h"
#include "lib/util.h"
#include "tests/cli/lab.h"

#define NODE(warm)                                                                   \
	"{\"ready\":true,\"default_template\":\"t\",\"templates\":[{\"name\":\"t\"," \
	"\"state\":\"ready\",\"warm_target\":1,\"slots\":{\"warm\":" #warm "}}]}"
#define RESULT(start, code) \
	"{\"type\":\"result\",\"start\":\"" start "\",\"exit_code\":" #code "}\n"
#define NO_ROUTE "{\"code\":\"not_found\",\"message\":\"no route\"}"
#define FULL "{\"code\":\"pool_full\",\"message\":\"full\\u001b[2J\"}"
#define RUN_PATH "POST /v1/run"
#define EXEC_PATH "POST /v1/sandboxes/n1/exec"
#define FILE_PATH " /v1/sandboxes/n1/files?path=kiln-bench.dat"

static char sweep[128];

static void percentiles_are_by_nearest_rank(void **state)
{
	(void)state;

	static const unsigned cases[][3] = {
		{ 1, 1, 1 },	{ 2, 1, 2 },	 { 3, 2, 3 },
		{ 99, 50, 99 }, { 100, 50, 99 }, { 101, 51, 100 },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		cleanup_free struct bench_samples *samples = calloc(1, sizeof(*samples));

		/* 1 to N, out of order. */
		for (unsigned n = 0; n < cases[i][0]; n++)
			bench_add(samples, n * 7 % cases[i][0] + 1);
		assert_int_equal(bench_percentile(samples, 50), cases[i][1]);
		assert_int_equal(bench_percentile(samples, 99), cases[i][2]);
	}
}

static void report_has_only_what_was_measured(void **state)
{
	(void)state;

	static struct bench_tally tally = { .sustained = { 5, 2, 2000000 } };

	bench_add(&tally.series[BENCH_EXEC], 2000);
	bench_add(&tally.series[BENCH_RUN_WARM], 9000);
	bench_add(&tally.series[BENCH_RUN_WARM], 3000);
	bench_add(&tally.series[BENCH_UPLOAD], 500000);
	bench_miss(&tally.refused[STEP_BURST], &(struct error){ "first" });
	bench_miss(&tally.refused[STEP_BURST], &(struct error){ "second" });

	cleanup_json json_t *report = bench_report(&tally);

	assert_json(
		report,
		"{\"series\":{\"exec\":{\"samples\":1,\"p50_ms\":2.0,\"p99_ms\":2.0},"
		"\"run_warm\":{\"samples\":2,\"p50_ms\":3.0,\"p99_ms\":9.0},"
		"\"upload\":{\"samples\":1,\"p50_ms\":500.0,\"p99_ms\":500.0,\"mib_per_second\":8.0}},"
		"\"ratios\":[{\"of\":\"run_warm\",\"to\":\"exec\",\"p50\":1.5}],"
		"\"sustained\":{\"per_second\":2.5,\"runs\":5,\"seconds\":2.0,\"warm_before\":2},"
		"\"late_refills\":0,\"misses\":[{\"step\":\"burst\",\"kind\":\"refused\","
		"\"count\":2,\"first\":\"first\"}]}");
}

static void take_command(const char *start)
{
	mock_next(start);
	assert_json(json_object_get(mock_line(), "argv"), "[\"true\"]");
	assert_null(mock_line());
}

static void serve_command(const char *start, int status, const char *body)
{
	take_command(start);
	mock_document(status, body);
}

/* The first round, up to its run. */
static void serve_opening(void)
{
	mock_answer("GET /v1/node", 200, NODE(0));
	mock_answer_next("GET /v1/node", 200, NODE(0));
	mock_answer_next("GET /v1/node", 200, NODE(1));
	mock_answer("GET /v1/bench", 404, NO_ROUTE);
	mock_answer_next("GET /v1/bench", 404, NO_ROUTE);
}

static void take_create(void)
{
	mock_answer_next("GET /v1/node", 200, NODE(1));

	const json_t *labels = json_object_get(mock_next("POST /v1/sandboxes"), "metadata");

	assert_int_equal(strlen(json_text(labels, "kiln-bench")), 16);
	snprintf(sweep, sizeof(sweep), "GET /v1/sandboxes?limit=1000&metadata=kiln-bench%%3D%s",
		 json_text(labels, "kiln-bench"));
}

static void serve_file(size_t bytes_back)
{
	cleanup_free char *file = calloc(1, bytes_back + 1);
	size_t total = 0;

	mock_next("PUT" FILE_PATH);
	for (size_t len; (len = strlen(mock_chunk()));)
		total += len;
	assert_int_equal(total, BENCH_FILE_MIB * MIB);
	mock_document(200, "{}");
	mock_answer_next("GET" FILE_PATH, 200, memset(file, 'k', bytes_back));
}

static void failures_and_refusals_are_reported_and_are_no_samples(void **state)
{
	(void)state;

	pid_t child = START(command_bench, "--samples", "1", "--parallel", "1");

	serve_opening();
	serve_command(RUN_PATH, 200, RESULT("restore", 0));
	take_create();
	mock_document(201, "{\"id\":\"n1\"}");
	serve_command(EXEC_PATH, 200, RESULT("", 3));
	mock_answer("GET /v1/node", 200, NODE(1));
	serve_command(EXEC_PATH, 200, RESULT("", 0));
	serve_file(5);
	mock_answer_next("DELETE /v1/sandboxes/n1", 204, "");
	for (int i = 0; i < 2; i++) {
		mock_answer_next("GET /v1/node", 200, NODE(1));
		mock_answer_next("GET /v1/bench", 404, NO_ROUTE);
		serve_command(RUN_PATH, 429, FULL);
	}
	assert_int_equal(scratch_wait(child), 1);
	assert_err("the load: 2 sandboxes one at a time, 1 in bursts of 1");
	assert_out("\nrun_restore        1 ");
	assert_out("\nupload             1 ");
	assert_out(" x exec\n");
	assert_out("Not counted: create_exec, 1 failed: the command exited with 3\n");
	assert_out("Not counted: download, 1 failed: the file came back shorter\n");
	assert_out("Not counted: burst, 1 refused: full\\x1b[2J (pool_full)\n");
	assert_out("Not counted: sustained, 1 refused");

	static const char *const absent[] = { "\nrun_warm", "\ncreate_exec", "\ndownload",
					      "\nburst", "\nSustained" };

	for (size_t i = 0; i < ARRAY_LEN(absent); i++)
		assert_null(strstr(scratch_read("out"), absent[i]));
}

static pid_t start_until_create(void)
{
	pid_t child = START(command_bench, NULL);

	serve_opening();
	serve_command(RUN_PATH, 200, RESULT("warm", 0));
	take_create();
	return child;
}

static void serve_sweep(void)
{
	mock_answer(sweep, 200, "{\"sandboxes\":[{\"id\":\"n1\"}]}");
	mock_answer_next("DELETE /v1/sandboxes/n1", 204, "");
}

static void a_signal_or_a_lost_reply_leaves_no_sandbox(void **state)
{
	(void)state;

	pid_t child = start_until_create();

	mock_document(201, "{\"id\":\"n1\"}");
	take_command(EXEC_PATH);
	kill(child, SIGTERM);
	assert_true(mock_sees_hangup());
	serve_sweep();
	assert_int_equal(scratch_wait(child), 128 + SIGTERM);

	child = start_until_create();
	serve_sweep();
	assert_int_equal(scratch_wait(child), 1);
	assert_null(strstr(scratch_read("err"), "may be left"));

	child = start_until_create();
	mock_answer(sweep, 503, "{\"code\":\"not_ready\",\"message\":\"no\"}");
	assert_int_equal(scratch_wait(child), 1);
	assert_err("may be left, for up to 10 minutes");
}

static void mistakes_are_refused_before_any_load(void **state)
{
	(void)state;

	assert_int_equal(RUN(command_bench, "--samples", "0"), EXIT_USAGE);
	assert_int_equal(RUN(command_bench, "--parallel", "65"), EXIT_USAGE);
	assert_false(mock_has_caller());

	pid_t child = START(command_bench, "-t", "other");

	mock_answer("GET /v1/node", 200, NODE(1));
	mock_answer_next("GET /v1/templates/other", 404,
			 "{\"code\":\"template_not_found\",\"message\":\"no other\"}");
	assert_int_equal(scratch_wait(child), 1);
	assert_err("no other");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(percentiles_are_by_nearest_rank),
		cmocka_unit_test(report_has_only_what_was_measured),
		LAB_TEST(failures_and_refusals_are_reported_and_are_no_samples),
		LAB_TEST(a_signal_or_a_lost_reply_leaves_no_sandbox),
		LAB_TEST(mistakes_are_refused_before_any_load),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
