/* The key and the task that a request shows, the routes for keys, and reading a plan. */
#include <stdio.h>

#include "lib/msg/plan_msg.h"
#include "supervisor/gateway/call/asker.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/policy/plan_request.h"
#include "tests/gateway/key_checks.h"
#include "tests/gateway/stored_play.h"

#define HEX32 "0123456789abcdef0123456789abcdef"
#define KEY "e2b_" HEX32 HEX32
#define STRINGS(text) span_of(text, sizeof(text))
#define PARENT_ID "-00f067aa0ba902b7-"
#define ROUNDS 3000
#define PLAN                                                                                    \
	"{'steps':[{'command':'git log -n 1','cwd':'/p'},{'command':['grep','a*\\\\','**']},"   \
	"{'command':'a | b','user':'root'},{'read':'~/a/./b/'},{'write':'/tmp'},"               \
	"{'host':'A.test'},{'host':'GET b.test:80/x'},{'host':'192.0.2.1'},{'template':'t:1'}," \
	"{'secret':'S'},{'read_volume':'r'},{'write_volume':'w'}]}"

static struct problem problem;
static struct peer peer;

static int read_asker(const char *path, struct span headers)
{
	const struct http_request request = { "GET", span_text(path), .headers = headers };

	check_asker(headers);
	peer = (struct peer){ .tenant = "acme" };
	return asker_read(&request, &peer, &problem);
}

static void key_is_found_wherever_it_is_shown_and_a_mangled_one_is_refused(void **state)
{
	const struct span shown[] = {
		STRINGS("x-api-key\0" KEY),
		STRINGS("X-API-Key\0other\0X-API-Key\0E2B_" HEX32
			"0123456789ABCDEF0123456789ABCDEF"),
		STRINGS("Kiln-Caller\0" KEY),
		STRINGS("Kiln-Caller\0anonymous\0Authorization\0Bearer " KEY),
	};
	char digest[DIGEST_SIZE];

	(void)state;
	key_digest(KEY, digest);
	for (size_t i = 0; i < ARRAY_LEN(shown); i++) {
		assert_int_equal(read_asker("/volumecontent/v/dir", shown[i]), 0);
		assert_string_equal(peer.key, digest);
	}
	assert_true(read_asker("/v1/run", shown[3]) == 0 && !peer.key[0]);
	assert_true(read_asker("/v1/run", STRINGS("X-API-Key\0e2b_" HEX32 "01234567")) == 0 &&
		    !peer.key[0]);
	assert_int_equal(read_asker("/v1/run", STRINGS("X-API-Key\0" KEY "0")), -EINVAL);
	assert_int_equal(read_asker("/v1/run", STRINGS("X-API-Key\0\"" KEY "\"")), -EINVAL);
	assert_int_equal(read_asker("/v1/run", STRINGS("X-API-Key\0e2b_" HEX32 "012345678")),
			 -EINVAL);
	assert_int_equal(problem.code, PROBLEM_BAD_KEY);
}

