/* `kiln enroll` and `kiln pki renew --node`, against a node that the test plays. */
#include "tests/support/test.h"

#include <fcntl.h>
#include <sys/wait.h>

#include "cli/pki/authority.h"
#include "cli/pki/fingerprint.h"
#include "tests/cli/lab.h"

#define GET "GET /v1/node/certificate"
#define OTHER "SHA256:00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"
#define SAID "kiln: the node's key is "

static struct error err;

static void offer(const char *key_path)
{
	cleanup_buf struct buf csr = BUF_INIT(MIB);

	mock_request(GET);
	assert_int_equal(
		pki_signing_request(span_text(scratch_read(key_path)), "CN=kiln", &csr, &err), 0);
	mock_json(json_pack("{s:s%}", "request", csr.data, csr.len));
}

static void take_certificate(void)
{
	scratch_write("node/node.pem",
		      json_text(mock_request("PUT /v1/node/certificate"), "certificate"), 0600);
	mock_document(200, "{}");
	mock_load("node");
	mock_answer("GET /v1/node", 200, "{}");
}

static void assert_enrols(pid_t child)
{
	mock_answer(GET, 200, "{}");
	offer("node/node.key");
	take_certificate();
	assert_int_equal(scratch_wait(child), 0);
	assert_int_equal(lab_verify("node/node.pem", "d/ca.pem"), 0);
}

static void assert_refuses(pid_t child, const char *message)
{
	assert_int_equal(scratch_wait(child), 1);
	assert_err(message);
	assert_false(mock_has_caller());
}

static void only_the_key_with_that_fingerprint_is_signed(void **state)
{
	(void)state;

	lab_reinstall_node();

	pid_t child = START(command_status, NULL);

	assert_null(mock_accept());
	assert_refuses(child, "`kiln enroll 127.0.0.1:");
	assert_int_equal(RUN(command_enroll, lab_address), 2);
	assert_err("no terminal");

	child = START(command_enroll, lab_address, "--fingerprint", OTHER, "--wait");
	assert_true(mock_is_asked_nothing());
	assert_refuses(child, "not " OTHER);

	child = START(command_enroll, lab_address, "--fingerprint", lab_key);
	mock_answer(GET, 200, "{}");
	offer("d/operator.key");
	assert_refuses(child, "not the one it proved");

	assert_enrols(START(command_enroll, "--name", "::1", lab_address, "--fingerprint", lab_key,
			    "--name", "a.example", "--name", "127.0.0.1"));
	assert_out(getenv("KILN_URL"));

	struct pki_info info = lab_info("node/node.pem");

	assert_int_equal(info.host_count, 3);
	assert_true(info.for_server && !info.for_client && !info.is_ca);
}

static void key_that_changes_between_connections_is_refused(void **state)
{
	(void)state;

	pid_t child = START(command_enroll, lab_address, "--first-contact");

	mock_answer(GET, 200, "{}");
	lab_reinstall_node();
	assert_true(mock_is_asked_nothing());
	assert_refuses(child, "somebody is between");
}

static void first_contact_says_what_it_trusts_and_remembers(void **state)
{
	(void)state;

	lab_reinstall_node();
	assert_enrols(START(command_enroll, lab_address, "--first-contact"));
	assert_err("nobody is between you and 127.0.0.1");
	assert_enrols(START(command_enroll, lab_address, "--first-contact"));
	lab_reinstall_node();

	pid_t child = START(command_enroll, lab_address, "--first-contact");

	mock_answer(GET, 200, "{}");
	assert_refuses(child, "not a first contact");
	assert_enrols(START(command_enroll, lab_address, "--fingerprint", lab_key));
}

static void console_log_vouches_and_a_booting_node_is_waited_for(void **state)
{
	(void)state;

	char log[256];

	lab_reinstall_node();
	scratch_write("log", "booting\n", 0600);
	assert_refuses(START(command_enroll, lab_address, "--console", "log"),
		       "log: it has no line");
	snprintf(log, sizeof(log), "{\"Output\": \"boot\\r\\n" SAID "%s\\r\\n\"}", lab_key);
	scratch_write("log", log, 0);

	pid_t child = START(command_enroll, lab_address, "--console", "log");

	mock_answer(GET, 503, "{\"message\":\"starting\"}");
	assert_refuses(child, "--wait");

	cleanup_close int input = open("log", O_RDONLY | O_CLOEXEC);

	child = scratch_start(&command_enroll, input, -1,
			      WORDS("--wait", "5m", lab_address, "--console", "-"));
	mock_request(GET);
	mock_answer(GET, 503, "{\"message\":\"starting\"}");
	assert_enrols(child);
}

