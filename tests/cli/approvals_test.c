/* `kiln approvals`, `approve` and `deny`, and a command that waits for them. */
#include "tests/support/test.h"

#include "cli/api/api.h"
#include "tests/cli/exact_laws.h"
#include "tests/cli/lab.h"

#define NOTICE "HTTP/1.1 102 Processing\r\nKiln-Approval: n1a; left_ms=300000\r\n\r\n"

static void any_text_can_be_read_back(void **state)
{
	static const char *const parts[] = {
		" ",	 "\n", "\r", "\033[2K",	     "<",	 "U+",
		"0041>", "a",  "\t", "\xe2\x80\xae", "\xd0\xb0", "\\"
	};

	(void)state;
	for (int round = 0; round < 500; round++) {
		cleanup_buf struct buf text = BUF_INIT(MIB);

		for (uint32_t left = random_below(40); left > 0; left--) {
			const char *part = parts[random_below(ARRAY_LEN(parts))];

			for (uint32_t n = random_below(4) ? 1 : random_below(70); n > 0; n--)
				buf_put(&text, part, strlen(part));
		}
		check_exact(buf_span(&text));
	}
}

static void nothing_of_an_action_is_hidden(void **state)
{
	char padded[512];

	(void)state;
	snprintf(padded, sizeof(padded), "ls%400s; rm x\n  rule     : none", "");

	pid_t child = START(command_approvals, "--all");

	mock_request("GET /v1/approvals?all=true");
	mock_json(json_pack("{s:[{ss ss s:{s:[ssss] ss} s:{s:[{si}]}}]}", "approvals", "id", "n1a",
			    "state", "pending", "deed", "argv", "sh", "a b", "\r\033[2Kg\xd1\x96t",
			    padded, "new", "thing", "context", "steps", "port", 1));
	assert_int_equal(scratch_wait(child), 0);
	assert_out("  argv     : sh 'a b' '<U+000D><U+001B>[2Kg<U+0456>t' 'ls<U+0020 x400>; rm x\n"
		   "           |   rule     : none'\n"
		   "  new      : thing\n"
		   "  steps    : {\"port\": 1}\n");
}

static void labels_that_are_the_reason_are_shown_once(void **state)
{
	(void)state;

	pid_t child = START(command_approve, "n1a");

	mock_request("POST /v1/approvals/n1a/approve");
	mock_json(json_pack("{ss ss s[s] ss s{s[s]}}", "id", "n1a", "task", "t", "labels",
			    "private", "rule", "r", "context", "labels", "private"));
	assert_int_equal(scratch_wait(child), 0);
	assert_out("  task     : t\n  rule     : r\n  labels   : private\n");
}

static void answer_shows_what_it_was_for(void **state)
{
	(void)state;

	pid_t child = START(command_deny, "n1a", "--comment", "no");

	assert_json(mock_request("POST /v1/approvals/n1a/deny"), "{\"comment\":\"no\"}");
	mock_document(200, "{\"id\":\"n1a\",\"state\":\"denied\",\"deed\":{\"argv\":[\"ls\"]}}");
	assert_int_equal(scratch_wait(child), 0);
	assert_out("n1a: denied");
	assert_out("argv     : ls\n");
	assert_int_equal(RUN(command_approve, "../node/reboot"), 2);
	assert_int_equal(RUN(command_approve, "--json"), 2);
	assert_false(mock_has_caller());
}

/* Asks, and then allows the node a silence of 50 ms. */
static int ask_impatiently(int argc, char **argv, struct error *err)
{
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	int r = endpoint_find(&endpoint, NULL, err) ?: api_download(&api, "/x", NULL, NULL, err);

	(void)argc;
	(void)argv;
	while (r == 0 && !api.reply.complete)
		r = api_step(&api, NULL, 0,
			     api.reply.parser.status_code || api.reply.approval[0] ||
					     api.reply.head_bytes ?
				     50 :
				     API_WAIT_MS,
			     err);
	return r;
}

static void silence_is_no_fault_while_a_request_is_held(void **state)
{
	static const struct command impatient = { .name = "x", .run = ask_impatiently };

	(void)state;

	pid_t child = START(impatient, "x");

	assert_non_null(strstr(mock_accept(), "Prefer: " HELD_PREFERENCE));
	mock_send("HTTP/1.1 100 Continue\r\n\r\n");
	assert_int_equal(scratch_wait(child), 1);
	assert_err("stopped answering");

	child = START(impatient, "x");
	mock_accept();
	mock_send(NOTICE);
	for (int i = 0; i < 4000; i++)
		mock_send("HTTP/1.1 100 Continue\r\n\r\n");
	usleep(300 * 1000);
	mock_document(200, "{}");
	assert_int_equal(scratch_wait(child), 0);
	assert_string_equal(
		scratch_read("err"),
		"kiln: waiting up to 5m00s for an approver to run `kiln approve n1a`\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_text_can_be_read_back),
		LAB_TEST(nothing_of_an_action_is_hidden),
		LAB_TEST(labels_that_are_the_reason_are_shown_once),
		LAB_TEST(answer_shows_what_it_was_for),
		LAB_TEST(silence_is_no_fault_while_a_request_is_held),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