static void task_is_the_header_or_a_valid_trace_id_or_the_metadatas(void **state)
{
	const struct {
		struct span headers;
		const char *task;
	} cases[] = {
		{ STRINGS("traceparent\00000-" HEX32 PARENT_ID "01\0kiln-task\0job 1"), "job 1" },
		{ STRINGS("traceparent\00000-" HEX32 PARENT_ID "01"), HEX32 },
		{ STRINGS("traceparent\00001-" HEX32 PARENT_ID "00-later"), HEX32 },
		{ STRINGS("traceparent\00000-" HEX32 PARENT_ID "01-later"), "meta" },
		{ STRINGS("traceparent\0ff-" HEX32 PARENT_ID "01"), "meta" },
		{ STRINGS("traceparent\00000-00000000000000000000000000000000" PARENT_ID "01"),
		  "meta" },
		{ STRINGS("traceparent\00000-" HEX32), "meta" },
		{ STRINGS("Kiln-Task\0job\0Kiln-Caller\0preview"), "meta" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(read_asker("/", cases[i].headers), 0);
		asker_take_metadata(&peer, STRINGS("a\0b\0task\0meta"));
		assert_string_equal(peer.task, cases[i].task);
	}
	assert_int_equal(read_asker("/", STRINGS("Kiln-Task\0" HEX32 HEX32 HEX32 HEX32)), 0);
	assert_int_equal(read_asker("/", STRINGS("Kiln-Task\0" HEX32 HEX32 HEX32 HEX32 "x")),
			 -EINVAL);
	assert_int_equal(read_asker("/", STRINGS("Kiln-Task\0a\tb")), -EINVAL);
	assert_contains(problem.message, "1 to 128");
}

static int read_plan(const char *text, struct buf *steps)
{
	cleanup_json json_t *body = json_load_object(span_text(quoted(text)), "it", &problem);

	assert_non_null(body);
	steps->len = 0;
	return plan_steps_read(json_object_get(body, "steps"), steps, &problem);
}

static void mistake_in_a_plan_names_its_step(void **state)
{
	static const char *const cases[][2] = {
		{ "{'steps':[]}", "1 to 256" },
		{ "{'steps':['ls']}", "step 1: a step is an object with one of" },
		{ "{'steps':[{'read':'/'},{'comand':'ls'}]}", "step 2: a step is" },
		{ "{'steps':[{'read':'/','write':'/'}]}", "write" },
		{ "{'steps':[{'read':'/','cwd':'/'}]}", "cwd" },
		{ "{'steps':[{'command':''}]}", "not empty" },
		{ "{'steps':[{'command':['']}]}", "start with a program" },
		{ "{'steps':[{'command':['a',1]}]}", "list of strings" },
		{ "{'steps':[{'write':'notes.txt'}]}", "starts with / or ~/" },
		{ "{'steps':[{'host':'*.a.test'}]}", "one name or address" },
		{ "{'steps':[{'host':'10.0.0.0/8'}]}", "one name or address" },
		{ "{'steps':[{'host':'a.test:1-9'}]}", "one port" },
		{ "{'steps':[{'host':'a.test/x'}]}", "one method" },
		{ "{'steps':[{'secret':'*'}]}", "one name" },
	};
	cleanup_buf struct buf steps = BUF_INIT(PLAN_BYTES_MAX), text = BUF_INIT(MIB);

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(read_plan(cases[i][0], &steps), -EINVAL);
		assert_contains(problem.message, cases[i][1]);
	}
	for (size_t count = PLAN_STEPS_MAX; count <= PLAN_STEPS_MAX + 1; count++) {
		text.len = 0;
		put_text(&text, "{\"steps\":[");
		put_repeated(&text,
			     "{\"command\":\"git commit -m 'a message of the usual length'\"},",
			     count - 1);
		put_text(&text, "{\"read\":\"/\"}]}");
		assert_int_equal(check_plan(buf_span(&text)), count == PLAN_STEPS_MAX);
	}
}

static void plans_key_allows_its_steps_and_nothing_like_them(void **state)
{
	const struct {
		bool allowed;
		struct deed deed;
	} cases[] = {
		{ true, { DEED_COMMAND, STRINGS("git\0log\0-n\0001"), .cwd = STRINGS("/p") } },
		{ false, { DEED_COMMAND, .words = STRINGS("git\0log\0-n\0001") } },
		{ true, { DEED_COMMAND, .words = STRINGS("grep\0a*\\\0**") } },
		{ false, { DEED_COMMAND, .words = STRINGS("grep\0ab\\\0**") } },
		{ false, { DEED_COMMAND, STRINGS("grep\0a*\\\0**"), .has_input = true } },
		{ true, { DEED_COMMAND, STRINGS("grep\0a*\\\0**"), .puts = STRINGS("/tmp/a") } },
		{ false, { DEED_COMMAND, STRINGS("grep\0a*\\\0**"), .puts = STRINGS("a") } },
		{ false, { DEED_COMMAND, STRINGS("grep\0a*\\\0**"), .collects = STRINGS("/*") } },
		{ true, { DEED_SCRIPT, STRINGS("/bin/bash\0-c\0a | b"), .user = "root" } },
		{ false, { DEED_SCRIPT, STRINGS("/bin/bash\0-c\0a | c"), .user = "root" } },
		{ false, { DEED_TERMINAL, .words = STRINGS("grep\0a*\\\0**") } },
		{ false, { DEED_PORT, .port = 80 } },
		{ true, { DEED_READ, .words = STRINGS("~/a/b/c\0/tmp\0a/b") } },
		{ false, { DEED_READ, .words = STRINGS("~/a/bc") } },
		{ false, { DEED_READ, .words = STRINGS("/home/other/a/b") } },
		{ false, { DEED_WRITE, .words = STRINGS("/tmp/a\0~/a/b") } },
		{ false, { DEED_WRITE, .words = STRINGS("/tmp/link/../a") } },
		{ true, { DEED_WRITE, .words = STRINGS("/tmp/..a") } },
		{ false, { DEED_WRITE, STRINGS("/tmp/a"), .cut = true } },
		{ true, { DEED_CONNECT, STRINGS("a.test"), .port = 443 } },
		{ false, { DEED_CONNECT, STRINGS("a.test"), .port = 22 } },
		{ true, { DEED_CONNECT, STRINGS("b.test\0GET\0/x/y"), .port = 80 } },
		{ false, { DEED_CONNECT, STRINGS("b.test\0PUT\0/x/y"), .port = 80 } },
	};
	cleanup_buf struct buf steps = BUF_INIT(PLAN_BYTES_MAX),
			       policy = BUF_INIT(POLICY_BYTES_MAX);
	struct error err;

	(void)state;
	assert_int_equal(read_plan(PLAN, &steps), 0);
	assert_int_equal(steps_compile(buf_span(&steps), &policy, &err), 0);

	const struct authority own = { 1, { { LEVEL_KEY, "k", buf_span(&policy) } } };

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		const struct deed *deed = &cases[i].deed;
		bool allowed = policy_judge_deed(&own, deed).verdict == VERDICT_ALLOW &&
			       steps_allow(buf_span(&steps), deed);

		if (allowed != cases[i].allowed)
			fail_msg("case %zu", i);
	}
}

