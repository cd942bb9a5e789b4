#include "tests/support/test.h"

#include <stdio.h>

#include "lib/clock.h"
#include "tests/vmm/checks.h"

#define MSG(...) (&(struct agent_msg){ __VA_ARGS__ })

static struct warmup w;
static struct vmm_msg start;
static struct buf in, out;
static struct error err;
static struct agent_msg seed;
static char trace[200];

static int tear_down(void **state)
{
	(void)state;
	buf_done(&in);
	buf_done(&out);
	return 0;
}

/* Adds a word to the trace for each frame that the vmm sends. */
static int advance(void)
{
	const char *const words[AGENT_MSG_TYPES] = { [AGENT_SETUP] = "setup",
						     [AGENT_SEED] = "seed",
						     [AGENT_CLOCK] = "clock",
						     [AGENT_TERMS] = "terms",
						     [AGENT_END] = "end" };
	int r = warmup_advance(&w, &in, &out, &err);
	struct agent_msg m;

	for (int len; (len = agent_take(buf_span(&out), &m)) > 0; buf_drop(&out, len)) {
		snprintf(trace + strlen(trace), sizeof(trace) - strlen(trace), "%s ",
			 m.type == AGENT_EXEC	 ? (const char *)m.exec.argv.data :
			 m.type == AGENT_SERVICE ? (const char *)m.service.run.data :
						   words[m.type]);
		if (m.type == AGENT_SEED)
			seed = m;
	}
	return r;
}

/* The frame arrives a byte at a time. */
static int answer(const struct agent_msg *m)
{
	cleanup_buf struct buf frame = TEST_BUF;
	int r = 0;

	assert_int_equal(agent_put(&frame, m), 0);
	for (size_t i = 0; i < frame.len; i++) {
		assert_int_equal(r, 0);
		buf_put(&in, frame.data + i, 1);
		r = advance();
	}
	return r;
}

static void begin(enum vmm_mode mode, bool rehearse)
{
	tear_down(NULL);
	in = out = TEST_BUF;
	trace[0] = '\0';
	start = sample_start(mode, rehearse);
	warmup_init(&w, &start);
	assert_int_equal(advance(), 0);
}

/* Answers as a healthy agent until the warm-up reaches a step. */
static void go_to(enum warmup_step step)
{
	while (w.step < step) {
		if (w.step >= WARMUP_PREPARE && !w.starting) {
			assert_int_equal(answer(MSG(AGENT_STDOUT, .data = span_text("out"))), 0);
			assert_int_equal(answer(MSG(AGENT_STDERR, .data = span_text("old"))), 0);
			assert_int_equal(answer(MSG(.type = AGENT_DENIED)), 0);
			assert_int_equal(answer(MSG(.type = AGENT_EXIT)), 0);
		}

		int r = answer(MSG(w.step == WARMUP_SETUP ? AGENT_HELLO : AGENT_DONE,
				   .version = AGENT_VERSION));

		assert_int_equal(r, w.step == WARMUP_DONE);
	}
}

static void each_mode_sends_its_requests_in_order(void **state)
{
	const struct {
		enum vmm_mode mode;
		bool rehearse;
		const char *trace;
	} cases[] = {
		{ VMM_BAKE, true,
		  "clock setup clock seed clock prep end clock terms one end clock two end " },
		{ VMM_BOOT, true, "clock setup clock seed clock terms one end clock two end " },
		{ VMM_BOOT, false, "clock setup clock seed " },
		{ VMM_RESTORE, true, "clock seed clock terms one end clock two end " },
		{ VMM_RESTORE, false, "clock seed " },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		begin(cases[i].mode, cases[i].rehearse);
		go_to(WARMUP_DONE);
		assert_string_equal(trace, cases[i].trace);
	}
}

/* In a hurry, with a service of each kind after the command to prepare. */
static void begin_with_services(enum vmm_mode mode, struct buf *prepare)
{
	begin(mode, false);
	buf_put(prepare, start.start.spec.prepare.data, start.start.spec.prepare.len);
	agent_put(prepare, MSG(AGENT_SERVICE, .service = { span_of("own", 4), .per_clone = true }));
	agent_put(prepare, MSG(AGENT_SERVICE, .service.run = span_of("held", 5)));
	start.start.spec.prepare = buf_span(prepare);
	trace[0] = '\0';
	warmup_init(&w, &start);
	assert_int_equal(advance(), 0);
}

static void services_start_where_they_belong_even_in_a_hurry(void **state)
{
	const char *const traces[] = {
		[VMM_BAKE] = "clock setup clock seed clock prep end clock held ",
		[VMM_RESTORE] = "clock seed clock own ",
		[VMM_BOOT] = "clock setup clock seed clock held clock own ",
	};

	(void)state;
	for (size_t mode = 0; mode < ARRAY_LEN(traces); mode++) {
		cleanup_buf struct buf prepare = TEST_BUF;

		begin_with_services(mode, &prepare);
		go_to(WARMUP_DONE);
		assert_string_equal(trace, traces[mode]);
	}
}

static void failed_service_ends_it_in_the_agents_words(void **state)
{
	cleanup_buf struct buf prepare = TEST_BUF;

	(void)state;
	begin_with_services(VMM_RESTORE, &prepare);
	go_to(WARMUP_CLONE);
	assert_int_equal(answer(MSG(AGENT_FAILED, .problem.text = "the service ended")), -EIO);
	assert_string_equal(err.text, "the service ended");
}

