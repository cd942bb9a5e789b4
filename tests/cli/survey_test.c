/* What a push takes from a directory, with the real git as the judge. */
#include "tests/support/test.h"

#include <fcntl.h>
#include <stdio.h>

#include "cli/local/files.h"
#include "cli/storage/survey.h"
#include "lib/file.h"
#include "tests/cli/scratch.h"
#include "tests/cli/trees.h"

static struct error err;

static int survey_of(const char *path, bool all, struct inventory *inventory)
{
	char root[PATH_MAX];

	assert_non_null(realpath(path, root));
	return survey(root, all, inventory, &err);
}

/* Or the error's text. */
static const char *taken(const char *path, bool all)
{
	cleanup_inventory struct inventory inventory = {};

	return survey_of(path, all, &inventory) < 0 ? err.text : paths_of(&inventory);
}

static void rules_apply_without_a_repository_however_they_are_saved(void **state)
{
	(void)state;
	sh("mkdir -p p/build p/empty p/sub; cd p; touch a.o keep.o build/x sub/b.o sub/c sub/build");
	scratch_write("p/.gitignore", "\xef\xbb\xbf*.o\r\n!keep.o  \r\n\r\nbuild/", 0644);
	scratch_write("p/sub/.gitignore", "!b.o\n/c\n", 0644);
	assert_string_equal(taken("p", false),
			    ".gitignore empty/ keep.o sub/ sub/.gitignore sub/b.o sub/build ");
	assert_contains(taken("p", true), " a.o build/ build/x ");
}

static void tracked_files_go_and_git_itself_does_not(void **state)
{
	(void)state;
	sh("git init -q p; cd p; mkdir out; touch out/kept out/junk mine global gone;"
	   "echo out >.gitignore; git add -f out/kept gone; rm gone; echo mine >.git/info/exclude;"
	   "mkdir -p ../.config/git; echo global >../.config/git/ignore");
	assert_string_equal(taken("p", false), ".gitignore out/ out/kept ");
	assert_contains(taken("p", true), " .git/config ");

	setenv("GIT_INDEX_FILE", "/nonexistent", 1);
	assert_string_equal(taken("p", false), ".gitignore out/ out/kept ");
	unsetenv("GIT_INDEX_FILE");
}

static void each_inner_repository_has_its_own_rules(void **state)
{
	(void)state;
	sh("git init -q lib; cd lib; echo '*.b' >.gitignore; touch t.b; git add -f .; git commit -qm1;"
	   "cd ..; git init -q p; cd p; git submodule -q add ../lib mod; printf '*.a\\nmod\\n' >.gitignore;"
	   "git init -q in; mkdir -p fake/.git; touch x.a mod/x.a mod/x.b in/x.a fake/x.a");
	assert_string_equal(taken("p", false), ".gitignore .gitmodules fake/ in/ in/x.a mod/ "
					       "mod/.gitignore mod/t.b mod/x.a ");
	sh("git -C lib worktree add -q ../w; touch w/x.b");
	assert_string_equal(taken("w", false), ".gitignore t.b ");
}

static void enclosing_repository_counts_unless_it_ignores_the_directory(void **state)
{
	(void)state;
	sh("git init -q p; cd p; mkdir -p a/b data; printf '.env\\ndata\\n' >.gitignore;"
	   "touch a/b/.env a/b/x data/x");
	assert_string_equal(taken("p/a/b", false), "x ");
	assert_string_equal(taken("p/data", false), "x ");
}

static void repository_cannot_have_its_commands_run(void **state)
{
	(void)state;
	sh("git init -q p; cd p; echo x >x; git add x; ran=\"touch $HOME/ran; false\";"
	   "for key in core.fsmonitor core.pager pager.ls-files pager.check-ignore filter.f.clean "
	   "filter.f.process; do git config $key \"$ran\"; done; echo '* filter=f' >.gitattributes;"
	   "printf '#!/bin/sh\\n%%s\\n' \"$ran\" >.git/hooks/post-index-change; chmod +x .git/hooks/*;"
	   "git config core.worktree /; echo y >x; cd ..; mkdir outer; cp -a p outer/");
	assert_string_equal(taken("p", false), ".gitattributes x ");
	assert_string_equal(taken("outer", false), "p/ p/.gitattributes p/x ");
	assert_false(files_exist("ran"));
	sh("git -C p ls-files >/dev/null 2>&1; test -e ran");
}

/* git reads a .gitignore that is not checked out from its objects, and fetches one that is missing. */
static void repository_cannot_have_a_fetch_run(void **state)
{
	(void)state;
	sh("git init -q p; cd p; touch x; git add x;"
	   "git update-index --add --cacheinfo 100644,%040d,.gitignore;"
	   "git update-index --skip-worktree .gitignore; git config remote.o.promisor true;"
	   "git config remote.o.url .; git config protocol.file.allow always;"
	   "git config remote.o.uploadpack \"touch $HOME/ran; false\"",
	   1);
	taken("p", false);
	assert_false(files_exist("ran"));
	sh("GIT_NO_LAZY_FETCH=0 git -C p ls-files -ci --exclude-standard 2>/dev/null || :; test -e ran");
}

