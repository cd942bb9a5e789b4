/* `kiln run` and `kiln status`, against a node that the test plays. */
#include "tests/support/test.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "cli/dev/dev_state.h"
#include "lib/file.h"
#include "lib/tls/pki.h"
#include "lib/util.h"
#include "tests/cli/mock_node.h"
#include "tests/cli/scratch.h"

#define RESULT(fields) "{\"type\":\"result\"," fields "}\n"
#define SUCCESS RESULT("\"exit_code\":0")
#define OUTPUT "{\"type\":\"stdout\",\"data\":\"aGkK\"}\n"

static void make_certificates(const char *path)
{
	cleanup_dev_dir struct dev_dir dir = DEV_DIR_INIT;
	struct error err;

	assert_int_equal(dev_dir_open(&dir, path, true, &err), 0);
	assert_int_equal(dev_state_certificates(&dir, &err), 0);
}

static int set_up(void **state)
{
	char url[64];

	assert_int_equal(scratch_enter(state), 0);
	make_certificates("node");
	snprintf(url, sizeof(url), "https://127.0.0.1:%d/", mock_listen("node", 0));
	setenv("KILN_URL", url, 1);
	setenv("KILN_CA", "node/ca.pem", 1);
	setenv("KILN_CERT", "node/client.pem", 1);
	return setenv("KILN_KEY", "node/client.key", 1);
}

static int tear_down(void **state)
{
	mock_close();
	return scratch_leave(state);
}

static pid_t begin(int input, int output, const char *const *words)
{
	pid_t child = scratch_start(&command_run, input, output, words);

	assert_contains(mock_accept(), "POST /v1/run HTTP/1.1");
	mock_line();
	mock_start();
	return child;
}

static int run_with(const char *events, const char *const *words)
{
	pid_t child = begin(-1, -1, words);

	mock_send(events);
	return scratch_wait(child);
}

static void options_become_the_request(void **state)
{
	(void)state;

	cleanup_json json_t *wanted = json_loads(
		"{\"template\":\"tiny\",\"user\":\"u\",\"cwd\":\"/c\",\"argv\":[\"ls\",\"-t\",\"\"],\"env\":{\"A\":\"b=c\"},"
		"\"files\":{\"to/sub/a:b\":{\"base64\":\"aGk=\",\"mode\":448},\"x:y/a:b\":{\"base64\":\"aGk=\",\"mode\":448}},"
		"\"collect\":[\"*.txt\"],\"timeout_ms\":1500,\"output_encoding\":\"base64\"}",
		0, NULL);

	assert_int_equal(mkdir("tree", 0700) ?: mkdir("tree/sub", 0700), 0);
	scratch_write("tree/sub/a:b", "hi", 0700);
	assert_int_equal(symlink("../node/ca.key", "tree/link"), 0);

	pid_t child = scratch_start(&command_run, -1, -1,
				    WORDS("-t", "tiny", "--user", "u", "--cwd", "/c", "-e", "A=b=c",
					  "--timeout", "1.5", "--put", "tree:to", "--put",
					  "tree/sub/a:b:x:y/", "--get", "*.txt", "ls", "-t", ""));

	assert_contains(mock_accept(), "Content-Type: application/x-ndjson");
	assert_true(json_equal(mock_line(), wanted));
	mock_document(429, "{\"code\":\"pool_full\",\"message\":\"full\\u001b[2J\"}");
	assert_int_equal(scratch_wait(child), 125);
	assert_string_equal(
		scratch_read("err"),
		"kiln: --put: leaving out tree/link, which is a link or a special file\n"
		"kiln: full\\x1b[2J (pool_full)\n");
}

static void results_become_the_exit_status(void **state)
{
	(void)state;

	assert_int_equal(run_with(OUTPUT "{\"type\":\"stderr\",\"data\":\"/xs=\"}\n" RESULT(
					  "\"exit_code\":7"),
				  WORDS("x")),
			 7);
	assert_string_equal(scratch_read("out"), "hi\n");
	assert_string_equal(scratch_read("err"), "\xff\x1b");
	assert_int_equal(run_with(RESULT("\"exit_code\":null,\"signal\":11"), WORDS("x")), 139);
	assert_int_equal(run_with(RESULT("\"signal\":9,\"timed_out\":true"), WORDS("x")), 124);
	assert_err("timed out after 600 s");
	assert_int_equal(run_with(RESULT("\"exit_code\":256"), WORDS("x")), 125);
	assert_int_equal(run_with("{\"type\":\"error\",\"code\":\"c\",\"message\":\"m\"}\n",
				  WORDS("x")),
			 125);
	assert_string_equal(scratch_read("err"), "kiln: m (c)\n");

	pid_t child = begin(-1, -1, WORDS("x"));

	assert_null(mock_line());
	mock_close();
	assert_int_equal(scratch_wait(child), 125);
	assert_err("without a result");
}

