/* `kiln diff`, against a sandbox that the test plays from the directories lower, upper and project. */
#include "tests/support/test.h"

#include <dirent.h>
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <sys/stat.h>

#include "cli/storage/copy.h"
#include "cli/storage/patch.h"
#include "lib/file.h"
#include "lib/storage/volume.h"
#include "lib/text/url.h"
#include "tests/cli/lab.h"
#include "tests/cli/trees.h"

#define SANDBOX "GET /v1/sandboxes/a"
#define LAYERED "{\"volumes\":[{\"path\":\"/project\",\"mode\":\"layered\"}]}"
#define LISTING(type, name) \
	"{\"entries\":[{\"type\":\"" type "\",\"name\":\"" name "\",\"mode\":420}]}"
/* Every name counts as touched. */
#define ALL_TOUCHED "ln -sfn project upper"

static char asked[64 * KIB];

static json_t *entry_json(int dir, const char *name)
{
	char target[PATH_MAX];
	struct stat st;

	assert_int_equal(fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW), 0);
	return json_pack("{s:o,s:s,s:i,s:o}", "raw_name", json_from_bytes(span_text(name)), "type",
			 S_ISREG(st.st_mode) ? "file" :
			 S_ISDIR(st.st_mode) ? "directory" :
			 S_ISLNK(st.st_mode) ? "symlink" :
					       "other",
			 "mode", st.st_mode & 07777, "raw_target",
			 json_from_bytes(
				 span_of(target, S_ISLNK(st.st_mode) ?
							 readlinkat(dir, name, target, PATH_MAX) :
							 0)));
}

static void send_listing(const char *path)
{
	json_t *entries = json_array();
	DIR *dir = opendir(path);

	assert_non_null(dir);
	for (const struct dirent *item; (item = readdir(dir));) {
		if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0)
			json_array_append_new(entries, entry_json(dirfd(dir), item->d_name));
	}
	closedir(dir);
	mock_json(json_pack("{s:o}", "entries", entries));
}

static int serve(pid_t child)
{
	asked[0] = '\0';
	mock_answer(SANDBOX, 200, LAYERED);
	for (const char *head; (head = mock_next_head());) {
		const char *query = strchr(head, '=') + 1;
		cleanup_buf struct buf bytes = BUF_INIT(MIB);
		char text[PATH_MAX];

		assert_int_equal(url_decode(span_of(query, strcspn(query, "& ")), text, PATH_MAX),
				 0);

		assert_contains(query, "&user=root ");

		const char *path = text + (strstr(text, LAYERS_DIR) ? strlen(LAYERS_DIR "0/") : 1);

		snprintf(asked + strlen(asked), sizeof(asked) - strlen(asked), "%s ", path);
		if (strstr(head, "/files/list?")) {
			send_listing(path);
			continue;
		}
		assert_int_equal(file_read(AT_FDCWD, path, &bytes), 0);
		mock_bytes(buf_span(&bytes));
	}
	return scratch_wait(child);
}

/* git's tree leaves out what a patch does: empty directories, and all of a mode but one bit. */
static void assert_patch_gives(const char *path)
{
	sh("cp -a lower got; test ! -s out || (cd got; git apply --whitespace=nowarn ../out);"
	   "git init -q --bare --template= g; id() { rm -f g/index; "
	   "git --git-dir=g --work-tree=$1 add -Af; git --git-dir=g write-tree; };"
	   "test $(id got) = $(id %s); rm -rf got g",
	   path);
}

static void patch_turns_any_tree_into_any_other(void **state)
{
	(void)state;
	for (int round = 0; round < 12; round++) {
		tree_at_random("lower", 2);
		tree_at_random("project", 2);
		/* Every other round has renames. */
		if (round % 2)
			sh("mv project y; mkdir project; mv y project; cp -a lower project/z");
		sh(ALL_TOUCHED);
		assert_int_equal(serve(START(command_diff, "a")), 0);
		assert_patch_gives("project");
		sh("rm -r lower project");
	}
}

static void only_what_the_layer_touched_is_fetched(void **state)
{
	(void)state;
	sh("mkdir -p lower/quiet lower/src lower/old upper/src upper/new; cd lower; echo 1 >quiet/f;"
	   "echo 2 >src/same; echo 3 >src/f; echo 4 >run; echo 5 >old/f; cp -a . ../project;"
	   "cd ../project; echo 6 >src/f; chmod +x run; mv old new; cd ../upper; touch run src/f");
	assert_int_equal(serve(START(command_diff, "a")), 0);
	assert_patch_gives("project");
	assert_out("rename from old/f\nrename to new/f\n");
	assert_out("old mode 100644\nnew mode 100755\n");
	assert_out("--- a/src/f\n+++ b/src/f\n@@ -1 +1 @@\n-3\n+6\n");
	assert_null(strstr(asked, "quiet") ?: strstr(asked, "same"));
}

static void ignored_files_come_only_when_asked_for(void **state)
{
	(void)state;
	sh("mkdir -p lower/src; cd lower; printf '\\357\\273\\277build/\\r\\n*.o\\r\\n' >.gitignore;"
	   "echo 1 >kept.o; echo '!b.o' >src/.gitignore; cp -a . ../project; cd ../project;"
	   "echo 2 >kept.o; touch src/b.o src/build; cp -a . ../wanted; mkdir build;"
	   "touch build/x src/a.o; cd ..;" ALL_TOUCHED);
	assert_int_equal(serve(START(command_diff, "a")), 0);
	assert_patch_gives("wanted");
	assert_err(" and 1 more, which git ignores");
	assert_null(strstr(asked, "project/build"));
	assert_int_equal(serve(START(command_diff, "a", "--ignored")), 0);
	assert_patch_gives("project");
}

