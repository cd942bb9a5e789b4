#include "tests/support/test.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "cli/sandbox/get.h"
#include "cli/sandbox/get_name.h"
#include "lib/util.h"
#include "tests/cli/scratch.h"

static struct get get;

static int set_up(void **state)
{
	return scratch_enter(state) ?: get_init(&get, AT_FDCWD);
}

static int tear_down(void **state)
{
	get_done(&get);
	return scratch_leave(state);
}

static bool fetch(const char *pattern, const char *name)
{
	json_array_clear(get.patterns);
	json_array_append_new(get.patterns, json_string(pattern));
	get.incomplete = false;
	get_file(&get, name, 06777, span_text(name));
	return !get.incomplete;
}

static void names_land_where_cp_would_put_them_or_nowhere(void **state)
{
	(void)state;

	static const char *const cases[][3] = {
		{ "/tmp/a.txt", "/tmp/a.txt", "a.txt" },
		{ "./d//f", "d/f", "f" },
		{ "/srv/out/", "/srv/out/x/.y", "(hidden)" },
		{ "/srv/out/", "/srv/out/x/y.", "out/x/y." },
		{ ".", "./.bashrc", "(hidden)" },
		{ "..", "../.git/config", "(hidden)" },
		{ "**", "a/.git/config", "(hidden)" },
		{ ".git", ".git/config", ".git/config" },
		{ ".git", ".git/x/.git/config", "(hidden)" },
		{ "**/.env", "a/b/.env", "a/b/.env" },
		{ "/root/.cache/out", "/root/.cache/out/a", "out/a" },
		{ ".", "./x/y", "x/y" },
		{ "../f", "../f", "f" },
		{ "..", "../f", "f" },
		{ "out/*.txt", "out/a.txt", "a.txt" },
		{ "out/**/*.c", "out/a.c", "a.c" },
		{ "out/**/*.c", "out/x/y/a.c", "x/y/a.c" },
		{ "*/log", "run1/log/x", "run1/log/x" },
		{ "a[1]", "a[1]", "a[1]" },
		{ "d[1]/f", "d[1]/f", "f" },
		{ "d[1]/f", "d1/f", "d1/f" },
		{ ".*rc", ".xrc", ".xrc" },
		{ "f", "g" },
		{ "f", "/f" },
		{ "/f", "f" },
		{ "out", "outer/x" },
		{ "out", "out/../../x" },
		{ "*", ".profile" },
		{ "*.txt", "d/a.txt" },
		{ "**/a", ".git/a" },
		{ ".*", "../x" },
		{ ".", "." },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		char local[PATH_MAX];
		const char *got[] = {
			[GET_UNASKED] = "(refused)", [GET_HIDDEN] = "(hidden)", [GET_WANTED] = local
		};

		assert_string_equal(got[get_name(cases[i][0], cases[i][1], local)],
				    cases[i][2] ?: "(refused)");
	}
}

static void random_path(char *path)
{
	static const char *const pieces[] = { "/", "/", "/", "a", "b", ".", "..", "*", "**" };

	*path = '\0';
	for (uint32_t left = random_below(8); left > 0; left--)
		path = stpcpy(path, pieces[random_below(ARRAY_LEN(pieces))]);
}

static void no_name_leads_out_of_the_directory(void **state)
{
	(void)state;

	int accepted = 0;

	for (int round = 0; round < 50000; round++) {
		char pattern[32], name[32], local[PATH_MAX], framed[PATH_MAX + 2];

		random_path(pattern);
		random_path(name);
		if (get_name(pattern, name, local) == GET_UNASKED)
			continue;
		accepted++;
		snprintf(framed, sizeof(framed), "/%s/", local);
		assert_false(strstr(framed, "/../") || strstr(framed, "/./") ||
			     strstr(framed, "//"));
	}
	assert_true(accepted > 1000);
}

static void links_are_neither_followed_nor_replaced(void **state)
{
	(void)state;

	struct stat st;

	assert_int_equal(mkdir("real", 0700), 0);
	scratch_write("real/kept", "kept", 0600);
	assert_int_equal(symlink("real", "dir")		      ?:
				 symlink("real/kept", "file") ?:
								link("real/kept", "hard"),
			 0);
	assert_false(fetch("dir", "dir/kept"));
	assert_false(fetch("file", "file"));
	assert_true(fetch("hard", "hard"));
	assert_string_equal(scratch_read("hard"), "hard");
	assert_string_equal(scratch_read("real/kept"), "kept");
	assert_int_equal(lstat("file", &st), 0);
	assert_true(S_ISLNK(st.st_mode));

	assert_true(fetch("real", "real/sub/new"));
	assert_int_equal(stat("real/sub/new", &st), 0);
	assert_int_equal(st.st_mode & 07777, 0755);
}

static void second_file_of_one_name_does_not_replace_the_first(void **state)
{
	(void)state;

	assert_true(fetch("a/x", "a/x"));
	assert_true(fetch("a/*", "a/x"));
	assert_false(fetch("b/x", "b/x"));
	assert_string_equal(scratch_read("x"), "a/x");
	assert_false(fetch("x", "y"));
	assert_int_equal(access("y", F_OK), -1);
}

static void dot_file_is_replaced_only_when_it_is_spelled(void **state)
{
	(void)state;

	scratch_write(".bashrc", "mine", 0600);
	assert_true(fetch(".", "./.bashrc"));
	assert_true(fetch(".", "./a/.git/config"));

	cleanup_close int saved = dup(STDERR_FILENO), log = creat("err", 0600);

	dup2(log, STDERR_FILENO);
	get_finish(&get);
	dup2(saved, STDERR_FILENO);
	assert_false(get.incomplete);
	assert_err("left out 2 files");
	assert_string_equal(scratch_read(".bashrc"), "mine");
	assert_int_equal(access("a", F_OK), -1);

	json_array_append_new(get.patterns, json_string(".bashrc"));
	get_file(&get, ".bashrc", 0600, span_text("theirs"));
	assert_string_equal(scratch_read(".bashrc"), "theirs");
	assert_int_equal(json_object_size(get.hidden), 2);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(names_land_where_cp_would_put_them_or_nowhere),
		TEST(no_name_leads_out_of_the_directory),
		TEST(dot_file_is_replaced_only_when_it_is_spelled),
		TEST(links_are_neither_followed_nor_replaced),
		TEST(second_file_of_one_name_does_not_replace_the_first),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