static void get_that_yields_nothing_fails_a_run_that_succeeded(void **state)
{
	(void)state;

	assert_int_equal(
		run_with(
			"{\"type\":\"file\",\"path\":\"d/f\",\"mode\":420,\"content\":\"x\"}\n" SUCCESS,
			WORDS("--get", "d/f", "x")),
		0);
	assert_string_equal(scratch_read("f"), "x");
	assert_int_equal(run_with(SUCCESS, WORDS("--get", "d/f", "x")), 125);
	assert_string_equal(scratch_read("err"), "kiln: --get d/f: no file was found\n");
	assert_int_equal(run_with(RESULT("\"exit_code\":3"), WORDS("--get", "d/f", "x")), 3);
}

/* The node here reads nothing while it writes, so a client that did the same would deadlock. */
static void large_input_comes_back_exactly(void **state)
{
	(void)state;

	static uint8_t data[6 * MIB];
	cleanup_buf struct buf back = BUF_INIT(sizeof(data));

	random_fill(data, sizeof(data));
	assert_int_equal(file_write(AT_FDCWD, "in", span_of(data, sizeof(data)), 0600), 0);

	cleanup_close int input = open("in", O_RDONLY | O_CLOEXEC);
	pid_t child = begin(input, -1, WORDS("cat"));

	for (const json_t *line; (line = mock_line());) {
		mock_send("{\"type\":\"stdout\",\"data\":\"");
		mock_send(json_string_value(
			json_object_get(json_object_get(line, "stdin"), "base64")));
		mock_send("\"}\n");
	}
	mock_send(SUCCESS);
	assert_int_equal(scratch_wait(child), 0);
	assert_int_equal(file_read(AT_FDCWD, "out", &back), 0);
	assert_int_equal(back.len, sizeof(data));
	assert_memory_equal(back.data, data, sizeof(data));
}

static void input_that_is_silent_or_endless_is_not_waited_for(void **state)
{
	(void)state;

	cleanup_close int endless = open("/dev/zero", O_RDONLY | O_CLOEXEC);
	int silent[2];

	assert_int_equal(pipe(silent), 0);
	for (int i = 0; i < 2; i++) {
		pid_t child = begin(i ? endless : silent[0], -1, WORDS("x"));

		mock_send(SUCCESS);
		assert_int_equal(scratch_wait(child), 0);
	}
	close(silent[0]);
	close(silent[1]);
}

static void interrupt_or_closed_output_hangs_up(void **state)
{
	(void)state;

	cleanup_close int endless = open("/dev/zero", O_RDONLY | O_CLOEXEC);
	int ends[2];

	signal(SIGINT, SIG_DFL);

	pid_t child = begin(endless, -1, WORDS("x"));

	assert_non_null(mock_line());
	kill(child, SIGINT);
	assert_int_equal(scratch_wait(child), 128 + SIGINT);
	assert_true(mock_sees_hangup());

	for (int quiet = 0; quiet < 2; quiet++) {
		assert_int_equal(pipe(ends), 0);
		child = begin(-1, ends[1], WORDS("x"));
		close(ends[0]);
		close(ends[1]);
		if (!quiet)
			mock_send(OUTPUT);
		assert_int_equal(scratch_wait(child), 128 + SIGPIPE);
		assert_string_equal(scratch_read("err"), "");
		assert_true(mock_sees_hangup());
	}
}

static void status_shows_the_node_harmlessly(void **state)
{
	(void)state;

	for (int as_json = 0; as_json < 2; as_json++) {
		pid_t child = scratch_start(&command_status, -1, -1,
					    WORDS(as_json ? "--json" : NULL));

		assert_contains(mock_accept(), "GET /v1/node HTTP/1.1");
		mock_document(
			200,
			"{\"name\":\"a\\u009b\",\"templates\":[{\"name\":\"tiny\",\"state\":\"ready\",\"cpus\":1,\"memory_bytes\":67108864}]}");
		assert_int_equal(scratch_wait(child), 0);
		assert_out(as_json ? "\"a\\u009B\"" : "a\\xc2\\x9b at https://");
		assert_out(as_json ? "67108864" : "tiny      ready      1     64M");
	}
}

