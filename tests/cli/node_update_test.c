/* Following the reboots of an encrypted node, which the test plays. */
#include "tests/support/test.h"

#include "cli/node/node_unlock.h"
#include "tests/cli/lab.h"

#define UNLOCK "POST /v1/node/unlock"
#define WRONG_KEY "{\"code\":\"wrong_key\",\"message\":\"not its key\"}"

static void tell_status(const char *phase, bool locked, const char *outcome, const char *problem)
{
	mock_request("GET /v1/node");
	mock_json(json_pack("{sb ss s{sb sb si} s{ss s{si ss}}}", "ready", !locked, "problem",
			    problem, "state", "encrypted", true, "locked", locked, "disks", !locked,
			    "system", "phase", phase, "last_update", "number", 1, "outcome",
			    outcome));
}

static void take_key(void)
{
	mock_answer(UNLOCK, 200, "{}");
	tell_status("idle", false, "", "");
}

static pid_t start(void)
{
	struct disk_key key;
	struct error err;

	assert_int_equal(disk_key_file_make("key", &key, &err), 0);
	return START(command_node_rollback, "--key-file", "key");
}

static pid_t start_and_order(void)
{
	pid_t child = start();

	tell_status("idle", false, "", "");
	take_key();
	mock_answer("GET /v1/node/drain", 200, "{}");
	mock_answer("POST /v1/node/rollback", 200, "{\"number\":1}");
	return child;
}

static void wrong_key_is_offered_once_to_each_system(void **state)
{
	pid_t child = start_and_order();

	(void)state;
	tell_status("on_trial", true, "undecided", "");
	mock_answer(UNLOCK, 403, WRONG_KEY);
	tell_status("on_trial", true, "undecided", "");
	tell_status("idle", true, "reverted", "");
	mock_answer(UNLOCK, 403, WRONG_KEY);
	tell_status("idle", true, "reverted", "");
	assert_int_equal(scratch_wait(child), 1);
	assert_err("and is locked");
}

static void old_system_that_cannot_mount_ends_the_wait(void **state)
{
	pid_t child = start_and_order();

	(void)state;
	tell_status("idle", true, "reverted", "no disk");
	mock_answer(UNLOCK, 409, "{\"message\":\"no disk\"}");
	tell_status("idle", true, "reverted", "no disk");
	assert_int_equal(scratch_wait(child), 1);
	assert_err("unlocking the node");
}

static void locked_trial_is_called_off_without_unlocking_it(void **state)
{
	pid_t child = start();

	(void)state;
	tell_status("on_trial", true, "undecided", "");
	mock_answer("POST /v1/node/rollback", 200, "{\"called_off\":true}");
	tell_status("on_trial", true, "undecided", "");
	tell_status("idle", true, "reverted", "");
	take_key();
	tell_status("idle", false, "reverted", "");
	tell_status("idle", false, "reverted", "");
	assert_int_equal(scratch_wait(child), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LAB_TEST(wrong_key_is_offered_once_to_each_system),
		LAB_TEST(old_system_that_cannot_mount_ends_the_wait),
		LAB_TEST(locked_trial_is_called_off_without_unlocking_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
