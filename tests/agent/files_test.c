#include <poll.h>
#include <signal.h>
#include <sys/xattr.h>

#include "guest/agent/file/file_path.h"
#include "tests/agent/file_asks.h"

static const char *upload_with(const char *path, const char *text, bool whole, struct span metadata)
{
	struct files_msg m = { FILES_WRITE,
			       .ask = { .mode = MODE_UNSPECIFIED, .metadata = metadata } };
	cleanup_buf struct buf out = BUF_INIT(MIB);

	snprintf(m.ask.path, PATH_MAX, "%s", path);

	int fd = start(&m);

	agent_put_data(&out, AGENT_DATA, span_text(text));
	if (whole)
		agent_put_mark(&out, AGENT_END);
	buf_flush(&out, fd);
	shutdown(fd, SHUT_WR);
	return finish(fd);
}

static const char *upload(const char *path, const char *text, bool whole)
{
	return upload_with(path, text, whole, span_of(NULL, 0));
}

static void paths_start_at_home_and_lead_where_the_kernel_would(void **state)
{
	static const char *const cases[][2] = {
		{ "", "/h" },	   { "~", "/h" },	{ "~/a//./b/", "/h/a/b" },
		{ "~a", "/h/~a" }, { "../../..", "/" }, { "/a/../b", "/b" },
	};
	char full[PATH_MAX], again[PATH_MAX], path[40];
	struct error err;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(path_resolve("/h/", cases[i][0], full, &err), 0);
		assert_string_equal(full, cases[i][1]);
	}
	for (int round = 0; round < 2000; round++) {
		memset(path, 0, sizeof(path));
		for (uint32_t i = random_below(sizeof(path)); i-- > 0;)
			path[i] = "a~../"[random_below(5)];
		assert_int_equal(path_resolve("/h", path, full, &err), 0);
		assert_int_equal(path_resolve("/other", full, again, &err), 0);
		assert_string_equal(full, again);
		assert_null(strstr(full, "/../"));
	}
	write_file("a/b/f", "");
	assert_int_equal(symlink("a/b", "link"), 0);
	assert_string_equal(ask(ASK(FILES_STAT, "link/../b")), "a/b ");
}

static void a_write_keeps_links_mode_and_attributes(void **state)
{
	char value[4];

	(void)state;
	write_file("f", "old");
	assert_int_equal(chmod("f", 0750) | symlink("f", "soft") | symlink("~/new", "dangling"), 0);
	assert_int_equal(
		setxattr("f", "user.kept", "1", 1, 0) | setxattr("f", "user.e2b.k", "1", 1, 0), 0);
	assert_string_equal(upload("soft", "second", true), "soft ");
	assert_string_equal(text_of("f"), "second");
	assert_int_equal(stat_of("f").st_mode & 07777, 0750);
	assert_int_equal(getxattr("f", "user.kept", value, sizeof(value)), 1);
	assert_int_equal(getxattr("f", "user.e2b.k", value, sizeof(value)), -1);
	assert_int_equal(link("f", "hard"), 0);
	assert_string_equal(upload("f", "3rd", true), "f ");
	assert_string_equal(text_of("hard"), "3rd");
	assert_string_equal(upload("dangling", "made", true), "dangling ");
	assert_string_equal(text_of("~/new"), "made");
}

static void a_write_that_fails_changes_nothing(void **state)
{
	(void)state;
	write_file("f", "old");
	assert_int_equal(mkfifo("fifo", 0600) | symlink("loop", "loop"), 0);
	assert_failure(upload("f", "new", false), "closed");
	assert_failure(upload("d/e/f", "new", false), "closed");
	assert_failure(upload("d/", "new", true), "names a directory");
	assert_failure(upload("f/g", "new", true), "Not a directory");
	assert_failure(upload("fifo", "new", true), "a pipe");
	assert_failure(upload("loop", "new", true), "links");
	assert_string_equal(text_of("f"), "old");
	assert_int_equal(count_entries("."), 3);
}

static void a_name_that_ends_in_a_slash_is_never_given_to_a_file(void **state)
{
	(void)state;
	write_file("f", "first");
	write_file("kept", "second");
	write_file("d/g", "");
	assert_failure(ask(ASK(FILES_MOVE, "f", .other = "new/")), "names a directory");
	assert_failure(ask(ASK(FILES_MOVE, "f", .other = "kept/.")), "names a directory");
	assert_failure(ask(ASK(FILES_SYMLINK, "new/", .other = "f")), "names a directory");
	assert_string_equal(text_of("kept"), "second");
	assert_string_equal(ask(ASK(FILES_MOVE, "d", .other = "new/")), "new ");
	assert_string_equal(ask(ASK(FILES_MOVE, "f", .other = "kept")), "kept ");
}

