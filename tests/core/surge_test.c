#include "supervisor/core/pool/surge.h"

#include "lib/clock.h"
#include "tests/support/test.h"

#define EXTRA_MAX 8

static struct surge s;
static uint64_t now_ms;

static void take(int count, bool waited, uint32_t warm_left)
{
	for (int i = 0; i < count; i++) {
		surge_note_taken(&s, waited, warm_left, now_ms);
		surge_tend(&s, EXTRA_MAX, now_ms);
	}
}

static uint32_t after(uint64_t ms)
{
	now_ms += ms;

	uint64_t due_ms = surge_tend(&s, EXTRA_MAX, now_ms);

	assert_true(s.extra > 0 ? due_ms > now_ms && due_ms != NEVER : due_ms == NEVER);
	return s.extra;
}

static void only_requests_that_waited_earn_slots_up_to_the_bound(void **state)
{
	(void)state;
	s = (struct surge){ 0 };
	take(5, false, 0);
	assert_int_equal(s.extra, 0);
	take(3, true, 0);
	assert_int_equal(s.extra, 3);
	take(30, true, 0);
	assert_int_equal(s.extra, EXTRA_MAX);
	assert_int_equal(surge_tend(&s, 0, now_ms), NEVER);
	assert_int_equal(s.extra, 0);
}

static void without_demand_they_halve_each_period(void **state)
{
	(void)state;
	take(EXTRA_MAX, true, 0);
	assert_int_equal(after(SURGE_PERIOD_MS - 1), 8);
	assert_int_equal(after(1), 4);
	assert_int_equal(after(SURGE_PERIOD_MS), 2);
	assert_int_equal(after(SURGE_PERIOD_MS), 1);
	assert_int_equal(after(SURGE_PERIOD_MS), 0);
}

static void they_come_to_rest_at_what_the_bursts_need(void **state)
{
	const uint32_t warm = 2, burst = 5;

	(void)state;
	take(EXTRA_MAX, true, 0);
	for (int period = 0; period < 6; period++) {
		assert_true(warm + s.extra >= burst);
		take(1, false, warm + s.extra - burst);
		after(SURGE_PERIOD_MS);
	}
	assert_int_equal(warm + s.extra, burst);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_requests_that_waited_earn_slots_up_to_the_bound),
		cmocka_unit_test(without_demand_they_halve_each_period),
		cmocka_unit_test(they_come_to_rest_at_what_the_bursts_need),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