static pid_t start_on_terminal(int terminal, const char *typed)
{
	char *argv[] = { "enroll", lab_address, NULL };

	assert_true(dprintf(terminal, "%s\n", typed) > 0);
	fflush(NULL);

	pid_t child = fork();

	if (child != 0)
		return child;
	dup2(open(ptsname(terminal), O_RDWR | O_NOCTTY), STDIN_FILENO);
	dup2(STDIN_FILENO, STDERR_FILENO);
	dup2(creat("out", 0600), STDOUT_FILENO);
	alarm(120);
	exit(command_main(&command_enroll, 2, argv));
}

static void terminal_is_asked(void **state)
{
	(void)state;

	static const char *const refusals[] = { "no", "", OTHER };
	cleanup_close int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);

	assert_int_equal(grantpt(terminal) ?: unlockpt(terminal), 0);

	cleanup_close int kept_open = open(ptsname(terminal), O_RDWR | O_NOCTTY | O_CLOEXEC);

	assert_true(kept_open >= 0);
	lab_reinstall_node();
	for (size_t i = 0; i < ARRAY_LEN(refusals); i++) {
		pid_t child = start_on_terminal(terminal, refusals[i]);

		mock_answer(GET, 200, "{}");
		assert_int_equal(scratch_wait(child), 1);
		assert_false(mock_has_caller());
	}
	assert_enrols(start_on_terminal(terminal, "Yes"));
	assert_enrols(start_on_terminal(terminal, lab_key));
}

static void sign_outside(const char *host, const char *ca_key)
{
	struct pki_request request = { .use = PKI_SERVER,
				       .subject = "CN=n",
				       .hosts = { host },
				       .not_after = time(NULL) + DAY_S };
	cleanup_free char *csr = strdup(scratch_read("csr")), *key = strdup(scratch_read(ca_key));
	cleanup_buf struct buf cert = BUF_INIT(MIB);

	assert_int_equal(pki_sign(&request, span_text(csr), span_text(scratch_read("d/ca.pem")),
				  span_text(key), &cert, &err),
			 0);
	assert_int_equal(files_replace("signed", buf_span(&cert), 0600, &err), 0);
}

static void outside_ca_signs_the_request(void **state)
{
	(void)state;

	lab_reinstall_node();
	assert_int_equal(rename("d/ca.key", "elsewhere.key"), 0);
	assert_refuses(START(command_enroll, lab_address, "--fingerprint", lab_key), "--csr FILE");

	pid_t child = START(command_enroll, lab_address, "--fingerprint", lab_key, "--csr", "csr");

	mock_answer(GET, 200, "{}");
	offer("node/node.key");
	assert_int_equal(scratch_wait(child), 0);
	assert_refuses(START(command_enroll, lab_address, "--certificate", "node/node.pem"),
		       "not signed by that CA");
	sign_outside("other.example", "elsewhere.key");
	assert_refuses(START(command_enroll, lab_address, "--certificate", "signed"),
		       "does not name 127.0.0.1");
	sign_outside("127.0.0.1", "elsewhere.key");
	assert_enrols(START(command_enroll, lab_address, "--certificate", "signed"));
	assert_true(lab_same("node/node.pem", "signed"));
}

static void renewal_keeps_the_names_of_the_handshake(void **state)
{
	(void)state;

	pid_t child = START(command_pki_renew, "--node", "--name", "new.test", "--days", "90");

	offer("node/node.key");
	take_certificate();
	assert_int_equal(scratch_wait(child), 0);

	struct pki_info info = lab_info("node/node.pem");

	assert_int_equal(info.host_count, 3);
	assert_out("  127.0.0.1\n");
	assert_out("  *.example\n");
	assert_out("  new.test\n");
	assert_in_range(info.not_after - time(NULL), 89 * DAY_S, 90 * DAY_S);

	lab_reinstall_node();
	child = START(command_pki_renew, "--node");
	assert_null(mock_accept());
	assert_refuses(child, "cannot trust");
}