static void damaged_plans_and_headers_keep_the_laws(void **state)
{
	const struct span headers = STRINGS("Kiln-Caller\0" KEY "\0Authorization\0Bearer " KEY
					    "\0traceparent\00000-" HEX32 PARENT_ID "01");
	cleanup_buf struct buf bytes = BUF_INIT(MIB);
	size_t plans = 0;

	(void)state;
	assert_true(check_plan(span_text(quoted(PLAN))));
	for (int i = 0; i < ROUNDS; i++) {
		bytes.len = 0;
		put_text(&bytes, quoted(PLAN));
		damage(&bytes);
		plans += check_plan(buf_span(&bytes));
		bytes.len = 0;
		buf_put(&bytes, headers.data, headers.len);
		damage(&bytes);
		check_asker(buf_span(&bytes));
	}
	assert_true(plans > 0);
}

static void reply_with(uint64_t id, wire_fn *fields, const void *message)
{
	cleanup_buf struct buf body = BUF_INIT(BODY_BYTES_MAX);

	assert_int_equal(wire_encode(fields, message, &body), 0);
	broker_send(&(struct broker_msg){ BROKER_REPLY, id, .body = buf_span(&body) });
}

static void client_gets_the_key_and_the_broker_only_its_digest(void **state)
{
	cleanup_buf struct buf facts = BUF_INIT(KIB);
	cleanup_client struct client c = { 0 };
	char digest[DIGEST_SIZE];
	struct key_request q;

	(void)state;
	rig_start();
	client_open(&c, NULL);
	client_ask(&c, "POST /v1/keys", "{'policy':'cpus: 1\\ncpu: 2'}");
	assert_contains(json_string_value(json_object_get(client_expect(&c, 400, "{}"), "message")),
			"line 2");
	client_ask(&c, "POST /v1/keys", "{'policy':{'cpus':1},'ttl_ms':5000,'name':'n'}");

	const struct broker_msg *m = broker_expect(BROKER_ASK_KEY);

	assert_int_equal(wire_decode(key_request_fields, &q, m->body), 0);
	assert_int_equal(q.order.life_ms, 5000);
	wire_encode(key_facts_fields, &(struct key_facts){ "key_1", .policy = q.policy }, &facts);
	reply_with(m->id, key_page_fields, &(struct key_page){ .facts = buf_span(&facts) });
	key_digest(json_string_value(json_object_get(
			   client_expect(&c, 201, "{'id':'key_1','parent':null}"), "key")),
		   digest);
	assert_string_equal(digest, q.order.digest);
}

static void key_and_task_are_of_one_request_and_not_its_connection(void **state)
{
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	for (int shows = 1; shows >= 0; shows--) {
		client_send(&c, shows ? "GET /v1/keys HTTP/1.1\r\nKiln-Caller: " KEY
					"\r\nKiln-Task: t\r\n\r\n" :
					"GET /v1/keys HTTP/1.1\r\n\r\n");

		const struct broker_msg *m = broker_expect(BROKER_ASK_KEY);

		assert_int_equal(m->peer.key[0] != 0, shows);
		assert_string_equal(m->peer.task, shows ? "t" : "");
		reply_with(m->id, key_page_fields, &(struct key_page){ .more = false });
		client_expect(&c, 200, "{'keys':[],'next':null}");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(key_is_found_wherever_it_is_shown_and_a_mangled_one_is_refused),
		cmocka_unit_test(task_is_the_header_or_a_valid_trace_id_or_the_metadatas),
		cmocka_unit_test(mistake_in_a_plan_names_its_step),
		cmocka_unit_test(plans_key_allows_its_steps_and_nothing_like_them),
		cmocka_unit_test(damaged_plans_and_headers_keep_the_laws),
		rig_test(client_gets_the_key_and_the_broker_only_its_digest),
		rig_test(key_and_task_are_of_one_request_and_not_its_connection),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
