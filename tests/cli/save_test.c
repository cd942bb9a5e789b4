/* The commands that save sandboxes, move archives and erase tenants. */
#include "tests/support/test.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/util.h"
#include "tests/cli/lab.h"

#define REFUSAL(code) "{\"code\":\"" code "\",\"message\":\"no\"}"
#define ARCHIVE_START "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nnew\r\n"

/* Returns the end that a command uses. */
static int open_terminal(int *master)
{
	*master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
	assert_int_equal(grantpt(*master) ?: unlockpt(*master), 0);
	return open(ptsname(*master), O_RDWR | O_NOCTTY | O_CLOEXEC);
}

static void create_takes_a_lifecycle(void **state)
{
	(void)state;

	pid_t child = START(command_create, "--on-timeout", "pause-disk", "--auto-resume",
			    "--retention", "2h");

	assert_json(
		mock_request("POST /v1/sandboxes"),
		"{\"env\":{},\"metadata\":{},\"on_timeout\":\"pause_disk\",\"auto_resume\":true,"
		"\"retention_ms\":7200000}");
	mock_document(201, "{\"id\":\"n1\"}");
	assert_int_equal(scratch_wait(child), 0);
	assert_int_equal(RUN(command_create, "--on-timeout", "sleep"), EXIT_USAGE);
	assert_err("kill, pause or pause-disk");
}

static void pause_of_a_paused_sandbox_is_no_failure(void **state)
{
	(void)state;

	pid_t child = START(command_pause, "a", "--disk-only");

	assert_json(mock_request("POST /v1/sandboxes/a/pause"), "{\"disk_only\":true}");
	mock_document(409, REFUSAL("sandbox_paused"));
	mock_answer_next("GET /v1/sandboxes/a", 200, "{}");
	assert_int_equal(scratch_wait(child), 0);
	assert_out("a was paused already");

	child = START(command_pause, "a");
	mock_answer("POST /v1/sandboxes/a/pause", 507, REFUSAL("over_quota"));
	assert_int_equal(scratch_wait(child), 1);
	assert_err("no (over_quota); `kiln df`");

	child = START(command_pause, "a");
	mock_request("POST /v1/sandboxes/a/pause");
	mock_hang_up();
	assert_int_equal(scratch_wait(child), 1);
	assert_err("may have done it");
}

static void resume_offers_a_boot_and_says_if_there_was_none(void **state)
{
	(void)state;

	pid_t child = START(command_resume, "a");

	mock_answer("POST /v1/sandboxes/a/resume", 409, REFUSAL("other_cpu"));
	assert_int_equal(scratch_wait(child), 1);
	assert_err("`kiln resume --from-disk ID`");
	for (int resumed = 0; resumed < 2; resumed++) {
		child = START(command_resume, "--from-disk", "a", "--timeout", "1h");
		assert_json(mock_request("POST /v1/sandboxes/a/resume"),
			    "{\"from_disk\":true,\"timeout_ms\":3600000}");
		mock_document(200, resumed ? "{\"resumed\":true}" : "{\"resumed\":false}");
		assert_int_equal(scratch_wait(child), !resumed);
	}
}

static void checkpoints_are_made_listed_and_removed(void **state)
{
	(void)state;

	pid_t child = START(command_checkpoint, "a", "--name", "v1.2");

	assert_json(mock_request("POST /v1/sandboxes/a/checkpoints"),
		    "{\"name\":\"v1.2\",\"disk_only\":false}");
	mock_document(201, "{\"id\":\"c1\"}");
	assert_int_equal(scratch_wait(child), 0);
	assert_string_equal(scratch_read("out"), "c1\n");

	child = START(command_checkpoint_ls, "a");
	mock_answer("GET /v1/checkpoints?sandbox=a", 200,
		    "{\"checkpoints\":[{\"id\":\"c1\",\"sandbox\":\"a\",\"stored_bytes\":1536,"
		    "\"problem\":\"\\u001b[2J\"}]}");
	assert_int_equal(scratch_wait(child), 0);
	assert_out("c1  -     a             ?     1.5 KiB  damaged: \\x1b[2J\n");

	child = START(command_checkpoint_rm, "x", "c1");
	mock_answer("DELETE /v1/checkpoints/x", 404, REFUSAL("checkpoint_not_found"));
	mock_answer_next("DELETE /v1/checkpoints/c1", 204, "");
	assert_int_equal(scratch_wait(child), 1);
	assert_err("`kiln checkpoint ls`");
	assert_int_equal(RUN(command_checkpoint_rm, "../tenants/dev"), EXIT_USAGE);
	assert_int_equal(RUN(command_rollback, "a"), EXIT_USAGE);
}