static void fingerprint_is_read_in_any_spelling_but_only_whole(void **state)
{
	(void)state;

	static const char *const prefixes[] = { "", "SHA256:", "sha256:", " SHA-256 " };
	char got[FINGERPRINT_SIZE];

	for (int round = 0; round < 2000; round++) {
		char text[256], wanted[80] = "SHA256:";
		char *end = stpcpy(text, prefixes[random_below(ARRAY_LEN(prefixes))]);
		size_t count = random_below(2) ? 64 : random_below(70);

		for (size_t i = 0; i < count; i++) {
			uint32_t digit = random_below(16);

			wanted[strlen("SHA256:") + i] = "0123456789abcdef"[digit];
			*end++ = (random_below(2) ? "0123456789abcdef" : "0123456789ABCDEF")[digit];
			if (random_below(3) == 0)
				*end++ = ": "[random_below(2)];
		}
		*end = '\0';
		assert_int_equal(fingerprint_parse(text, got, &err), count == 64 ? 0 : -EINVAL);
		if (count == 64)
			assert_string_equal(got, wanted);
	}
	assert_int_equal(fingerprint_parse("MD5:" OTHER, got, &err), -EINVAL);
}

static void console_log_gives_the_key_only_from_the_nodes_own_line(void **state)
{
	(void)state;

	static const struct {
		const char *log;
		int result;
	} cases[] = {
		{ SAID OTHER, 0 },
		{ "x\r\n\033[0m[ 1.5] " SAID OTHER "\r\n" SAID OTHER "\r\n", 0 },
		{ "i-1\t" SAID OTHER "\t2030", 0 },
		{ "\"a\\nkiln: the node\\u0027s key is " OTHER "\\n\"", 0 },
		{ "\xef\xbb\xbf[{\"contents\":\"kiln: a\\n" SAID OTHER "\"}]", 0 },
		{ "", -ENODATA },
		{ " Problem the node's key is " OTHER, -ENODATA },
		{ SAID OTHER "0", -ENODATA },
		{ "kiln-net: the server said " SAID OTHER, -ENODATA },
		{ "kiln: it said \\n" SAID OTHER, -ENODATA },
		{ "\"kiln: it said \\\\n" SAID OTHER "\"", -ENODATA },
		{ "\xff\xfek", -EILSEQ },
	};
	char got[FINGERPRINT_SIZE], log[512];

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		got[0] = '\0';
		assert_int_equal(fingerprint_from_console(span_text(cases[i].log), got, &err),
				 cases[i].result);
		assert_string_equal(got, cases[i].result ? "" : OTHER);
	}
	for (size_t len = 0; len < strlen(SAID OTHER); len++)
		assert_int_equal(fingerprint_from_console(span_of(SAID OTHER, len), got, &err),
				 -ENODATA);
	snprintf(log, sizeof(log), SAID OTHER "\n" SAID "SHA256:%064d\n", 0);
	assert_int_equal(fingerprint_from_console(span_text(log), got, &err), -EEXIST);
	for (int round = 0; round < 1000; round++) {
		random_fill(log, sizeof(log));
		snprintf(log + random_below(400), 100, "\n" SAID OTHER "\n");
		assert_int_equal(fingerprint_from_console(span_of(log, sizeof(log)), got, &err), 0);
		assert_string_equal(got, OTHER);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LAB_TEST(only_the_key_with_that_fingerprint_is_signed),
		LAB_TEST(key_that_changes_between_connections_is_refused),
		LAB_TEST(first_contact_says_what_it_trusts_and_remembers),
		LAB_TEST(console_log_vouches_and_a_booting_node_is_waited_for),
		LAB_TEST(terminal_is_asked),
		LAB_TEST(outside_ca_signs_the_request),
		LAB_TEST(renewal_keeps_the_names_of_the_handshake),
		cmocka_unit_test(fingerprint_is_read_in_any_spelling_but_only_whole),
		cmocka_unit_test(console_log_gives_the_key_only_from_the_nodes_own_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
