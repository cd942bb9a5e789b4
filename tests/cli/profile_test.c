#include "tests/support/test.h"

#include "cli/api/profile.h"
#include "cli/help.h"
#include "tests/cli/lab.h"

const struct command *const commands[] = { &command_shell, NULL };

/* The mock is the profile "far", and no variable names a node. */
static void save_far(void)
{
	assert_int_equal(RUN(command_profile_save, "far"), 0);
	unsetenv("KILN_URL");
	unsetenv("KILN_PKI");
}

static void assert_completes(pid_t child)
{
	mock_answer("GET /v1/sandboxes", 200, "{\"sandboxes\":[{\"id\":\"n1a\"},{\"id\":\"x1\"}]}");
	assert_int_equal(scratch_wait(child), 0);
	assert_string_equal(scratch_read("out"), "n1a\n");
}

static void ids_are_completed_from_the_profile_on_the_line(void **state)
{
	(void)state;
	save_far();
	assert_int_equal(RUN(command_completion, "--of", "--", "shell", "n"), 0);
	assert_string_equal(scratch_read("out"), "");
	assert_completes(START(command_completion, "--of", "--", "shell", "--profile", "far", "n"));
	assert_completes(START(command_completion, "--of", "--", "shell", "--profile=far", "n"));
	assert_completes(
		START(command_completion, "--of", "--", "shell", "--profile", "=", "far", "n"));
}

static void value_of_a_common_option_is_no_id(void **state)
{
	(void)state;
	assert_int_equal(RUN(command_completion, "--of", "--", "shell", "--task", "n"), 0);
	assert_false(mock_has_caller());
	assert_completes(START(command_completion, "--of", "--", "shell", "--task", "t", "n"));
}

static void child_inherits_the_profile_that_was_picked(void **state)
{
	struct error err;

	(void)state;
	save_far();
	setenv("KILN_PROFILE", PROFILE_DEV, 1);
	profile_pick("far");
	assert_int_equal(profile_apply(&err), 0);

	/* As a child does, which has the variables and not the option. */
	profile_pick(NULL);
	assert_int_equal(profile_apply(&err), 0);
	assert_contains(getenv("KILN_URL") ?: "", lab_address);

	assert_int_equal(RUN(command_profile_use, "far"), 0);
	profile_pick(PROFILE_DEV);
	assert_int_equal(profile_apply(&err), 0);
	profile_pick(NULL);
	assert_int_equal(profile_apply(&err), 0);
	assert_null(getenv("KILN_URL"));
}

static void default_profile_still_yields_to_a_childs_variables(void **state)
{
	struct error err;

	(void)state;
	save_far();
	assert_int_equal(RUN(command_profile_use, PROFILE_DEV), 0);
	assert_int_equal(profile_apply(&err), 0);

	/* As a script under `kiln tunnel` may. */
	setenv("KILN_URL", "other.test", 1);
	assert_int_equal(profile_apply(&err), 0);
	assert_string_equal(getenv("KILN_URL") ?: "", "other.test");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LAB_TEST(ids_are_completed_from_the_profile_on_the_line),
		LAB_TEST(value_of_a_common_option_is_no_id),
		LAB_TEST(child_inherits_the_profile_that_was_picked),
		LAB_TEST(default_profile_still_yields_to_a_childs_variables),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
