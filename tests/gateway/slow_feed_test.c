#include "supervisor/gateway/run/slow_feed.h"

#include "supervisor/gateway/limits.h"
#include "supervisor/gateway/worker.h"
#include "tests/support/test.h"

#define CODE_BYTES (256 * KIB)

static uv_loop_t loop;
static uv_sem_t gate;
static int calls, last_result;

static void hold_worker(struct work *work)
{
	(void)work;
	uv_sem_wait(&gate);
}

static void ignore(struct work *work)
{
	(void)work;
}

static void on_fed(struct run_input *in, int result, const struct problem *problem)
{
	(void)in;
	(void)problem;
	calls++;
	last_result = result;
}

/* The worker stays busy until the gate is opened. */
static void start_held(void)
{
	static struct work blocker = { .run = hold_worker, .done = ignore };
	struct error err;

	calls = 0;
	assert_int_equal(uv_loop_init(&loop), 0);
	assert_int_equal(uv_sem_init(&gate, 0), 0);
	assert_int_equal(worker_init(&loop, &err), 0);
	worker_submit(&blocker);
}

static void release_and_stop(void)
{
	uv_sem_post(&gate);
	worker_done();
	uv_run(&loop, UV_RUN_DEFAULT);
	assert_int_equal(uv_loop_close(&loop), 0);
	assert_int_equal(memory_held(), 0);
}

/* All of a request but its last two bytes. */
static void begin(struct run_input *in, bool by_lines, size_t code_bytes)
{
	static char code[CODE_BYTES];
	struct problem problem;

	memset(code, '#', sizeof(code));
	run_input_init(in, by_lines);
	run_input_feed(in, span_text("{\"language\":\"sh\",\"code\":\""), false, &problem);
	assert_int_equal(run_input_feed(in, span_of(code, code_bytes), false, &problem), 0);
}

static void only_the_end_of_a_large_request_is_slow(void **state)
{
	struct run_input in;

	(void)state;
	begin(&in, false, KIB);
	assert_false(slow_feed_needed(&in, span_text("\"}"), true));
	run_input_done(&in);
	begin(&in, false, CODE_BYTES);
	assert_false(slow_feed_needed(&in, span_text("\"}\n"), false));
	assert_true(slow_feed_needed(&in, span_text("\"}"), true));
	in.by_lines = true;
	assert_false(slow_feed_needed(&in, span_text("\"}"), false));
	assert_true(slow_feed_needed(&in, span_text("\"}\n"), false));
	run_input_done(&in);
}

static void the_loop_runs_meanwhile_and_the_result_is_the_same(void **state)
{
	struct run_input slow, direct;
	struct problem problem;

	(void)state;
	start_held();
	begin(&slow, false, CODE_BYTES);
	assert_non_null(slow_feed_start(&slow, span_text("\"}"), true, on_fed));
	assert_true(memory_held() >= CODE_BYTES);
	begin(&direct, false, CODE_BYTES);
	assert_int_equal(run_input_feed(&direct, span_text("\"}"), true, &problem), 0);
	uv_run(&loop, UV_RUN_NOWAIT);
	assert_int_equal(calls, 0);

	uv_sem_post(&gate);
	while (calls == 0)
		uv_run(&loop, UV_RUN_ONCE);
	assert_int_equal(last_result, 0);
	assert_true(slow.ready);
	assert_int_equal(slow.frames.len, direct.frames.len);
	assert_memory_equal(slow.frames.data, direct.frames.data, direct.frames.len);
	run_input_done(&slow);
	run_input_done(&direct);
	release_and_stop();
}

static void an_abandoned_feed_is_dropped_and_a_bad_one_reported(void **state)
{
	struct run_input gone, bad;

	(void)state;
	start_held();
	begin(&gone, false, CODE_BYTES);
	begin(&bad, false, CODE_BYTES);
	slow_feed_abandon(slow_feed_start(&gone, span_text("\"}"), true, on_fed));
	assert_non_null(slow_feed_start(&bad, span_text("\"]"), true, on_fed));
	release_and_stop();
	assert_int_equal(calls, 1);
	assert_int_equal(last_result, -EINVAL);
	assert_false(gone.ready);
	run_input_done(&bad);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_end_of_a_large_request_is_slow),
		cmocka_unit_test(the_loop_runs_meanwhile_and_the_result_is_the_same),
		cmocka_unit_test(an_abandoned_feed_is_dropped_and_a_bad_one_reported),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
