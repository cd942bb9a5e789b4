/* `kiln volume create`, `ls`, `rm` and `pull`, against a node that the test plays. */
#include "tests/support/test.h"

#include <sys/stat.h>

#include "cli/local/files.h"
#include "tests/cli/lab.h"
#include "tests/cli/pull_laws.h"
#include "tests/cli/trees.h"

#define FILE_LINE(path, rest) "{\"type\":\"file\",\"path\":\"" path "\",\"size\":2" rest "}\nhi"
#define DIR_LINE(path) "{\"type\":\"directory\",\"path\":\"" path "\",\"mode\":1389}\n"
#define LINK_LINE(path, to) "{\"type\":\"symlink\",\"path\":\"" path "\",\"target\":\"" to "\"}\n"
#define END(count) "{\"type\":\"end\",\"entries\":" #count "}\n"

static int pull(const char *target, const char *stream)
{
	pid_t child = START(command_volume_pull, "v", target, "--json");

	mock_answer("GET /v1/volumes/v", 200, "{}");
	mock_answer_next("GET /v1/volumes/v/tree", 200, stream);
	return scratch_wait(child);
}

static void volumes_are_made_listed_and_removed(void **state)
{
	(void)state;

	pid_t child = START(command_volume_create, "v", "--size", "1.5G");

	assert_json(mock_request("POST /v1/volumes"), "{\"name\":\"v\",\"size_bytes\":1610612736}");
	mock_document(201, "{}");
	assert_int_equal(scratch_wait(child), 0);
	assert_out("v\n");

	child = START(command_volume_ls, NULL);
	mock_answer("GET /v1/volumes", 200,
		    "{\"volumes\":[{\"name\":\"v\",\"size_bytes\":1610612736,\"stored_bytes\":2048,"
		    "\"generation\":3,\"writer\":\"s\"}],\"next\":\"p\"}");
	mock_answer_next("GET /v1/volumes?after=p", 200,
			 "{\"volumes\":[{\"name\":\"w\",\"problem\":\"\\u001b\"}]}");
	assert_int_equal(scratch_wait(child), 0);
	assert_out("v        1.5 GiB     2.0 KiB           3  s\nw ");
	assert_out("-  damaged: \\x1b\n");

	child = START(command_volume_rm, "v", "w");
	mock_answer("DELETE /v1/volumes/v", 409, "{\"code\":\"conflict\",\"message\":\"m\"}");
	mock_answer_next("DELETE /v1/volumes/w", 204, "");
	assert_int_equal(scratch_wait(child), 1);
	assert_string_equal(scratch_read("err"), "kiln: cannot remove v: m (conflict)\n");
}

static void mistakes_reach_no_node(void **state)
{
	(void)state;
	assert_int_equal(RUN(command_volume_rm, "v", "../sandboxes/a"), 2);
	assert_err("a volume's name is 1 to 63");
	assert_int_equal(RUN(command_volume_create, "v", "--size", "500"), 2);
	assert_err("--size takes from 128");
	assert_int_equal(RUN(command_volume_pull, "v"), 2);
	assert_int_equal(RUN(command_volume_push, "v", "missing"), 1);
	assert_err("cannot read missing: ");
	assert_false(mock_has_caller());
}

static void pull_keeps_modes_and_times_but_no_set_id_bit(void **state)
{
	struct stat st;

	(void)state;
	assert_int_equal(
		pull("to",
		     DIR_LINE("d") FILE_LINE("d/f", ",\"mode\":3565,\"mtime_ns\":-1")
			     LINK_LINE("l", "/") FILE_LINE(
				     "new/g",
				     "") "{\"type\":\"other\",\"path\":\"fifo\"}\n"
					 "{\"type\":\"file\",\"path\":{\"base64\":\"/w==\"},\"size\":0}\n" END(
						 6)),
		0);
	assert_int_equal(stat("to/d/f", &st), 0);
	assert_int_equal(st.st_mode, S_IFREG | 0755);
	assert_true(st.st_mtim.tv_sec == -1 && st.st_mtim.tv_nsec == 999999999);
	sh("test $(stat -c %%a to/d) = 755; test $(readlink to/l) = /; test $(cat to/new/g) = hi");
	assert_true(files_exist("to/\xff"));
	assert_err("leaving out fifo");
	assert_out("\"files\": 3");
}

static void pull_writes_through_no_link(void **state)
{
	(void)state;
	sh("mkdir outside to; echo mine >outside/f; ln -s ../outside to/old");
	assert_int_equal(pull("to", LINK_LINE("l", "../outside") FILE_LINE("l/f", "") DIR_LINE("l")
					    FILE_LINE("old/f", "") LINK_LINE("f", "../outside/f")
						    FILE_LINE("f", "") END(6)),
			 1);
	assert_string_equal(scratch_read("err"),
			    "kiln: cannot write to/l/f: l here is a link or a special file\n"
			    "kiln: not replacing the link to/l with a directory\n"
			    "kiln: cannot write to/old/f: old here is a link or a special file\n");
	assert_string_equal(scratch_read("to/f"), "hi");
	assert_string_equal(scratch_read("outside/f"), "mine\n");

	pid_t child = START(command_volume_pull, "v", "to/l");

	mock_answer("GET /v1/volumes/v", 200, "{}");
	assert_int_equal(scratch_wait(child), 1);
	assert_err("to/l is a link");
	assert_int_equal(pull("to/l/", FILE_LINE("f", "") END(1)), 0);
	assert_string_equal(scratch_read("outside/f"), "hi");
}

static void pull_stops_at_a_bad_or_cut_stream(void **state)
{
	static const char *const cases[][2] = {
		{ FILE_LINE("../f", "") END(1), "must be relative" },
		{ FILE_LINE("a/../../f", "") END(1), "must be relative" },
		{ FILE_LINE("/f", "") END(1), "must be relative" },
		{ "{\"type\":\"removed\",\"path\":\"f\"}\n" END(1), "the type must be" },
		{ "{\"type\":\"file\",\"path\":\"f\",\"size\":9}\nhi", "ends inside the file" },
		{ "", "before its end mark" },
		{ "{\"type\":\"error\",\"message\":\"\\u001b[2J\"}\n", "\\x1b[2J" },
	};

	(void)state;
	sh("mkdir to; echo old >to/f");
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(pull("to", cases[i][0]), 1);
		assert_err(cases[i][1]);
		sh("test $(ls -A to) = f; test $(cat to/f) = old; test ! -e f");
	}
}

static void no_stream_reaches_outside_the_target(void **state)
{
	size_t written = 0;

	(void)state;
	for (int round = 0; round < 200; round++) {
		cleanup_buf struct buf stream = BUF_INIT(MIB);
		uint8_t script[48];

		random_fill(script, sizeof(script));
		pull_laws_compose(span_of(script, sizeof(script)), &stream);

		size_t count = pull_laws_check(buf_span(&stream), stream.len);

		assert_int_equal(pull_laws_check(buf_span(&stream), 1 + random_below(9)), count);
		pull_laws_check(span_of(stream.data, random_below(stream.len)), 7);
		written += count;
	}
	assert_true(written > 200);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LAB_TEST(volumes_are_made_listed_and_removed),
		LAB_TEST(mistakes_reach_no_node),
		LAB_TEST(pull_keeps_modes_and_times_but_no_set_id_bit),
		LAB_TEST(pull_writes_through_no_link),
		LAB_TEST(pull_stops_at_a_bad_or_cut_stream),
		cmocka_unit_test(no_stream_reaches_outside_the_target),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
