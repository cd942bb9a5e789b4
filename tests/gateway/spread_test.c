#include "supervisor/gateway/spread.h"

#include <sys/mman.h>

#include "lib/msg/core_msg.h"
#include "tests/support/test.h"

static void gateway_yields_only_to_one_that_has_run_and_has_fewer(void **state)
{
	cleanup_close int tally = memfd_create("tally", 0);
	struct error err;

	(void)state;
	spread_join(0);
	spread_note(5);
	assert_false(spread_should_yield());
	assert_int_equal(ftruncate(tally, GATEWAY_TALLY_BYTES), 0);
	assert_int_equal(spread_init(dup(tally), &err), 0);
	spread_join(GATEWAYS_MAX - 1);
	assert_false(spread_should_yield());

	/* What it last noted under that index now stands for another gateway. */
	spread_join(0);
	for (uint32_t connections = 0; connections < 8; connections++) {
		spread_note(connections);
		assert_int_equal(spread_should_yield(), connections > 5);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(gateway_yields_only_to_one_that_has_run_and_has_fewer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