static void git_is_needed_only_where_there_are_rules(void **state)
{
	cleanup_free char *path = strdup(getenv("PATH"));

	(void)state;
	sh("mkdir -p plain rules/in; touch plain/x rules/in/.gitignore; git init -q repository");
	setenv("PATH", "/nonexistent", 1);

	cleanup_free char *plain = strdup(taken("plain", false)),
			  *all = strdup(taken("rules", true));
	cleanup_free char *rules = strdup(taken("rules", false));
	const char *repository = taken("repository", false);

	setenv("PATH", path, 1);
	assert_string_equal(plain, "x ");
	assert_string_equal(all, "in/ in/.gitignore ");
	assert_contains(rules, "/rules/in/.gitignore needs git, which is not in PATH; install it");
	assert_contains(repository, "needs git, which is not in PATH");
}

static void what_cannot_be_judged_is_an_error(void **state)
{
	(void)state;
	sh("mkdir pipe; mkfifo pipe/.gitignore; git init -q p; echo damaged >p/.git/index");
	assert_contains(taken("pipe", false), "/pipe/.gitignore is a pipe");
	assert_contains(taken("p", false), "git ls-files failed: fatal: ");
	sh("mkdir -p deep/$(printf 'd/%%.0s' $(seq %d))", TREE_NAMES_MAX);
	assert_contains(taken("deep", true), "d/ d/d/ ");
	sh("mv deep d; mkdir deep; mv d deep");
	assert_contains(taken("deep", true), "has over 256 names");
}

static void rules_that_git_would_misread_are_refused(void **state)
{
	(void)state;
	sh("mkdir p; touch p/.env; printf '#\\n.env\\nIcon\\r\\r\\n' >p/.gitignore");
	assert_string_equal(taken("p", false), ".gitignore ");
	/* As PowerShell's >> leaves it. */
	sh("printf 'a\\0\\r\\0\\n\\0' >>p/.gitignore");
	assert_contains(taken("p", false), "/p/.gitignore, line 4: git cannot read UTF-16");
	scratch_write("p/.gitignore", "#\r.env\r", 0644);
	assert_contains(taken("p", false), "end in CR alone");
	assert_string_equal(taken("p", true), ".env .gitignore ");
}

static void links_are_not_followed_and_nothing_is_left_behind(void **state)
{
	char temp[PATH_MAX];

	(void)state;
	sh("mkdir p outside temp; touch outside/secret; ln -s ../outside p/l; mkfifo p/fifo");
	setenv("TMPDIR", realpath("temp", temp), 1);
	assert_string_equal(taken("p", false), "l ");
	unsetenv("TMPDIR");
	assert_int_equal(rmdir("temp"), 0);
}

static void write_rules_at_random(const char *path)
{
	static const char *const starts[] = { "", "", "!", "/", "**/", "*/", "a/", "!*/" };
	static const char *const words[] = { "a",     "*.o",  "b",  "a\\ b", "?",
					     "[a-b]", "\\!a", "#a", "é" };
	static const char *const ends[] = { "\n", "\r\n", "/\n", "/**\n", " \n", "/*\n" };
	char text[256];
	size_t len = 0;

	for (int i = 0; i < 6; i++)
		len += snprintf(text + len, sizeof(text) - len, "%s%s%s",
				starts[random_below(ARRAY_LEN(starts))],
				words[random_below(ARRAY_LEN(words))],
				ends[random_below(ARRAY_LEN(ends))]);
	scratch_write(path, text, 0644);
}

static void files_are_those_that_git_would_add(void **state)
{
	(void)state;
	for (int round = 0; round < 25; round++) {
		cleanup_inventory struct inventory inventory = {};
		cleanup_buf struct buf ours = BUF_INIT(MIB), gits = BUF_INIT(MIB);

		tree_at_random("p", 2);
		sh("rm -rf p/a");
		tree_at_random("p/a", 1);
		write_rules_at_random("p/.gitignore");
		write_rules_at_random("p/a/.gitignore");
		assert_int_equal(survey_of("p", false, &inventory), 0);
		for (size_t i = 0; i < inventory.count; i++) {
			if (inventory.items[i].type != TREE_DIRECTORY)
				buf_put_string(&ours, inventory.items[i].path);
		}
		sh("cd p; git init -q --template=; git add -A; git ls-files -z >../list; rm -rf ../p");
		assert_int_equal(file_read(AT_FDCWD, "list", &gits), 0);
		assert_true(span_equal(buf_span(&ours), buf_span(&gits)));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(rules_apply_without_a_repository_however_they_are_saved),
		SCRATCH_TEST(tracked_files_go_and_git_itself_does_not),
		SCRATCH_TEST(each_inner_repository_has_its_own_rules),
		SCRATCH_TEST(enclosing_repository_counts_unless_it_ignores_the_directory),
		SCRATCH_TEST(repository_cannot_have_its_commands_run),
		SCRATCH_TEST(repository_cannot_have_a_fetch_run),
		SCRATCH_TEST(git_is_needed_only_where_there_are_rules),
		SCRATCH_TEST(what_cannot_be_judged_is_an_error),
		SCRATCH_TEST(rules_that_git_would_misread_are_refused),
		SCRATCH_TEST(links_are_not_followed_and_nothing_is_left_behind),
		SCRATCH_TEST(files_are_those_that_git_would_add),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
