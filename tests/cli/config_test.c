/* `kiln config`, against a node that the test plays. */
#include "tests/support/test.h"

#include "cli/node/config_file.h"
#include "lib/clock.h"
#include "tests/cli/lab.h"

#define PUT "PUT /v1/node/config"
#define CONFIRM "POST /v1/node/config/confirm"
#define TEXT "name: a\n"
/* Its SHA-256. */
#define ID "1e7e5f3c45fc71cc0d92ffd6a4136ce35256118f2cb9a940b09a9e336022a571"
#define NOT_YET "{\"message\":\"not in force yet\"}"

static struct error err;

static void check_names_every_mistake_and_warns_of_no_ca(void **state)
{
	(void)state;

	scratch_write("a.yaml", "nmae: a\n\npool: {memory: 5}\nca: \"\\e[2J\"\n", 0600);
	assert_int_equal(RUN(command_config_check, "a.yaml"), 1);
	assert_err("a.yaml: line 1: unknown key \"nmae\"");
	assert_err("\na.yaml: line 3: pool.memory");
	assert_err("\na.yaml: line 4: ca");
	assert_err("has 3 mistakes");
	assert_null(strchr(scratch_read("err"), '\033'));
	assert_int_equal(RUN(command_config_apply, "a.yaml"), 1);
	assert_false(mock_has_caller());
	assert_int_equal(RUN(command_config_check, "/dev/zero"), 1);
	assert_err("over 256 KiB");
	assert_int_equal(RUN(command_config_check, NULL), 2);

	scratch_write("a.yaml", TEXT, 0);
	assert_int_equal(RUN(command_config_check, "a.yaml"), 0);
	assert_err("kiln config set-ca a.yaml");
	assert_int_equal(RUN(command_config_set_ca, "a.yaml"), 0);
	assert_int_equal(RUN(command_config_check, "a.yaml"), 0);
	assert_string_equal(scratch_read("err"), "");
}

static void assert_set(const char *text, const char *wanted)
{
	cleanup_buf struct buf out = BUF_INIT(MIB);

	assert_int_equal(config_text_set_ca(span_text(text), span_text("A\nB\n"), &out, &err),
			 wanted ? 0 : -EINVAL);
	assert_int_equal(buf_put(&out, "", 1), 0);
	assert_string_equal(buf_text(&out), wanted ?: "");
}

static void setting_the_ca_keeps_every_other_line(void **state)
{
	(void)state;

	static const char *const others[] = { "# \xc3\xa9\n", "name: a # b\n", "pool:\n  ca: 1\n",
					      "smt: [\n  a ]\n", "state: |\n  ca: x\n" };
	static const char *const olds[] = { "ca: x\n", "ca:\n", "\"ca\": \"a\n  b\"\n",
					    "ca: |-\n    a\n\n    b\n" };

	assert_set("", "ca: |\n  A\n  B\n");
	assert_set("a: 1", "a: 1\nca: |\n  A\n  B\n");
	assert_set("---\n a: 1\n...\n", "---\n a: 1\n ca: |\n   A\n   B\n...\n");
	assert_set("\xef\xbb\xbf"
		   "ca: x\r\na: 1\r\n",
		   "\xef\xbb\xbf"
		   "ca: |\r\n  A\r\n  B\r\na: 1\r\n");
	assert_set("#\u2028a: 1\rca: x\rb: 2\r", "#\u2028a: 1\rca: |\n  A\n  B\nb: 2\r");
	assert_set("{a: 1}\n", NULL);
	assert_set("- a\n", NULL);
	for (int round = 0; round < 200; round++) {
		char text[256] = "", wanted[256] = "", *end = text, *wanted_end = wanted;
		size_t place = random_below(ARRAY_LEN(others));

		for (size_t i = 0; i < ARRAY_LEN(others); i++) {
			const char *other = random_below(2) ? others[i] : "";

			if (i == place) {
				end = stpcpy(end, olds[random_below(ARRAY_LEN(olds))]);
				wanted_end = stpcpy(wanted_end, "ca: |\n  A\n  B\n");
			}
			end = stpcpy(end, other);
			wanted_end = stpcpy(wanted_end, other);
		}
		assert_set(text, wanted);
	}
}