/* ext4, which a guest has, keeps a file's attributes in one block. Others may take these. */
static void metadata_that_do_not_fit_change_nothing(void **state)
{
	char strings[4089] = "k";

	(void)state;
	memset(strings + 2, 'v', sizeof(strings) - 3);
	write_file("probe", "");
	write_file("f", "old");
	assert_int_equal(link("f", "hard"), 0);

	bool fits = setxattr("probe", "user.e2b.k", strings + 2, strlen(strings + 2), 0) == 0;
	const char *story = upload_with("f", "new", true, span_of(strings, sizeof(strings)));

	assert_contains(story, fits ? "f " : "the metadata do not fit");
	assert_string_equal(text_of("hard"), fits ? "new" : "old");
	assert_string_equal(upload_with("new", "", true, span_of("k\0v", 4)), "new ");
	assert_int_equal(getxattr("new", "user.e2b.k", NULL, 0), 1);
}

static void a_read_gives_its_range_or_says_that_the_file_shrank(void **state)
{
	char byte;

	(void)state;
	write_file("f", "01234");
	assert_string_equal(ask(ASK(FILES_READ, "f", .range = { RANGE_BETWEEN, 1, 2 })), "12");
	assert_string_equal(ask(ASK(FILES_READ, "f", .range = { RANGE_TAIL, 0, 9 })), "01234");
	assert_string_equal(ask(ASK(FILES_READ, "f", .range = { RANGE_TAIL, 0, 0 })), "outside");
	assert_string_equal(ask(ASK(FILES_READ, "f", .range = { RANGE_BETWEEN, 5, 9 })), "outside");
	assert_int_equal(truncate("f", 64 * MIB), 0);

	cleanup_close int fd = start(ASK(FILES_READ, "f"));
	cleanup_buf struct buf in = BUF_INIT(GIB);

	assert_int_equal(recv(fd, &byte, 1, MSG_PEEK), 1);
	assert_int_equal(truncate("f", 0), 0);
	assert_int_equal(read_all(fd, &in), 0);
	assert_non_null(memmem(in.data, in.len, "got shorter", strlen("got shorter")));
}

static void trees_are_sorted_bounded_and_never_left(void **state)
{
	char path[PATH_MAX] = "deep";

	(void)state;
	write_file("outside/kept", "");
	write_file("t/b", "");
	write_file("t/a/z/y", "");
	assert_int_equal(symlink("../outside", "t/link"), 0);
	assert_string_equal(ask(ASK(FILES_LIST, "t", .depth = 2)), "t/a t/a/z t/b t/link ");
	assert_string_equal(ask(ASK(FILES_LIST, "t/link", .depth = 1)), "t/link/kept ");
	assert_string_equal(ask(ASK(FILES_REMOVE, "t")), "");
	assert_string_equal(ask(ASK(FILES_LIST, "", .depth = 9)), "outside outside/kept ");
	for (int i = 0; i < TREE_DEPTH_MAX + 1; i++)
		assert_int_equal(path_append(path, "d"), 0);
	write_file(path, "");
	assert_failure(ask(ASK(FILES_LIST, "deep", .depth = 999)), "256 directories deep");
	assert_failure(ask(ASK(FILES_WATCH, "deep", .recursive = true)), "256 directories deep");
	assert_failure(ask(ASK(FILES_REMOVE, "deep")), "256 directories deep");
	assert_string_equal(ask(ASK(FILES_REMOVE, "deep/d")), "");
}

/* Links, as they are the cheapest to make, and few enough to a file for any file system. */
static void a_listing_has_so_many_entries_and_no_more(void **state)
{
	char name[16], target[16];

	(void)state;
	for (int i = 0; i < 100000; i++) {
		sprintf(name, "d/%d", i);
		sprintf(target, "d/%d", i / 1000 * 1000);
		if (i % 1000 == 0)
			write_file(name, "");
		else
			assert_int_equal(link(target, name), 0);
	}
	assert_contains(ask(ASK(FILES_LIST, "d", .depth = 1)), " d/99999 ");
	write_file("d/more", "");
	assert_failure(ask(ASK(FILES_LIST, "d", .depth = 1)), "over 100000 entries");
}

