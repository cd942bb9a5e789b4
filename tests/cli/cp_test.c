/* `kiln cp`, against a node that the test plays, and whose guest may be hostile. */
#include "tests/support/test.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/stat.h>

#include "cli/local/files.h"
#include "lib/util.h"
#include "tests/cli/lab.h"

#define FILES "/v1/sandboxes/a/files"
#define ITEM(type, name, mode) "{\"type\":\"" type "\",\"name\":\"" name "\",\"mode\":" #mode "}"
#define FILE_ITEM(name) ITEM("file", name, 420)
#define DIR_ITEM(name) ITEM("directory", name, 493)
#define LINK_ITEM(name, target) \
	"{\"type\":\"symlink\",\"name\":\"" name "\",\"mode\":511,\"target\":\"" target "\"}"
#define LISTING(items) "{\"entries\":[" items "]}"
#define REFUSAL(code) "{\"code\":\"" code "\",\"message\":\"m\"}"

static mode_t mode_of(const char *path)
{
	struct stat st;

	assert_int_equal(lstat(path, &st), 0);
	return st.st_mode;
}

static size_t matches(const char *pattern)
{
	glob_t found = {};

	glob(pattern, 0, NULL, &found);

	size_t count = found.gl_pathc;

	globfree(&found);
	return count;
}

static pid_t fetch_tree(const char *listing)
{
	pid_t child = START(command_cp, "a:t/.", "to");

	mock_answer("GET " FILES "/stat?path=t/.&follow=true", 200, DIR_ITEM("../ignored"));
	mock_answer_next("GET " FILES "/list?path=t/.", 200, listing);
	return child;
}

static void tree_comes_whole_on_one_connection(void **state)
{
	(void)state;

	char target[16] = "";

	pid_t child = fetch_tree(LISTING(
		ITEM("file", "x +%\\n", 3583) "," ITEM("directory", "empty", 320) "," LINK_ITEM("l", "../x") "," ITEM(
			"other", "fifo",
			420) ","
			     "{\"type\":\"file\",\"name\":\"?\",\"raw_name\":{\"base64\":\"/w==\"},\"mode\":384}"));

	mock_answer_next("GET " FILES "?path=t/./x%20%2B%25%0A", 200, "one");
	mock_answer_next("GET " FILES "/list?path=t/./empty", 200, LISTING(""));
	mock_answer_next("GET " FILES "?path=t/./%FF", 200, "");
	assert_int_equal(scratch_wait(child), 0);
	assert_string_equal(scratch_read("to/x +%\n"), "one");
	assert_int_equal(mode_of("to/x +%\n"), S_IFREG | 0755);
	assert_int_equal(mode_of("to/empty"), S_IFDIR | 0500);
	assert_int_equal(mode_of("to/\xff"), S_IFREG | 0600);
	assert_int_equal(readlink("to/l", target, sizeof(target) - 1), 4);
	assert_string_equal(target, "../x");
	assert_string_equal(scratch_read("err"),
			    "kiln: leaving out t/./fifo, which is a pipe, a socket or a device\n");
}

static void names_that_are_not_one_component_are_not_written(void **state)
{
	(void)state;

	pid_t child = fetch_tree(LISTING(
		FILE_ITEM("../evil") "," DIR_ITEM("..") "," DIR_ITEM(".") "," FILE_ITEM("") "," FILE_ITEM(
			"a\\u0000b") "," LINK_ITEM("\\u001b/x",
						   "y") "," LINK_ITEM("l",
								      "a\\u0000b") ","
										   "{\"type\":\"file\",\"name\":\"x\",\"raw_name\":{\"base64\":\"Li4vZXZpbA==\"},\"mode\":420}," FILE_ITEM(
											   "good")));

	mock_answer_next("GET " FILES "?path=t/./good", 200, "fine");
	assert_int_equal(scratch_wait(child), 1);
	assert_string_equal(scratch_read("to/good"), "fine");
	assert_int_equal(matches("to/*"), 1);
	assert_false(files_exist("evil"));
	assert_err("not writing \"../evil\"");
	assert_err("not writing \"\\x1b/x\"");
}