static void assert_handshake_fails(const char *message)
{
	pid_t child = scratch_start(&command_run, -1, -1, WORDS("x"));

	assert_null(mock_accept());
	assert_int_equal(scratch_wait(child), 125);
	assert_err(message);
}

static void connection_errors_name_cause_and_cure(void **state)
{
	(void)state;

	struct pki_request request = { .use = PKI_CLIENT,
				       .subject = "CN=old",
				       .not_after = 1000000000 };
	struct pki_pair ca, old;
	struct error err;

	snprintf(ca.cert, sizeof(ca.cert), "%s", scratch_read("node/ca.pem"));
	snprintf(ca.key, sizeof(ca.key), "%s", scratch_read("node/ca.key"));
	assert_int_equal(pki_issue(&request, &ca, &old, &err), 0);
	scratch_write("node/client.pem", old.cert, 0);
	scratch_write("node/client.key", old.key, 0);
	assert_handshake_fails("(KILN_CERT) expired on 2001-09-09");

	make_certificates("other");
	setenv("KILN_CERT", "other/client.pem", 1);
	setenv("KILN_KEY", "other/client.key", 1);
	assert_handshake_fails("KILN_CERT and KILN_KEY must come from the node's CA");
	setenv("KILN_CA", "other/ca.pem", 1);
	assert_handshake_fails("KILN_CA (other/ca.pem) must be the node's CA");

	unsetenv("KILN_CA");
	unsetenv("KILN_KEY");
	assert_int_equal(RUN(command_run, "x"), 125);
	assert_err("set KILN_CA, KILN_KEY too");
	unsetenv("KILN_URL");
	unsetenv("KILN_CERT");
	assert_int_equal(RUN(command_run, "x"), 125);
	assert_err("start one with `kiln dev up`");
}

static void mistakes_are_refused_before_connecting(void **state)
{
	(void)state;

	static const char *const cases[][3] = {
		{ "--timeout", "0", "--timeout takes" },
		{ "--timeout", "25h", "up to 24h" },
		{ "-e", "A", "NAME=VALUE" },
		{ "--put", "none:x", "cannot read \"none\"" },
		{ "--put", "/dev/zero:x", "over 47 MiB" },
		{ "--get", "", "not empty" },
		{ "--bogus", "x", "unknown option --bogus" },
		{ "--", "\xff", "\"\\xff\" is not UTF-8" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(RUN(command_run, cases[i][0], cases[i][1], "x"), 125);
		assert_err(cases[i][2]);
	}
	assert_int_equal(RUN(command_run, "--help"), 0);
	assert_out("Usage: kiln run");
}

static void refusals_are_said_harmlessly(void **state)
{
	(void)state;
	assert_int_equal(
		run_with(
			"{\"type\":\"denied\",\"host\":\"::1\",\"port\":80,\"reason\":\"no\\n\\u001b\"}\n"
			"{\"type\":\"unreachable\",\"host\":\"b.test\",\"reason\":\"mute\"}\n"
			"{\"type\":\"unreachable\",\"host\":\"b\",\"port\":1,\"reason\":\"down\"}\n"
			"{\"type\":\"denied\",\"host\":\"a.test\",\"reason\":\"%s\"}\n" RESULT(
				"\"exit_code\":1,\"denied_omitted\":2"),
			WORDS("x")),
		1);
	assert_string_equal(scratch_read("err"), "kiln: denied [::1]:80: no\\x0a\\x1b\n"
						 "kiln: could not look up b.test: mute\n"
						 "kiln: could not reach b:1: down\n"
						 "kiln: denied a.test: %s\n"
						 "kiln: denied 2 more, not listed\n");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(options_become_the_request),
		TEST(results_become_the_exit_status),
		TEST(get_that_yields_nothing_fails_a_run_that_succeeded),
		TEST(large_input_comes_back_exactly),
		TEST(input_that_is_silent_or_endless_is_not_waited_for),
		TEST(interrupt_or_closed_output_hangs_up),
		TEST(status_shows_the_node_harmlessly),
		TEST(connection_errors_name_cause_and_cure),
		TEST(mistakes_are_refused_before_connecting),
		TEST(refusals_are_said_harmlessly),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
