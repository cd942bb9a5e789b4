#include "tests/agent/fake_kernel.h"

static struct agent_msg seed = {
	AGENT_SEED,
	.seed = { { 0xa0, 1, 2, 3, 4, 5, 6, 7 }, { 0xab, [15] = 0xcd }, "n1abc" },
};

static const char *send_seed(unsigned long refused)
{
	memset(&kernel, 0, sizeof(kernel));
	kernel.refused = refused;
	write_file("dev/urandom", "");
	write_file("etc/machine-id", "the longer identity of the snapshot's guest\n");
	write_file("run/kiln-seed", "old\n");
	random_fill(seed.seed.entropy + 8, AGENT_SEED_BYTES - 8);
	rig_send(&(struct agent_msg){ AGENT_CLOCK, .realtime_ns = 5000000000999999999 });
	rig_send(&seed);
	return rig_finish();
}

static void seed_is_added_and_then_the_generator_is_rekeyed(void **state)
{
	(void)state;
	assert_string_equal(send_seed(0), "done");
	assert_int_equal(kernel.request_count, 2);
	assert_int_equal(kernel.requests[0], RNDADDENTROPY);
	assert_int_equal(kernel.requests[1], RNDRESEEDCRNG);
	assert_int_equal(kernel.pool.bytes, AGENT_SEED_BYTES);
	assert_memory_equal(kernel.pool.data, seed.seed.entropy, AGENT_SEED_BYTES);
	/* The bytes that the receipt shows earn no credit. */
	assert_string_equal(text_of("run/kiln-seed"), "a001020304050607\n");
	assert_int_equal(kernel.pool.bits, 8 * (AGENT_SEED_BYTES - 8));
}

static void clone_gets_its_name_machine_id_and_clock(void **state)
{
	(void)state;
	assert_string_equal(send_seed(0), "done");
	assert_string_equal(kernel.hostname, "n1abc");
	assert_string_equal(text_of("etc/hostname"), "n1abc\n");
	assert_contains(text_of("etc/hosts"), "\n127.0.1.1\tn1abc\n");
	assert_string_equal(text_of("etc/machine-id"), "ab0000000000000000000000000000cd\n");
	assert_int_equal(kernel.realtime.tv_sec, 5000000000);
	assert_int_equal(kernel.realtime.tv_nsec, 999999999);
}

static void refusal_of_either_call_fails_the_seed_and_leaves_no_receipt(void **state)
{
	static const unsigned long calls[] = { RNDADDENTROPY, RNDRESEEDCRNG };

	for (size_t i = 0; i < ARRAY_LEN(calls); i++) {
		assert_string_equal(
			send_seed(calls[i]),
			"failed: reseed the kernel's generator: Operation not permitted");
		assert_string_equal(text_of("run/kiln-seed"), "old\n");
		assert_int_equal(rig_stop(state), 0);
		assert_int_equal(rig_start(state), 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(seed_is_added_and_then_the_generator_is_rekeyed),
		rig_test(clone_gets_its_name_machine_id_and_clock),
		rig_test(refusal_of_either_call_fails_the_seed_and_leaves_no_receipt),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