static void links_are_never_written_through(void **state)
{
	(void)state;

	assert_int_equal(mkdir("outside", 0700) ?: mkdir("to", 0700), 0);
	scratch_write("outside/f", "mine", 0600);
	assert_int_equal(symlink("../outside", "to/old") ?: link("outside/f", "to/hard"), 0);

	pid_t child = fetch_tree(LISTING(
		LINK_ITEM("d", "../outside") "," DIR_ITEM("d") "," DIR_ITEM("old") "," LINK_ITEM(
			"f", "../outside/f") "," FILE_ITEM("f") "," FILE_ITEM("hard")));

	mock_answer_next("GET " FILES "?path=t/./f", 200, "theirs");
	mock_answer_next("GET " FILES "?path=t/./hard", 200, "theirs");
	assert_int_equal(scratch_wait(child), 1);
	assert_string_equal(scratch_read("err"),
			    "kiln: not replacing the link to/d with a directory\n"
			    "kiln: not replacing the link to/old with a directory\n");
	assert_string_equal(scratch_read("to/f"), "theirs");
	assert_string_equal(scratch_read("outside/f"), "mine");
	assert_int_equal(matches("outside/*"), 1);
}

static void link_from_an_earlier_copy_is_a_target_only_with_a_slash(void **state)
{
	(void)state;

	pid_t child = START(command_cp, "a:f", "to");

	assert_int_equal(mkdir("outside", 0700), 0);
	mock_answer("GET " FILES "/stat?path=f", 200, LINK_ITEM("f", "outside"));
	assert_int_equal(scratch_wait(child), 0);
	for (int slash = 0; slash < 2; slash++) {
		child = START(command_cp, "a:f", slash ? "to/" : "to");
		mock_answer("GET " FILES "/stat?path=f", 200, FILE_ITEM("other"));
		if (slash)
			mock_answer_next("GET " FILES "?path=f", 200, "x");
		assert_int_equal(scratch_wait(child), !slash);
		assert_int_equal(files_exist("outside/f"), slash);
	}
}

static void failed_download_keeps_the_old_file_and_leaves_no_other(void **state)
{
	(void)state;

	static const char *const replies[] = {
		"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n",
		"HTTP/1.1 200 OK\r\n\r\nhalf",
		"HTTP/1.1 204 X\r\n\r\n",
		NULL,
	};

	scratch_write("f", "old", 0600);
	for (size_t i = 0; i < ARRAY_LEN(replies); i++) {
		pid_t child = START(command_cp, "a:f", ".");

		mock_answer("GET " FILES "/stat?path=f", 200, FILE_ITEM("f"));
		mock_next("GET " FILES "?path=f");
		assert_int_equal(matches(".kiln-*"), 1);
		if (replies[i])
			mock_send(replies[i]);
		else
			kill(child, SIGTERM);
		mock_hang_up();
		assert_int_equal(scratch_wait(child), replies[i] ? 1 : 128 + SIGTERM);
		assert_string_equal(scratch_read("f"), "old");
		assert_int_equal(matches(".kiln-*"), 0);
	}
}

static void sources_that_would_take_one_name_are_refused(void **state)
{
	(void)state;

	assert_int_equal(scratch_wait(START(command_cp, "x/f", "y/f", "a:")), 2);
	assert_int_equal(scratch_wait(START(command_cp, "a:f", "b:out/f/", ".")), 2);
	assert_err("both be copied as \"f\"");
	assert_false(mock_has_caller());

	pid_t child = START(command_cp, "a:x/.", "a:y/.", ".");

	mock_answer("GET " FILES "/stat?path=x/.&follow=true", 200, DIR_ITEM("x"));
	mock_answer_next("GET " FILES "/list?path=x/.", 200, LISTING(""));
	mock_answer_next("GET " FILES "/stat?path=y/.&follow=true", 200, DIR_ITEM("y"));
	mock_answer_next("GET " FILES "/list?path=y/.", 200, LISTING(""));
	assert_int_equal(scratch_wait(child), 0);
}

static void endless_tree_is_refused(void **state)
{
	(void)state;

	char request[2 * KIB] = "GET " FILES "/list?path=t/.";
	char *end = request + strlen(request);
	pid_t child = fetch_tree(LISTING(DIR_ITEM("d")));

	for (int depth = 1; depth < 256; depth++) {
		end = stpcpy(end, "/d");
		mock_answer_next(request, 200, LISTING(DIR_ITEM("d")));
	}
	assert_int_equal(scratch_wait(child), 1);
	assert_err("over 256 deep");
}

