/* `kiln audit`, `audit verify` and `trace`. */
#include "tests/support/test.h"

#include "lib/audit/line.h"
#include "tests/cli/audit_laws.h"
#include "tests/cli/lab.h"

/* JSON with ' for ". It lasts until the next call. */
static const char *quoted(const char *text)
{
	static char json[4 * KIB];

	for (size_t i = 0; i <= strlen(text); i++)
		json[i] = (char)(text[i] == '\'' ? '"' : text[i]);
	return json;
}

static void pages_are_followed_through_a_restart(void **state)
{
	pid_t child = START(command_audit, "--task", "a b", "--after", "2", "-f");

	(void)state;
	mock_answer(
		"GET /v1/audit?task=a%20b&after=2&wait_ms=0", 200,
		quoted("{'records':[{'time':'T','seq':5,'tenant':'acme','name':'app','task':'a b',"
		       "'parents':['p'],'sandbox':'s','action':'exec','command':'rm\\n\\u001b',"
		       "'outcome':'refused','reason':'no'}],'next':6,'more':true,'dropped':2}"));
	mock_next("GET /v1/audit?task=a%20b&after=6&wait_ms=0");
	mock_document(200, quoted("{'records':[],'next':7}"));
	mock_answer_next("GET /v1/audit?task=a%20b&after=7&wait_ms=10000", 503,
			 quoted("{'code':'not_ready','message':'restarting'}"));
	mock_answer_next("GET /v1/audit?task=a%20b&after=7&wait_ms=10000", 403,
			 quoted("{'code':'certificate_revoked','message':'revoked'}"));
	assert_int_equal(scratch_wait(child), 1);
	assert_string_equal(scratch_read("out"),
			    "T 5 acme/app [a b] p>s exec rm\\x0a\\x1b -> refused: no\n");
	assert_err("no longer has records 3 to 4");
	assert_int_equal(RUN(command_audit, "--after", "-1"), EXIT_USAGE);
	assert_int_equal(RUN(command_audit, "--task", ""), EXIT_USAGE);
}

static void trace_is_a_tree_of_children_and_forks(void **state)
{
	cleanup_json json_t *records = json_loads(
		quoted("[{'seq':1,'action':'key.mint','outcome':'allowed'},"
		       "{'seq':2,'action':'create','sandbox':'p','template':'base','outcome':'allowed'},"
		       "{'seq':3,'action':'run','sandbox':'c','parents':['p'],'command':'ls',"
		       "'role':'guest','name':'p','outcome':'allowed'},"
		       "{'seq':4,'action':'connection','sandbox':'c','parents':['p'],'host':'a.test',"
		       "'port':443,'repeats':7,'outcome':'allowed'},"
		       "{'seq':5,'action':'run.result','of':3,'exit_code':0,'bytes':9,'duration_ms':12},"
		       "{'seq':6,'action':'create','role':'guest','name':'p','outcome':'refused',"
		       "'reason':'too many'},"
		       "{'seq':7,'action':'fork','sandbox':'f','source':'p','outcome':'allowed'},"
		       "{'seq':8,'action':'traffic','sandbox':'f','by_host':{'a.test':9},"
		       "'by_secret':{'TOKEN':4},'outcome':'allowed'}]"),
		0, NULL);
	cleanup_free char *tree = check_records(records);

	(void)state;
	assert_string_equal(tree, "task t\n"
				  "|--  key.mint\n"
				  "`-- sandbox p\n"
				  "    |--  create base\n"
				  "    |-- sandbox c\n"
				  "    |   |--  run ls -> exit 0, 9 B, 12 ms\n"
				  "    |   `--  connection a.test:443 (7 more times)\n"
				  "    |--  create -> refused: too many\n"
				  "    `-- sandbox f\n"
				  "        |--  fork\n"
				  "        `--  traffic a.test x9 TOKEN x4\n");
}

static void any_kinship_gives_a_tree_with_every_record(void **state)
{
	(void)state;
	for (int round = 0; round < 50; round++) {
		cleanup_json json_t *records = json_array();
		size_t count = 0;

		for (int i = 0; i < 60; i++)
			json_array_append_new(
				records,
				json_pack("{ss so so}", "action", "#", "sandbox",
					  json_sprintf("s%u", round ? random_below(40) : i + 1U),
					  "source",
					  json_sprintf("s%u", round ? random_below(40) : i + 0U)));

		cleanup_free char *tree = check_records(records);

		for (const char *at = tree; (at = strchr(at, '#')); at++)
			count++;
		assert_int_equal(count, 60);
	}
}

static char hash[DIGEST_SIZE];

static void write_record(const char *path, int seq, const char *before, const char *after)
{
	char line[64], whole[256];

	snprintf(line, sizeof(line), AUDIT_LINE_START "%d,\"action\":\"run\"", seq);
	audit_hash(hash, span_text(line), hash);
	snprintf(whole, sizeof(whole), "%s%s,\"hash\":\"%s\"}%s", before, line, hash, after);
	scratch_write(path, whole, 0600);
}

static void copies_are_verified_as_people_save_them(void **state)
{
	char anchor[128];

	(void)state;
	write_record("log.2", 1, "\xef\xbb\xbf", "\r\n\r\n");
	write_record("log.1", 2, "<110>1 2031-05-04T13:05:07Z node kiln - - - ", "\n");
	snprintf(anchor, sizeof(anchor), "2:%s", hash);
	write_record("log", 3, "", "");
	assert_int_equal(RUN(command_audit_verify, "log", "log.1", "log.2", "--expect", anchor), 0);
	assert_out("intact: 3 records, from 1 to 3\nnext time: --expect 3:");
	assert_int_equal(RUN(command_audit_verify, "log", "log.2"), 1);
	assert_out("record 2 is missing\nBROKEN");
	assert_int_equal(RUN(command_audit_verify, "log.2", "--expect", anchor, "--json"), 1);
	assert_out("\"intact\": false");
	scratch_write("pretty", "{\n  \"v\": 1\n}\n", 0600);
	assert_int_equal(RUN(command_audit_verify, "pretty"), 1);
	assert_err("there is no record in pretty");
	assert_int_equal(RUN(command_audit_verify, "none"), 1);
	assert_int_equal(RUN(command_audit_verify, "--expect", "3"), EXIT_USAGE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LAB_TEST(pages_are_followed_through_a_restart),
		cmocka_unit_test(trace_is_a_tree_of_children_and_forks),
		cmocka_unit_test(any_kinship_gives_a_tree_with_every_record),
		LAB_TEST(copies_are_verified_as_people_save_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