static void hurry_waits_for_the_running_command_and_skips_the_rest(void **state)
{
	(void)state;
	begin(VMM_RESTORE, true);
	go_to(WARMUP_REHEARSE);
	w.hurry = true;
	assert_int_equal(advance(), 0);
	go_to(WARMUP_DONE);
	assert_string_equal(trace, "clock seed clock terms one end ");
}

static void each_clone_gets_its_own_seed_and_its_name(void **state)
{
	(void)state;
	begin(VMM_RESTORE, false);

	struct agent_msg first = seed;

	begin(VMM_RESTORE, false);
	assert_string_equal(seed.seed.hostname, "box1");
	for (size_t i = 0; i < AGENT_SEED_BYTES; i += 8)
		assert_memory_not_equal(seed.seed.entropy + i, first.seed.entropy + i, 8);
	assert_memory_not_equal(seed.seed.machine_id, first.seed.machine_id, 16);
}

static void clock_frame_holds_the_present_time(void **state)
{
	cleanup_buf struct buf frame = TEST_BUF;
	uint64_t before_ns = clock_ns(CLOCK_REALTIME);
	struct agent_msg m;

	(void)state;
	assert_int_equal(warmup_put_clock(&frame), 0);
	assert_int_equal(agent_take(buf_span(&frame), &m), frame.len);
	assert_in_range(m.realtime_ns, before_ns, clock_ns(CLOCK_REALTIME));
}

static void bad_answer_ends_it_with_the_cause(void **state)
{
	const struct {
		enum warmup_step step;
		int code;
		const struct agent_msg *answer;
		const char *message;
	} cases[] = {
		{ WARMUP_SETUP, -EPROTO, MSG(AGENT_HELLO, .version = 99), "version 99" },
		{ WARMUP_SETUP, -EPROTO, MSG(.type = AGENT_DONE), "out of turn" },
		{ WARMUP_SETUP, -EIO, MSG(AGENT_FAILED, .problem.text = "no root"), "no root" },
		{ WARMUP_SEED, -EPROTO, MSG(AGENT_HELLO, .version = AGENT_VERSION), "out of turn" },
		{ WARMUP_SEED, -EPROTO, MSG(.type = AGENT_STDOUT), "out of turn" },
		{ WARMUP_SEED, -EPROTO, MSG(.type = AGENT_EXIT), "out of turn" },
		{ WARMUP_PREPARE, -EIO, MSG(AGENT_EXIT, .exit.code = 3),
		  "prep ended with status 3" },
		{ WARMUP_REHEARSE, -EIO, MSG(AGENT_EXIT, .exit.signal = 9),
		  "one ended with signal 9" },
		{ WARMUP_REHEARSE, -EPROTO, MSG(.type = AGENT_FILE), "out of turn" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		begin(VMM_BAKE, true);
		go_to(cases[i].step);
		assert_int_equal(answer(cases[i].answer), cases[i].code);
		assert_contains(err.text, cases[i].message);
	}
	begin(VMM_BAKE, true);
	buf_put(&in, "\xff\xff\xff\xff", 4);
	assert_int_equal(advance(), -EMSGSIZE);
	assert_contains(err.text, "bad frame");
}

static void failed_command_is_quoted_by_the_start_of_its_own_errors(void **state)
{
	char flood[1000];

	(void)state;
	memset(flood, 'x', sizeof(flood));
	begin(VMM_BAKE, true);
	go_to(WARMUP_REHEARSE);
	assert_int_equal(answer(MSG(AGENT_STDERR, .data = span_text("%s new "))), 0);
	for (int i = 0; i < 2; i++)
		assert_int_equal(answer(MSG(AGENT_STDERR, .data = span_of(flood, sizeof(flood)))),
				 0);
	assert_int_equal(answer(MSG(AGENT_EXIT, .exit.code = 1)), -EIO);
	assert_contains(err.text, "status 1: %s new xxx");
}

static void only_a_full_set_of_good_answers_ends_it(void **state)
{
	uint8_t answers[64];
	int done = 0;

	(void)state;
	for (int round = 0; round < 2000; round++) {
		random_fill(answers, sizeof(answers));
		done += check_warmup(span_of(answers, sizeof(answers))) == 1;
	}
	assert_in_range(done, 1, 1999);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(each_mode_sends_its_requests_in_order, tear_down),
		cmocka_unit_test_teardown(services_start_where_they_belong_even_in_a_hurry,
					  tear_down),
		cmocka_unit_test_teardown(failed_service_ends_it_in_the_agents_words, tear_down),
		cmocka_unit_test_teardown(hurry_waits_for_the_running_command_and_skips_the_rest,
					  tear_down),
		cmocka_unit_test_teardown(each_clone_gets_its_own_seed_and_its_name, tear_down),
		cmocka_unit_test_teardown(clock_frame_holds_the_present_time, tear_down),
		cmocka_unit_test_teardown(bad_answer_ends_it_with_the_cause, tear_down),
		cmocka_unit_test_teardown(failed_command_is_quoted_by_the_start_of_its_own_errors,
					  tear_down),
		cmocka_unit_test_teardown(only_a_full_set_of_good_answers_ends_it, tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