static void patch_never_names_gits_own_directory(void **state)
{
	static const char *const refused[] = { ".git",	   ".GIT",	 ".git. ",    "GIT~1",
					       ".git::$x", "a\\.git\\b", ".g\u200cit" };
	static const char *const taken[] = { ".gitignore", ".git.a", "git", "a.git",
					     ".gitmodules" };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(refused); i++)
		assert_true(patch_refuses(refused[i], S_IFDIR));
	for (size_t i = 0; i < ARRAY_LEN(taken); i++)
		assert_false(patch_refuses(taken[i], S_IFREG));
	sh("mkdir -p lower wanted project/.git/hooks project/a/.Git; touch wanted/f; cd project;"
	   "touch f .git/hooks/pre-commit a/.Git/config; ln -s f .gitmodules; cd ..;" ALL_TOUCHED);
	assert_int_equal(serve(START(command_diff, "a", "--ignored")), 0);
	assert_patch_gives("wanted");
	assert_err(" and 2 more, which git keeps for itself");
}

static pid_t start_with_listing(const char *listing)
{
	pid_t child = START(command_diff, "a");

	mock_answer(SANDBOX, 200, LAYERED);
	mock_answer_next(SANDBOX "/files/list?path=" LAYERS_DIR "0/lower&user=root", 200,
			 "{\"entries\":[]}");
	mock_answer_next(SANDBOX "/files/list?path=/project&user=root", 200, listing);
	return child;
}

static void names_that_lead_elsewhere_give_no_patch(void **state)
{
	static const char *const listings[] = { LISTING("file", "../f"), LISTING("directory", ".."),
						LISTING("file", ".git/config"),
						LISTING("file", "") };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(listings); i++) {
		assert_int_equal(scratch_wait(start_with_listing(listings[i])), 1);
		assert_err("which no directory could hold");
		assert_string_equal(scratch_read("out"), "");
	}
}

static void endless_tree_or_a_signal_leaves_nothing_behind(void **state)
{
	char temp[PATH_MAX];

	(void)state;
	sh("mkdir temp");
	setenv("TMPDIR", realpath("temp", temp), 1);
	for (int interrupts = 0; interrupts < 2; interrupts++) {
		pid_t child = start_with_listing(LISTING("directory", "d"));

		for (int depth = 0; mock_next_head(); depth++) {
			assert_true(depth <= COPY_DEPTH_MAX);
			if (interrupts && depth == 9)
				kill(child, SIGTERM);
			else
				mock_document(200, LISTING("directory", "d"));
		}
		assert_int_equal(scratch_wait(child), interrupts ? 128 + SIGTERM : 1);
		assert_err(interrupts ? "" : "directories are over 256 deep");
		sh("rmdir temp; mkdir temp");
	}
	unsetenv("TMPDIR");
}

static void neither_attributes_nor_configuration_shape_the_patch(void **state)
{
	(void)state;
	sh("mkdir -p lower project .config/git; echo '* -diff' >project/.gitattributes;"
	   "echo '* -diff' >.config/git/attributes; echo plain >project/é;"
	   "git config -f .gitconfig diff.external false; git config -f .gitconfig diff.noprefix true;"
	   "git config -f .gitconfig core.quotePath false;" ALL_TOUCHED);
	assert_int_equal(serve(START(command_diff, "a")), 0);
	assert_out("+++ \"b/\\303\\251\"\n@@ -0,0 +1 @@\n+plain\n");
}

static void terminal_is_shown_escape_codes(void **state)
{
	char shown[1024] = "";
	int screen, terminal;

	(void)state;
	sh("mkdir lower project; printf 'a\\033[2J\\rb\\n' >project/f;" ALL_TOUCHED);
	assert_int_equal(serve(START(command_diff, "a")), 0);
	assert_out("+a\033[2J\rb\n");
	assert_int_equal(openpty(&screen, &terminal, NULL, NULL, NULL), 0);
	assert_int_equal(serve(scratch_start(&command_diff, -1, terminal, WORDS("a"))), 0);
	close(terminal);
	while (read(screen, shown + strlen(shown), sizeof(shown) - 1 - strlen(shown)) > 0)
		;
	close(screen);
	assert_contains(shown, "+a\\x1b[2J\\x0db\r\n");
}

static void sandbox_without_one_layer_is_explained(void **state)
{
	(void)state;

	pid_t child = START(command_diff, "a");

	mock_answer(SANDBOX, 200, "{\"volumes\":[{\"path\":\"/project\",\"mode\":\"read-only\"}]}");
	assert_int_equal(scratch_wait(child), 1);
	assert_err("a has no layer; `kiln create --project DIR --layer`");

	child = START(command_diff, "a");
	mock_answer(SANDBOX, 200,
		    "{\"volumes\":[{\"path\":\"/a\",\"mode\":\"layered\"},"
		    "{\"path\":\"/b\",\"mode\":\"layered\"}]}");
	assert_int_equal(scratch_wait(child), 1);
	assert_err("choose one with --path");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LAB_TEST(patch_turns_any_tree_into_any_other),
		LAB_TEST(only_what_the_layer_touched_is_fetched),
		LAB_TEST(ignored_files_come_only_when_asked_for),
		LAB_TEST(patch_never_names_gits_own_directory),
		LAB_TEST(names_that_lead_elsewhere_give_no_patch),
		LAB_TEST(endless_tree_or_a_signal_leaves_nothing_behind),
		LAB_TEST(neither_attributes_nor_configuration_shape_the_patch),
		LAB_TEST(terminal_is_shown_escape_codes),
		LAB_TEST(sandbox_without_one_layer_is_explained),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