static void fork_prints_the_copies_that_started(void **state)
{
	(void)state;

	pid_t child = START(command_fork, "a", "-n", "4");

	assert_json(mock_request("POST /v1/sandboxes/a/fork"),
		    "{\"count\":4,\"timeout_ms\":300000}");
	mock_document(
		201,
		"{\"results\":[{\"sandbox\":{\"id\":\"b\"}},{\"error\":" REFUSAL(
			"pool_full") "},{\"sandbox\":{\"id\":\"c; d\"}},{\"sandbox\":{\"id\":\"e\"}}]}");
	assert_int_equal(scratch_wait(child), 1);
	assert_string_equal(scratch_read("out"), "b\ne\n");
	assert_err("copy 2 of 4 did not start: no (pool_full)");
	assert_int_equal(RUN(command_fork, "a", "-n", "65"), EXIT_USAGE);
}

static void export_replaces_a_file_only_with_a_whole_archive(void **state)
{
	glob_t drafts;
	struct stat st;

	(void)state;
	scratch_write("backup", "old", 0644);
	assert_int_equal(symlink("backup", "latest"), 0);
	for (int whole = 0; whole < 2; whole++) {
		pid_t child = START(command_export, "--volume", "v", "-o", "latest");

		mock_request("GET /v1/volumes/v/export");
		mock_send(whole ? ARCHIVE_START "0\r\n\r\n" : ARCHIVE_START);
		if (!whole)
			mock_hang_up();
		assert_int_equal(scratch_wait(child), !whole);
		assert_string_equal(scratch_read("backup"), whole ? "new" : "old");
		assert_int_equal(glob(".kiln-*", 0, NULL, &drafts), GLOB_NOMATCH);
	}
	assert_true(stat("backup", &st) == 0 && (st.st_mode & 0777) == 0600);
	assert_int_equal(RUN(command_export, "a", "-o", "missing/x"), 1);
	assert_err("cannot write missing/x");
	assert_int_equal(RUN(command_export, "a", "-o", "d"), 1);
	assert_err("Is a directory");
	assert_int_equal(RUN(command_export, "a", "--volume", "v"), EXIT_USAGE);
}

static void archive_goes_through_a_pipe_and_never_a_terminal(void **state)
{
	cleanup_close int master = -1;
	cleanup_close int terminal = open_terminal(&master);

	(void)state;
	assert_int_equal(scratch_wait(scratch_start(&command_export, -1, terminal, WORDS("a"))),
			 EXIT_USAGE);
	assert_err("not for a terminal");
	assert_int_equal(scratch_wait(scratch_start(&command_import, terminal, -1, WORDS("-"))),
			 EXIT_USAGE);
	assert_false(mock_has_caller());

	pid_t child = START(command_export, "a");

	mock_request("GET /v1/sandboxes/a/export");
	mock_send(ARCHIVE_START "0\r\n\r\n");
	assert_int_equal(scratch_wait(child), 0);
	assert_string_equal(scratch_read("out"), "new");
}

