#include "tests/support/test.h"

#include <stdio.h>

#include "supervisor/broker/volume/mount_rules.h"

static struct refusal why;

static bool paths_pass(const char *first, const char *second)
{
	struct volume_mounts mounts = { .count = second ? 2 : 1 };

	strcpy(mounts.at[0].path, first);
	strcpy(mounts.at[1].path, second ?: "");
	return mounts_are_sound(&mounts, &why);
}

static void names_are_e2bs(void **state)
{
	const char *const bad[] = { "", "a.b", "a b", "a/b", "a\n", "é" };

	(void)state;
	assert_true(volume_name_is_sound("_My-volume9", &why) && volume_name_is_sound("-", &why));
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_false(volume_name_is_sound(bad[i], &why));
	assert_contains(why.message, "1 to 63");
}

static void sizes_are_bounded_and_rounded_up(void **state)
{
	uint64_t bytes = VOLUME_BYTES_MIN + 1;

	(void)state;
	assert_true(volume_size_is_sound(&bytes, &why));
	assert_int_equal(bytes, VOLUME_BYTES_MIN + MIB);
	assert_true(volume_size_is_sound(&(uint64_t){ VOLUME_BYTES_MAX }, &why));
	assert_false(volume_size_is_sound(&(uint64_t){ VOLUME_BYTES_MAX + 1 }, &why));
	assert_false(volume_size_is_sound(&(uint64_t){ VOLUME_BYTES_MIN - 1 }, &why));
	assert_false(volume_size_is_sound(&(uint64_t){ UINT64_MAX }, &why));
	assert_contains(why.message, "128 MiB to 1024 GiB");
}

static void paths_are_plain_and_leave_the_system_alone(void **state)
{
	const char *const good[] = { "/a",	  "/home/user", "/a b/é,:",
				     "/...",	  "/.git",	"/devices",
				     "/run/data", "/etc/app",	"/run/kiln-layers2" };
	const char *const bad[] = { "",
				    "/",
				    "a",
				    "/a/",
				    "//a",
				    "/a/.",
				    "/../a",
				    "/a\nb",
				    "/dev",
				    "/proc/1",
				    "/etc",
				    "/run",
				    "/sys/fs",
				    "/run/kiln-layers",
				    "/run/kiln-layers/0" };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(good); i++)
		assert_true(paths_pass(good[i], NULL));
	for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
		assert_false(paths_pass(bad[i], NULL));
		assert_int_equal(why.reason, REFUSED_INVALID);
	}
}

static void random_path(char path[16])
{
	size_t len = 0;

	for (uint32_t left = 1 + random_below(7); left > 0; left--)
		path[len++] = "//aab."[random_below(6)];
	path[len] = '\0';
}

static void random_paths_pass_only_if_plain_and_apart(void **state)
{
	int passed = 0;

	(void)state;
	for (int round = 0; round < 100000; round++) {
		char paths[2][16], closed[2][20];
		bool plain = true;

		for (int i = 0; i < 2; i++) {
			random_path(paths[i]);
			snprintf(closed[i], sizeof(closed[i]), "%s/", paths[i]);
			plain &= paths[i][0] == '/' && !strstr(closed[i], "//") &&
				 !strstr(closed[i], "/./") && !strstr(closed[i], "/../");
		}

		bool apart = memcmp(closed[0], closed[1],
				    MIN(strlen(closed[0]), strlen(closed[1])));

		assert_int_equal(paths_pass(paths[0], paths[1]), plain && apart);
		passed += plain && apart;
	}
	assert_true(passed > 100);
}

static void only_a_volume_that_is_not_written_can_be_there_twice(void **state)
{
	struct volume_mounts mounts = { 2,
					{ { "v", "/a", VOLUME_READ_ONLY, "id", 0 },
					  { "v", "/b", VOLUME_LAYERED, "id", 0 } } };

	(void)state;
	assert_true(mounts_are_sound(&mounts, &why));
	assert_int_equal(mounts_writable_bay(&mounts, NULL), -1);
	mounts.at[1].mode = VOLUME_WRITABLE;
	assert_false(mounts_are_sound(&mounts, &why));
	assert_contains(why.message, "only once");
	assert_int_equal(mounts_writable_bay(&mounts, "id"), 1);
	assert_int_equal(mounts_writable_bay(&mounts, "other"), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_are_e2bs),
		cmocka_unit_test(sizes_are_bounded_and_rounded_up),
		cmocka_unit_test(paths_are_plain_and_leave_the_system_alone),
		cmocka_unit_test(random_paths_pass_only_if_plain_and_apart),
		cmocka_unit_test(only_a_volume_that_is_not_written_can_be_there_twice),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