static void upload_keeps_modes_and_follows_no_link(void **state)
{
	(void)state;

	assert_int_equal(mkdir("t", 0700) ?: symlink("../d/ca.key", "t/l"), 0);
	scratch_write("f", "hi", 0700);

	pid_t child = START(command_cp, "t", "f", "a:to", "--user", "u", "--json");

	mock_answer("GET " FILES "/stat?path=to&user=u&follow=true", 200, DIR_ITEM("to"));
	assert_json(mock_next("POST " FILES "/mkdir?user=u"), "{\"path\":\"to/t\",\"mode\":448}");
	mock_document(200, "{}");
	assert_json(mock_next("POST " FILES "/symlink?user=u"),
		    "{\"path\":\"to/t/l\",\"target\":\"../d/ca.key\"}");
	mock_document(403, REFUSAL("denied"));
	mock_answer_next("GET " FILES "/stat?path=to&user=u&follow=true", 200, DIR_ITEM("to"));
	mock_next("PUT " FILES "?path=to/f&user=u&mode=448");
	assert_string_equal(mock_chunk(), "hi");
	assert_string_equal(mock_chunk(), "");
	mock_document(200, "{}");
	assert_int_equal(scratch_wait(child), 1);
	assert_out("\"files\": 1,\n  \"directories\": 1,\n  \"links\": 0,\n  \"bytes\": 2");
}

/* A node sends one for each second in which it holds the body back. */
static void long_upload_outlasts_any_number_of_probes(void **state)
{
	(void)state;

	static char probes[40 * KIB];
	static const char probe[] = "HTTP/1.1 100 Continue\r\n\r\n";
	int ends[2];

	for (char *end = probes; end + sizeof(probe) < probes + sizeof(probes);)
		end = stpcpy(end, probe);
	assert_int_equal(pipe2(ends, O_CLOEXEC), 0);

	pid_t child = scratch_start(&command_cp, ends[0], -1, WORDS("-", "a:f"));

	mock_answer("GET " FILES "/stat?path=f&follow=true", 404, REFUSAL("missing"));
	mock_next("PUT " FILES "?path=f");
	for (int i = 0; i < 4; i++) {
		mock_send(probes);
		/* Each byte takes the client through its loop, where it reads a record. */
		for (int step = 0; step < 4; step++) {
			assert_int_equal(write(ends[1], "x", 1), 1);
			assert_string_equal(mock_chunk(), "x");
		}
	}
	mock_document(507, REFUSAL("no_space"));
	assert_int_equal(scratch_wait(child), 1);
	assert_err("no_space");
	close_fd(&ends[0]);
	close_fd(&ends[1]);
}

static void upload_stops_at_a_full_disk_or_a_failed_read(void **state)
{
	(void)state;

	cleanup_close int endless = open("/dev/zero", O_RDONLY | O_CLOEXEC);
	cleanup_close int unreadable = open(".", O_RDONLY | O_CLOEXEC);
	pid_t child = scratch_start(&command_cp, endless, -1, WORDS("-", "a:f"));

	mock_answer("GET " FILES "/stat?path=f&follow=true", 404, REFUSAL("missing"));
	mock_answer_next("PUT " FILES "?path=f", 507, REFUSAL("no_space"));
	assert_int_equal(scratch_wait(child), 1);
	assert_err("no_space");

	child = scratch_start(&command_cp, unreadable, -1, WORDS("-", "a:f"));
	mock_answer("GET " FILES "/stat?path=f&follow=true", 404, REFUSAL("missing"));
	assert_int_equal(scratch_wait(child), 1);
	assert_err("cannot read standard input");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LAB_TEST(tree_comes_whole_on_one_connection),
		LAB_TEST(names_that_are_not_one_component_are_not_written),
		LAB_TEST(links_are_never_written_through),
		LAB_TEST(link_from_an_earlier_copy_is_a_target_only_with_a_slash),
		LAB_TEST(failed_download_keeps_the_old_file_and_leaves_no_other),
		LAB_TEST(sources_that_would_take_one_name_are_refused),
		LAB_TEST(endless_tree_is_refused),
		LAB_TEST(upload_keeps_modes_and_follows_no_link),
		LAB_TEST(long_upload_outlasts_any_number_of_probes),
		LAB_TEST(upload_stops_at_a_full_disk_or_a_failed_read),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