static void import_sends_the_file_and_says_how_to_make_a_copy(void **state)
{
	(void)state;
	scratch_write("backup", "bytes", 0600);
	for (int taken = 0; taken < 2; taken++) {
		pid_t child = START(command_import, "backup", "--name", "n", "--new-id");

		mock_request("POST /v1/import?name=n&new_id=true");
		assert_string_equal(mock_chunk(), "bytes");
		assert_string_equal(mock_chunk(), "");
		mock_document(taken ? 409 : 201, taken ? REFUSAL("conflict") : "{\"id\":\"c1\"}");
		assert_int_equal(scratch_wait(child), taken);
		assert_string_equal(scratch_read("out"), taken ? "" : "c1\n");
	}
	assert_err("--new-id");
}

static void df_shows_every_page(void **state)
{
	(void)state;

	pid_t child = START(command_df, NULL);

	mock_answer("GET /v1/storage", 200,
		    "{\"next\":\"a b\",\"tenants\":[{\"tenant\":\"a b\",\"quota_bytes\":0}]}");
	mock_answer_next(
		"GET /v1/storage?after=a%20b", 200,
		"{\"disk_bytes\":2048,\"disk_free_bytes\":1024,\"tenants\":[{\"tenant\":\"c\","
		"\"quota_bytes\":null,\"volumes\":{\"count\":2,\"stored_bytes\":9},"
		"\"templates\":{\"count\":3,\"stored_bytes\":20},"
		"\"layers\":{\"stored_bytes\":5},\"uploads\":{\"stored_bytes\":7}}]}");
	assert_int_equal(scratch_wait(child), 0);
	assert_out("0 B         0 B\nc ");
	assert_out("2 (9 B)          3 (20 B)        12 B         0 B        none\n");
	assert_out("1.0 KiB free, of 2.0 KiB");
}

static void erase_needs_the_name_typed_or_yes(void **state)
{
	cleanup_close int master = -1;
	cleanup_close int terminal = open_terminal(&master);

	(void)state;
	assert_int_equal(RUN(command_erase, "a b"), EXIT_USAGE);
	assert_err("--yes");
	assert_true(dprintf(master, "y\n") > 0);
	assert_int_equal(scratch_wait(scratch_start(&command_erase, terminal, -1, WORDS("a b"))),
			 1);
	assert_err("nothing was erased");
	assert_false(mock_has_caller());

	assert_true(dprintf(master, "a b\n") > 0);

	pid_t child = scratch_start(&command_erase, terminal, -1, WORDS("a b"));

	mock_answer("DELETE /v1/tenants/a%20b", 200, "{}");
	assert_int_equal(scratch_wait(child), 0);
	child = START(command_erase, "--yes", "a/b");
	mock_answer("DELETE /v1/tenants/a%2Fb", 200, "{}");
	assert_int_equal(scratch_wait(child), 0);
}

/* As a script gives them when a variable is not set. */
static void empty_words_reach_no_node(void **state)
{
	(void)state;
	assert_int_equal(RUN(command_erase, "--yes", ""), EXIT_USAGE);
	assert_int_equal(RUN(command_export, "a", "-o", ""), EXIT_USAGE);
	assert_int_equal(RUN(command_checkpoint, "a", "--name", ""), EXIT_USAGE);
	assert_int_equal(RUN(command_checkpoint_rm, ""), EXIT_USAGE);
	assert_int_equal(RUN(command_rollback, "a", ""), EXIT_USAGE);
	assert_false(mock_has_caller());
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LAB_TEST(create_takes_a_lifecycle),
		LAB_TEST(empty_words_reach_no_node),
		LAB_TEST(pause_of_a_paused_sandbox_is_no_failure),
		LAB_TEST(resume_offers_a_boot_and_says_if_there_was_none),
		LAB_TEST(checkpoints_are_made_listed_and_removed),
		LAB_TEST(fork_prints_the_copies_that_started),
		LAB_TEST(export_replaces_a_file_only_with_a_whole_archive),
		LAB_TEST(archive_goes_through_a_pipe_and_never_a_terminal),
		LAB_TEST(import_sends_the_file_and_says_how_to_make_a_copy),
		LAB_TEST(df_shows_every_page),
		LAB_TEST(erase_needs_the_name_typed_or_yes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
