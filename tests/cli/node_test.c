/* `kiln node` and `kiln status`, against a node that the test plays. */
#include "tests/support/test.h"

#include <sys/stat.h>

#include "cli/node/bundle.h"
#include "tests/cli/lab.h"

#define LOGS "GET /v1/node/logs?boot="
#define HOOK_KEY "aHVudGVyaHVudGVyaHVudGVyaHVudGVy"
#define KEY "-----BEGIN EC PRIVATE KEY-----\nSECRET\n-----END EC PRIVATE KEY-----"

static void reboot_waits_for_a_new_boot_that_is_ready(void **state)
{
	(void)state;

	pid_t child = START(command_node_reboot, "--wait");

	mock_answer("POST /v1/node/reboot", 200, "{}");
	mock_answer("GET /v1/node", 200, "{\"ready\":true,\"uptime_ms\":9000000}");
	mock_request("GET /v1/node");
	mock_answer("GET /v1/node", 200, "{\"ready\":false,\"uptime_ms\":1}");
	mock_answer("GET /v1/node", 200, "{\"ready\":true,\"uptime_ms\":2}");
	assert_int_equal(scratch_wait(child), 0);
	assert_out("ready again");

	child = START(command_node_reboot, "--wait=10m");
	mock_answer("POST /v1/node/reboot", 200, "{}");
	mock_answer("GET /v1/node", 200, "{\"problem\":\"no disk\"}");
	assert_int_equal(scratch_wait(child), 1);
	assert_err("cannot start: no disk");

	child = START(command_node_poweroff, NULL);
	mock_request("POST /v1/node/poweroff");
	mock_hang_up();
	assert_int_equal(scratch_wait(child), 1);
	assert_err("may have obeyed");
}

static void logs_come_page_by_page_and_harmless(void **state)
{
	(void)state;

	pid_t child = START(command_node_logs, "--previous");

	mock_answer(LOGS "previous&after=0", 200, "{\"lines\":[\"a\\nb\\u001b\"],\"next\":7}");
	mock_answer(LOGS "previous&after=7", 200, "{\"lines\":[\"c\"],\"next\":9}");
	mock_answer(LOGS "previous&after=9", 200, "{\"lines\":[],\"next\":9}");
	assert_int_equal(scratch_wait(child), 0);
	assert_string_equal(scratch_read("out"), "a\\x0ab\\x1b\nc\n");

	child = START(command_node_logs, "-f");
	mock_answer(LOGS "current&after=0", 200, "{\"lines\":[],\"next\":0}");
	mock_answer(LOGS "current&after=0", 200, "{\"lines\":[\"d\"],\"next\":1}");
	mock_request(LOGS "current&after=1");
	assert_string_equal(scratch_read("out"), "d\n");
	mock_hang_up();
	assert_int_equal(scratch_wait(child), 1);
}

static int bundle_into(const char *path)
{
	pid_t child = START(command_node_support_bundle, path);

	mock_answer("GET /v1/node", 200, "{\"name\":\"n\"}");
	mock_answer("GET /v1/node/config", 503, "{\"message\":\"the keeper is away\"}");
	mock_request("GET /v1/node/support");
	mock_json(json_pack("{s:{s:s}}", "files", "../\033", "== node\n" KEY "\nafter\033"));
	return scratch_wait(child);
}

static void bundle_is_saved_without_the_parts_that_fail(void **state)
{
	(void)state;

	struct stat st;

	scratch_write("bundle", "an older one", 0644);
	assert_int_equal(bundle_into("bundle"), 0);
	assert_err("/v1/node/config is missing");
	assert_int_equal(stat("bundle", &st), 0);
	assert_int_equal(st.st_mode & 0777, 0600);
	assert_contains(scratch_read("bundle"), "\"name\": \"n\"");
	assert_contains(scratch_read("bundle"), "the keeper is away");
	assert_contains(scratch_read("bundle"),
			"\n== ../\\x1b\n  == node\n  [a private key is left out]\n  after\\x1b\n");
	assert_int_equal(bundle_into("d/ca.key"), 1);
	assert_err("never overwrites");

	lab_reinstall_node();

	pid_t child = START(command_node_support_bundle, "none");

	assert_null(mock_accept());
	assert_int_equal(scratch_wait(child), 1);
	assert_false(files_exist("none"));
}

