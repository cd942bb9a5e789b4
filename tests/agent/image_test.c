/* What the agent does for images that were made for containers. */
#include "guest/agent/boot/image.h"
#include "guest/agent/boot/login.h"
#include "tests/agent/rig.h"

static void numbers_need_no_account(void **state)
{
	struct account a;
	struct error err;

	(void)state;
	assert_int_equal(account_find(&a, "3999999999", &err), 0);
	assert_true(a.uid == 3999999999 && a.gid == 0);
	assert_string_equal(a.home, "/");
	assert_int_equal(account_find(&a, "0:3999999998", &err), 0);
	assert_string_equal(a.name, "root");
	assert_true(a.gid == 3999999998 && a.group_count == 1 && a.groups[0] == a.gid);
	assert_int_equal(account_find(&a, "root:no-such", &err), -EUSERS);
	assert_contains(err.text, "no group named \"no-such\"");
	/* As ids these would leave a command root. */
	assert_int_equal(account_find(&a, "4294967295", &err), -EUSERS);
	assert_int_equal(account_find(&a, "4294967296", &err), -EUSERS);
	assert_int_equal(account_find(&a, "-1", &err), -EUSERS);
}

static void script_puts_back_the_path_that_a_profile_replaced(void **state)
{
	(void)state;
	assert_int_equal(mkdir("etc", 0755), 0);
	login_keep_path(".", STRINGS("MANPATH=/m"));
	assert_int_equal(count_entries("etc"), 0);
	login_keep_path(".", STRINGS("PATH=/opt"));
	rig_send(&(struct agent_msg){ AGENT_CONTEXT,
				      .context.env = STRINGS("PATH=/old\0PATH=/new:/bin") });
	rig_run("PATH=/bin; . etc/profile.d/*.sh; echo $PATH", NO_STRINGS);
	assert_stdout("/new:/bin\n");
}

static void directories_are_copied_without_files_or_links(void **state)
{
	(void)state;
	write_file("from/a/b/file", "");
	assert_int_equal(symlink("a", "from/link"), 0);
	assert_int_equal(chmod("from/a/b", 01770), 0);
	assert_int_equal(mkdir("to", 0700), 0);

	cleanup_close int from = open("from", O_PATH), to = open("to", O_PATH);

	image_copy_directories(from, to);
	assert_int_equal(stat_of("to/a/b").st_mode, S_IFDIR | 01770);
	assert_int_equal(count_entries("to") + count_entries("to/a/b"), 1);
}

static void directories_are_copied_only_so_deep_and_so_many(void **state)
{
	char path[32];

	(void)state;
	write_file("deep/1/2/3/4/5/f", "");
	assert_int_equal(mkdir("wide", 0755) | mkdir("to", 0755) | mkdir("also", 0755), 0);
	for (int i = 0; i <= 1024; i++) {
		snprintf(path, sizeof(path), "wide/%d", i);
		assert_int_equal(mkdir(path, 0755), 0);
	}

	cleanup_close int deep = open("deep", O_PATH), to = open("to", O_PATH);
	cleanup_close int wide = open("wide", O_PATH), also = open("also", O_PATH);

	image_copy_directories(deep, to);
	assert_int_equal(count_entries("to/1/2/3/4"), 0);
	image_copy_directories(wide, also);
	assert_int_equal(count_entries("also"), 1024);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_need_no_account),
		rig_test(script_puts_back_the_path_that_a_profile_replaced),
		temp_dir_test(directories_are_copied_without_files_or_links),
		temp_dir_test(directories_are_copied_only_so_deep_and_so_many),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