static void a_watcher_follows_directories_and_hides_uploads(void **state)
{
	(void)state;
	write_file("w/a/f", "1");
	write_file("in/sub/g", "1");
	assert_string_equal(ask(ASK(FILES_WATCHER_START, "w", .recursive = true)), "");
	upload("w/a/f", "2", true);
	assert_string_equal(events(), "W:a/f ");
	upload("w/new", "", true);
	assert_string_equal(events(), "C:new W:new ");
	assert_int_equal(rename("in", "w/in"), 0);
	assert_string_equal(events(), "C:in C:in/sub C:in/sub/g W:in/sub/g ");
	assert_int_equal(rename("w/a", "w/b")		 ?:
				 rename("w/b", "w/in/c") ?:
							   chmod("w/in/c/f", 0600),
			 0);
	assert_string_equal(events(), "R:a C:b R:b C:in/c M:in/c/f ");
	assert_int_equal(rename("w/in", "out") ?: unlink("out/c/f"), 0);
	assert_string_equal(events(), "R:in ");
	assert_int_equal(remove_tree("w"), 0);
	assert_string_equal(events(), "D:new D:. ");
	assert_failure(events(), "moved or removed");
	assert_string_equal(ask(ASK(FILES_WATCHER_STOP, "", .watcher = watcher)), "");
	assert_failure(events(), "no such watcher");
}

static void a_watcher_ends_if_its_path_stops_leading_to_it(void **state)
{
	(void)state;
	write_file("above/w/f", "");
	assert_string_equal(ask(ASK(FILES_WATCHER_START, "above/w", .recursive = true)), "");
	assert_string_equal(events(), "");
	assert_int_equal(rename("above", "elsewhere"), 0);
	assert_string_equal(events(), "D:. ");
	assert_failure(events(), "moved or removed");
	assert_string_equal(ask(ASK(FILES_WATCHER_STOP, "", .watcher = watcher)), "");
}

/* While a directory is open, or a program's working directory, no event tells of its removal. */
static void a_watch_ends_if_its_directory_is_made_anew_while_in_use(void **state)
{
	char byte;

	(void)state;
	assert_int_equal(mkdir("w", 0700), 0);
	assert_string_equal(ask(ASK(FILES_WATCHER_START, "w")), "");

	cleanup_close int in_use = open("w", O_DIRECTORY | O_CLOEXEC);
	int stream = start(ASK(FILES_WATCH, "w"));

	assert_int_equal(recv(stream, &byte, 1, MSG_PEEK), 1);
	assert_string_equal(events(), "");
	assert_int_equal(rmdir("w") ?: mkdir("w", 0700), 0);
	assert_string_equal(events(), "D:. ");
	assert_failure(events(), "moved or removed");
	assert_string_equal(ask(ASK(FILES_WATCHER_STOP, "", .watcher = watcher)), "");
	assert_int_equal(poll(&(struct pollfd){ stream, POLLRDHUP, 0 }, 1, 60000), 1);
	assert_failure(finish(stream), "moved or removed");
}

static void watchers_and_their_queues_are_bounded(void **state)
{
	char names[2][NAME_MAX + 1] = { { 0 } };

	(void)state;
	memset(names[0], 'a', NAME_MAX);
	memset(names[1], 'b', NAME_MAX);
	write_file(names[0], "");
	for (int i = 0; i < WATCHERS_MAX; i++)
		assert_string_equal(ask(ASK(FILES_WATCHER_START, "")), "");
	assert_failure(ask(ASK(FILES_WATCHER_START, "")), "64 watchers");
	for (int i = 1; i < WATCHERS_MAX; i++)
		assert_string_equal(ask(ASK(FILES_WATCHER_STOP, "", .watcher = watcher - i)), "");
	for (int i = 0; i < 5000; i++)
		assert_int_equal(rename(names[i % 2], names[1 - i % 2]), 0);
	assert_memory_equal(events(), "R:aaa", 5);
	assert_failure(events(), "events were lost");
	assert_string_equal(ask(ASK(FILES_WATCHER_STOP, "", .watcher = watcher)), "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		temp_dir_test(paths_start_at_home_and_lead_where_the_kernel_would),
		temp_dir_test(a_write_keeps_links_mode_and_attributes),
		temp_dir_test(a_write_that_fails_changes_nothing),
		temp_dir_test(a_name_that_ends_in_a_slash_is_never_given_to_a_file),
		temp_dir_test(metadata_that_do_not_fit_change_nothing),
		temp_dir_test(a_read_gives_its_range_or_says_that_the_file_shrank),
		temp_dir_test(trees_are_sorted_bounded_and_never_left),
		temp_dir_test(a_listing_has_so_many_entries_and_no_more),
		temp_dir_test(a_watcher_follows_directories_and_hides_uploads),
		temp_dir_test(a_watcher_ends_if_its_path_stops_leading_to_it),
		temp_dir_test(a_watch_ends_if_its_directory_is_made_anew_while_in_use),
		temp_dir_test(watchers_and_their_queues_are_bounded),
	};

	signal(SIGPIPE, SIG_IGN);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
