#include "guest/agent/file/match.h"

#include "tests/agent/tree.h"
#include "tests/support/temp_dir.h"

static char last[PATH_MAX];
static struct error err;

static int remember(const char *path, void *result)
{
	strcpy(last, path);
	return *(int *)result;
}

static int search(const char *pattern)
{
	int fds = count_open_fds(), r = match_files(AT_FDCWD, pattern, remember, &(int){ 0 }, &err);

	assert_int_equal(count_open_fds(), fds);
	return r;
}

static void patterns_find_what_a_shell_user_expects(void **state)
{
	static const struct {
		const char *pattern;
		int count;
	} cases[] = {
		{ "", 0 },	 { "a", 1 },	{ "dangling", 0 }, { "empty", 0 }, { "d", 5 },
		{ "d/", 5 },	 { ".", 12 },	{ "**", 12 },	   { "*", 10 },	   { ".*", 2 },
		{ "**/a", 3 },	 { "l", 2 },	{ "*/a", 2 },	   { "a[b]", 1 },  { "?[b]", 1 },
		{ "**/*.t", 3 }, { "a/**", 0 }, { "*/**", 7 },
	};

	(void)state;
	tree_plant();
	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		if (search(cases[i].pattern) != cases[i].count)
			fail_msg("\"%s\" finds %d files", cases[i].pattern,
				 search(cases[i].pattern));
}

static void paths_are_written_as_the_pattern_was(void **state)
{
	char pattern[PATH_MAX];

	write_file("d/a", "");
	assert_int_equal(search("./d/../d/?"), 1);
	assert_string_equal(last, "./d/../d/a");
	sprintf(pattern, "%s/*/a", (char *)*state);
	assert_int_equal(search(pattern), 1);
	*strchr(pattern, '*') = 'd';
	assert_string_equal(last, pattern);
}

static void looping_link_hides_nothing_else(void **state)
{
	(void)state;
	write_file("d/a", "");
	assert_int_equal(symlink("loop", "loop"), 0);
	assert_int_equal(symlink("..", "d/up"), 0);
	assert_int_equal(search("**/a"), 1);
	assert_int_equal(search("*/*"), 1);
}

static void receiver_can_stop_the_search(void **state)
{
	(void)state;
	write_file("d/a", "");
	assert_int_equal(match_files(AT_FDCWD, "**/a", remember, &(int){ -EMFILE }, &err), -EMFILE);
}

static void depth_is_searched_to_the_limit_and_no_further(void **state)
{
	char path[PATH_MAX], *end = path;

	(void)state;
	for (int i = 0; i < MATCH_DEPTH_MAX; i++)
		end = stpcpy(end, "d/");
	stpcpy(end, "f");
	write_file(path, "");
	assert_int_equal(search("d"), 1);
	assert_int_equal(search("."), -ELOOP);
	assert_contains(err.text, "64 deep");
}

static void entries_are_searched_to_the_limit_and_no_further(void **state)
{
	const int entries = 500, directories = MATCH_ENTRIES_MAX / entries - 1;
	char name[16];

	(void)state;
	/* The pattern lists the top once, and again for each directory. */
	for (int i = 0; i < entries; i++) {
		sprintf(name, "%c%d", i < directories ? 'd' : 'e', i);
		assert_int_equal(mkdir(name, 0755), 0);
	}
	assert_int_equal(search("d*/../z*"), 0);
	write_file("extra", "");
	assert_int_equal(search("d*/../z*"), -E2BIG);
	assert_contains(err.text, "200000 entries");
}

static void overlong_names_and_paths_are_refused(void **state)
{
	static char pattern[4 * PATH_MAX];

	(void)state;
	memset(pattern, 'x', NAME_MAX);
	assert_int_equal(search(pattern), 0);
	pattern[NAME_MAX] = 'x';
	assert_int_equal(search(pattern), -ENAMETOOLONG);
	assert_contains(err.text, "255 bytes");
	for (char *end = pattern; end < pattern + sizeof(pattern) - 6;)
		end = stpcpy(end, "**/x/");
	assert_int_equal(search(pattern), -ENAMETOOLONG);
	assert_contains(err.text, "4095 bytes");
}

static void random_patterns_agree_with_the_model(void **state)
{
	static const char *const parts[] = { "*", "**", "**", "?", "a",	  "d",	  "e",	   "l",
					     "f", ".*", ".",  "",  "*.t", "a[b]", "[d-l]", "[" };
	int fruitful = 0;

	(void)state;
	tree_plant();
	for (int round = 0; round < 3000; round++) {
		char pattern[TREE_PATTERN_MAX], *end = pattern;

		for (int left = 1 + random_below(4); left > 0; left--)
			end += sprintf(end, "%s%s", parts[random_below(ARRAY_LEN(parts))],
				       left > 1 ? "/" : "");
		fruitful += tree_check(AT_FDCWD, pattern) > 0;
	}
	assert_in_range(fruitful, 500, 2500);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		temp_dir_test(patterns_find_what_a_shell_user_expects),
		temp_dir_test(paths_are_written_as_the_pattern_was),
		temp_dir_test(looping_link_hides_nothing_else),
		temp_dir_test(receiver_can_stop_the_search),
		temp_dir_test(depth_is_searched_to_the_limit_and_no_further),
		temp_dir_test(entries_are_searched_to_the_limit_and_no_further),
		temp_dir_test(overlong_names_and_paths_are_refused),
		temp_dir_test(random_patterns_agree_with_the_model),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
