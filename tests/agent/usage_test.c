#include <signal.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#include "guest/agent/usage.h"
#include "lib/clock.h"
#include "tests/support/test.h"

#define GAP_MS 1
#define DEADLINE_MS 60000

static int timer;

static bool rests(void)
{
	struct itimerspec due;

	assert_int_equal(timerfd_gettime(timer, &due), 0);
	return due.it_interval.tv_nsec == 0;
}

/* Those that are kept, without the one of this moment. */
static size_t read_samples(struct usage_sample samples[SAMPLES_MAX + 1])
{
	cleanup_buf struct buf frames = BUF_INIT(AGENT_FRAME_MAX);
	struct report_msg report;
	struct agent_msg m;
	size_t count = 0;

	assert_int_equal(usage_read(&frames), 0);
	for (int len; (len = agent_take(buf_span(&frames), &m)) > 0; buf_drop(&frames, len)) {
		assert_int_equal(wire_decode(report_msg_fields, &report, m.data), 0);
		samples[count++] = report.sample;
	}
	return count - 1;
}

static struct usage_sample samples[SAMPLES_MAX + 1];

#define await(condition)                                                                 \
	for (uint64_t end_ms = monotonic_ms() + DEADLINE_MS; !(condition); usleep(1000)) \
	assert_true(monotonic_ms() < end_ms)

static int start(void **state)
{
	struct error err;

	(void)state;
	/* The timer gets the lowest number that is free. */
	timer = dup(STDERR_FILENO);
	close(timer);
	return usage_start(GAP_MS, &err);
}

static void samples_go_on_while_the_agent_works(void **state)
{
	(void)state;
	usage_hold();
	usage_forget();
	await(read_samples(samples) >= 3);
	assert_false(rests());
	usage_release();
	await(rests());
}

static void samples_go_on_while_there_is_a_process(void **state)
{
	(void)state;
	usage_hold();
	usage_forget();

	pid_t child = fork();

	if (child == 0)
		for (;;)
			pause();
	usage_release();
	await(read_samples(samples) >= 3 || rests());

	bool rested = rests();

	kill(child, SIGKILL);
	assert_int_equal(waitpid(child, NULL, 0), child);
	assert_false(rested);
	await(rests());
}

static void what_a_rest_left_out_is_made_up(void **state)
{
	const size_t gaps = 20;

	(void)state;
	await(rests());

	size_t before = read_samples(samples);
	const struct usage_sample last = samples[before - 1];

	usleep(gaps * GAP_MS * 1000);
	assert_int_equal(read_samples(samples), before);
	assert_int_equal(samples[before - 1].time_ms, last.time_ms);
	usage_hold();

	size_t count = read_samples(samples), made_up = 0;

	usage_release();
	for (size_t i = 1; i < count; i++)
		made_up += samples[i].time_ms > last.time_ms && samples[i].cpu_used == 0 &&
			   samples[i].time_ms == samples[i - 1].time_ms + GAP_MS &&
			   samples[i].memory_used_bytes == last.memory_used_bytes;
	assert_true(made_up >= gaps);
}

static void only_the_latest_samples_are_kept(void **state)
{
	(void)state;
	await(rests());

	const uint64_t last_ms = samples[read_samples(samples) - 1].time_ms;

	usleep(720 * GAP_MS * 1000);
	usage_hold();
	assert_int_equal(read_samples(samples), 720);
	assert_true(samples[0].time_ms > last_ms);
	usage_release();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(samples_go_on_while_the_agent_works),
		cmocka_unit_test(samples_go_on_while_there_is_a_process),
		cmocka_unit_test(what_a_rest_left_out_is_made_up),
		cmocka_unit_test(only_the_latest_samples_are_kept),
	};

	return cmocka_run_group_tests(tests, start, NULL);
}
