#include "cli/api/short_id.h"
#include "tests/support/test.h"

static void start_fits_with_or_without_the_nodes_name(void **state)
{
	cleanup_json json_t *all = json_pack("[{s:s},{s:s},{s:s},{s:s}]", "id",
					     "node1abcd0000000000000000", "id",
					     "node1abce0000000000000000", "id", "abcd", "id",
					     "node1abcd;000000000000000");
	const char *ids[2];

	(void)state;
	assert_int_equal(short_id_match(all, "ABCD", ids), 1);
	assert_string_equal(ids[0], "node1abcd0000000000000000");
	assert_int_equal(short_id_match(all, "node1abce", ids), 1);
	assert_int_equal(short_id_match(all, "node1ab", ids), 2);
	assert_string_equal(ids[1], "node1abce0000000000000000");
	assert_int_equal(short_id_match(all, "node1", ids), 0);
	assert_int_equal(short_id_match(all, "bcd0", ids), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(start_fits_with_or_without_the_nodes_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