static void show_gives_the_very_bytes_unless_they_are_harmful(void **state)
{
	(void)state;

	static const char *const cases[][2] = {
		{ "\xef\xbb\xbfname: a\r\n#", "\xef\xbb\xbfname: a\r\n#" },
		{ "a\033[2J\nb\rc\n", "a\\x1b[2J\nb\\x0dc\n" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		pid_t child = START(command_config_show, NULL);

		mock_request("GET /v1/node/config");
		mock_json(json_pack("{s:s,s:b}", "config", cases[i][0], "on_trial", true));
		assert_int_equal(scratch_wait(child), 0);
		assert_string_equal(scratch_read("out"), cases[i][1]);
		assert_err("on trial");
	}
}

static void apply_confirms_once_the_change_is_in_force(void **state)
{
	(void)state;

	scratch_write("a.yaml", TEXT, 0600);

	pid_t child = START(command_config_apply, "a.yaml", "--revert-after", "2m");
	const json_t *body = mock_request(PUT);

	assert_string_equal(json_text(body, "config"), TEXT);
	assert_int_equal(json_count(body, "revert_after_s"), 120);
	assert_false(json_flag(body, "dry_run"));
	mock_document(200, "{\"reboot_needed\":true}");
	mock_answer(CONFIRM, 503, NOT_YET);
	mock_request(CONFIRM);
	assert_string_equal(json_text(mock_request(CONFIRM), "id"), ID);
	mock_document(200, "{}");
	assert_int_equal(scratch_wait(child), 0);
	assert_out("was kept");
	assert_out("kiln node reboot");

	child = START(command_config_apply, "--dry-run", "a.yaml");
	assert_true(json_flag(mock_request(PUT), "dry_run"));
	mock_document(200, "{}");
	assert_int_equal(scratch_wait(child), 0);
	assert_out("Nothing has changed");
	assert_null(strstr(scratch_read("out"), "reboot"));
}

static void lost_reply_is_not_fatal_but_a_refusal_is(void **state)
{
	(void)state;

	scratch_write("a.yaml", TEXT, 0600);

	pid_t child = START(command_config_apply, "a.yaml");

	mock_request(PUT);
	mock_hang_up();
	mock_answer(CONFIRM, 200, "{}");
	mock_answer("GET /v1/node", 200, "{\"config\":{\"reboot_needed\":true}}");
	assert_int_equal(scratch_wait(child), 0);
	assert_out("kiln node reboot");

	child = START(command_config_apply, "a.yaml");
	mock_answer(PUT, 400, "{\"message\":\"line 1: a\\nline 2: \\u001b\"}");
	assert_int_equal(scratch_wait(child), 1);
	assert_err("a.yaml: line 1: a\na.yaml: line 2: \\x1b\n");

	child = START(command_config_apply, "a.yaml");
	mock_answer(PUT, 200, "{}");
	mock_answer(CONFIRM, 409, "{\"message\":\"it did not fit\"}");
	assert_int_equal(scratch_wait(child), 1);
	assert_err("not kept: it did not fit");
	assert_string_equal(scratch_read("out"), "");
}

/* Answers no confirmation, and then says that the configuration with this id is in force. */
static int outcome_with(const char *id)
{
	pid_t child = START(command_config_apply, "a.yaml", "--revert-after", "5");

	mock_answer(PUT, 200, "{}");
	while (strncmp(mock_accept(), "POST", strlen("POST")) == 0)
		mock_hang_up();
	mock_document(200, "{\"id\":\"" ID "\",\"on_trial\":true}");
	mock_request("GET /v1/node/config");
	mock_json(json_pack("{s:s}", "id", id));
	return scratch_wait(child);
}

static void unconfirmed_change_is_reported_as_the_node_has_it(void **state)
{
	(void)state;

	scratch_write("a.yaml", TEXT, 0600);
	assert_int_equal(outcome_with("the old one"), 1);
	assert_err("the node has reverted");
	assert_int_equal(outcome_with(ID), 0);
	assert_out("was kept");
}

static void time_to_come_into_force_does_not_count(void **state)
{
	(void)state;

	scratch_write("a.yaml", TEXT, 0600);

	pid_t child = START(command_config_apply, "a.yaml", "--revert-after", "5");

	mock_answer(PUT, 200, "{}");
	for (uint64_t end_ms = monotonic_ms() + 6000; monotonic_ms() < end_ms;)
		mock_answer(CONFIRM, 503, NOT_YET);
	mock_answer(CONFIRM, 200, "{}");
	assert_int_equal(scratch_wait(child), 0);
}

static void new_address_must_be_in_the_certificate_beforehand(void **state)
{
	(void)state;

	static const char *const cases[][2] = { { "127.0.0.2", NULL },
						{ "a.b.example", NULL },
						{ "A.Example:1", "" },
						{ "https://127.0.0.1:1", "" } };

	scratch_write("a.yaml", TEXT, 0600);
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		pid_t child = START(command_config_apply, "a.yaml", "--dry-run", "--url",
				    cases[i][0]);

		mock_answer("GET /v1/node", 200, "{}");
		if (cases[i][1])
			mock_answer(PUT, 200, "{}");
		assert_int_equal(scratch_wait(child), cases[i][1] ? 0 : 1);
		assert_err(cases[i][1] ?: "kiln pki renew --node --name");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LAB_TEST(check_names_every_mistake_and_warns_of_no_ca),
		cmocka_unit_test(setting_the_ca_keeps_every_other_line),
		LAB_TEST(show_gives_the_very_bytes_unless_they_are_harmful),
		LAB_TEST(apply_confirms_once_the_change_is_in_force),
		LAB_TEST(lost_reply_is_not_fatal_but_a_refusal_is),
		LAB_TEST(unconfirmed_change_is_reported_as_the_node_has_it),
		LAB_TEST(time_to_come_into_force_does_not_count),
		LAB_TEST(new_address_must_be_in_the_certificate_beforehand),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
