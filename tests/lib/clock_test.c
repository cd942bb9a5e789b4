#include "lib/clock.h"

#include "tests/support/test.h"

static void times_on_both_sides_of_1970_convert_both_ways(void **state)
{
	static const struct {
		int64_t ns;
		struct timespec time;
	} cases[] = {
		{ 0, { 0, 0 } },
		{ 1000000001, { 1, 1 } },
		{ -1, { -1, 999999999 } },
		{ -1000000000, { -1, 0 } },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(timespec_of_ns(cases[i].ns).tv_sec, cases[i].time.tv_sec);
		assert_int_equal(timespec_of_ns(cases[i].ns).tv_nsec, cases[i].time.tv_nsec);
		assert_int_equal(timespec_ns(cases[i].time), cases[i].ns);
	}
}

static void far_times_do_not_wrap(void **state)
{
	(void)state;
	assert_int_equal(timespec_ns((struct timespec){ INT64_MAX, 999999999 }),
			 9223372035999999999);
	assert_int_equal(timespec_ns((struct timespec){ INT64_MIN, 0 }), -9223372035000000000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(times_on_both_sides_of_1970_convert_both_ways),
		cmocka_unit_test(far_times_do_not_wrap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