static void bundle_leaves_out_keys_however_they_are_laid_out(void **state)
{
	(void)state;

	static const char *const pieces[] = {
		"text", "\n",
		"\r\n", "# ",
		KEY,	"\"-----BEGIN PRIVATE KEY-----\\nSECRET\\n-----END PRIVATE KEY-----\"",
	};

	for (int round = 0; round < 2000; round++) {
		char text[1024] = "first\n", *end = text + strlen(text);
		cleanup_free char *shown = NULL;
		size_t len;
		FILE *out = open_memstream(&shown, &len);

		for (int i = 0; i < 8; i++)
			end = stpcpy(end, pieces[random_below(ARRAY_LEN(pieces))]);
		bundle_section(out, "t", span_of(text, end - text - random_below(9)));
		fclose(out);
		assert_contains(shown, "  first\n");
		assert_null(strstr(shown, "SECRET"));
	}
}

static void bundle_leaves_out_the_webhooks_secret_and_path(void **state)
{
	static const char *const cases[][2] = {
		{ "name: a # no secret", "name: a" },
		{ "approvals: {webhook: {url: 'https://a.test/hunter', secret: whsec_" HOOK_KEY
		  "}}",
		  "https://a.test/******'" },
		{ "approvals: {webhook: {url: 'https://a.test', secret: \"\\x61" HOOK_KEY "aaa\"}}",
		  "left out" },
		{ "aprovals: {webhook: {secret: " HOOK_KEY "}}", "left out" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		cleanup_free char *text = NULL;
		size_t size;
		FILE *out = open_memstream(&text, &size);

		bundle_config(out, span_text(cases[i][0]));
		fclose(out);
		assert_contains(text, cases[i][1]);
		assert_true(!strstr(text, HOOK_KEY) && !strstr(text, "hunter"));
	}
}

static void status_with(json_t *node)
{
	pid_t child = START(command_status, NULL);

	mock_request("GET /v1/node");
	mock_json(node);
	assert_int_equal(scratch_wait(child), 0);
}

static void status_shows_what_needs_attention(void **state)
{
	(void)state;

	status_with(json_pack("{s:I}", "time_ms", (json_int_t)time(NULL) * 1000));
	assert_null(strstr(scratch_read("out"), "Warning"));
	assert_int_equal(RUN(command_pki_renew, "operator", "--days", "29"), 0);
	assert_int_equal(RUN(command_pki_renew, "--ca", "--days", "10"), 0);
	status_with(json_pack("{s:s,s:[s],s:i,s:{s:{s:s,s:s,s:s}}}", "problem", "no\033disk",
			      "warnings", "soon", "time_ms", 1000, "machine", "vulnerabilities",
			      "a", "Vulnerable", "b", "Not affected", "c",
			      "Mitigation: x; SMT vulnerable"));
	assert_out("Problem:   no\\x1bdisk\nWarning:   soon\n");
	assert_out("Warning:   your certificate in d/operator.pem expires on");
	assert_out("Warning:   a CA in d/ca.pem expires on");
	assert_out("minutes behind yours");
	assert_out("CPU flaw:  a: Vulnerable\nCPU flaw:  c: ");
}

static void status_puts_smt_in_words(void **state)
{
	static const char *const cases[][2] = {
		{ "on", "CPUs, SMT on, " },
		{ "off", "CPUs, SMT off, " },
		{ "forceoff", "CPUs, SMT forced off, " },
		{ "notsupported", "CPUs, no SMT, " },
		{ "notimplemented", "CPUs, SMT beyond its kernel's control, " },
		{ "", "CPUs, SMT unknown, " },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		status_with(json_pack("{s:{s:s}}", "machine", "smt", cases[i][0]));
		assert_out(cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LAB_TEST(reboot_waits_for_a_new_boot_that_is_ready),
		LAB_TEST(logs_come_page_by_page_and_harmless),
		LAB_TEST(bundle_is_saved_without_the_parts_that_fail),
		cmocka_unit_test(bundle_leaves_out_keys_however_they_are_laid_out),
		cmocka_unit_test(bundle_leaves_out_the_webhooks_secret_and_path),
		LAB_TEST(status_shows_what_needs_attention),
		LAB_TEST(status_puts_smt_in_words),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
