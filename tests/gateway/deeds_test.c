/* What the broker is told of a request, and what the gateway does with its terms. */
#include <poll.h>
#include <stdio.h>

#include "lib/msg/review_msg.h"
#include "lib/policy/step.h"
#include "supervisor/gateway/call/deeds.h"
#include "supervisor/gateway/run/run_input.h"
#include "tests/gateway/cell_check.h"
#include "tests/gateway/port_play.h"

#define STREAMED_EXEC                                                                     \
	"POST /v1/sandboxes/dev1/exec HTTP/1.1\r\nContent-Type: application/x-ndjson\r\n" \
	"Transfer-Encoding: chunked\r\n\r\n"

/* It lasts until the next call. */
static const json_t *shown(struct span bytes)
{
	static json_t *value;
	struct deed deed;

	assert_int_equal(wire_decode(deed_fields, &deed, bytes), 0);
	json_decref(value);
	return value = deed_json(&deed);
}

static const json_t *deed_of(enum run_kind kind, const char *body)
{
	struct problem problem;
	struct run_input in;

	run_input_init(&in, false);
	in.request.kind = kind;
	assert_int_equal(run_input_feed(&in, span_text(body), true, &problem), 0);

	const json_t *deed = shown(buf_span(&in.request.deed));

	run_input_done(&in);
	return deed;
}

static void deed_has_all_that_a_request_brings(void **state)
{
	(void)state;
	for (enum run_kind kind = RUN_ONCE; kind <= RUN_EXEC; kind++) {
		assert_members(
			deed_of(kind, quoted("{'argv':['sh','-c','cat a'],'user':'root','cwd':'/w',"
					     "'env':{'A':'b'},'files':{'a':'x'},'collect':['*.o'],"
					     "'stdin':'y'}")),
			"{'kind':'command','argv':['cat','a'],'user':'root','cwd':'/w',"
			"'env':['A=b'],'files':['a'],'collect':['*.o'],'stdin':true}");
		assert_null(json_object_get(
			deed_of(kind, quoted("{'argv':['a'],'files':{'a':'x'}}")), "stdin"));
		assert_members(deed_of(kind, quoted("{'code':'1','language':'python'}")),
			       "{'kind':'code','language':'python','code':'1'}");
		assert_members(deed_of(kind, quoted("{'code':'1\\u0000;2','language':'sh'}")),
			       "{'kind':'code','cut':true}");
	}
	assert_members(deed_of(RUN_EXEC, quoted("{'code':'1','language':'sh',"
						"'terminal':{'cols':80,'rows':24}}")),
		       "{'kind':'terminal'}");
}

static bool share_contents(const char *first, const char *second)
{
	cleanup_json json_t *contents =
		json_incref(json_object_get(deed_of(RUN_ONCE, quoted(first)), "contents"));

	assert_non_null(contents);
	return json_equal(contents, json_object_get(deed_of(RUN_ONCE, quoted(second)), "contents"));
}

static void contents_tell_files_and_input_apart(void **state)
{
	static const char file[] = "{'argv':['a'],'files':{'a':'x'}}";

	(void)state;
	assert_true(share_contents(file, file));
	assert_false(share_contents(file, "{'argv':['a'],'files':{'a':'y'}}"));
	assert_false(share_contents(file, "{'argv':['a'],'files':{'a':{'text':'x','mode':493}}}"));
	assert_false(share_contents("{'argv':['a'],'stdin':'x'}", "{'argv':['a'],'stdin':'y'}"));
}

static void cell_is_shown_whole_before_any_of_it_is_passed_on(void **state)
{
	static const char body[] =
		"{\"code\":\"1+1\",\"language\":null,\"env_vars\":{\"A\":\"b\"}}";
	cleanup_buf struct buf deed = BUF_INIT(0);
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };
	struct problem problem;
	char head[128];

	(void)state;
	rig_start();
	client_open(&c, NULL);
	snprintf(
		head, sizeof(head),
		"POST /v1/sandboxes/dev1/ports/49999/execute HTTP/1.1\r\nContent-Length: %zu\r\n\r\n",
		strlen(body));
	client_send(&c, head);
	client_send(&c, body);
	assert_members(shown(broker_allow(&s)->deed),
		       "{'kind':'code','language':'python','code':'1+1','env':['A=b']}");
	port_expect_open(&s);

	struct span passed = port_next_frame(&s)->data;

	assert_memory_equal(passed.data + passed.len - strlen(body), body, strlen(body));

	/* Another parser would take the second. */
	deed_of_cell("POST", span_text("/execute"), span_text("{\"code\":\"a\",\"code\":\"b\"}"),
		     &deed, &problem);
	assert_contains(json_string_value(json_object_get(shown(buf_span(&deed)), "code")),
			"\"b\"");
}

static void changed_cell_is_shown_as_its_code_or_as_it_is(void **state)
{
	int plain = 0;

	(void)state;
	for (int round = 0; round < 2000; round++) {
		char body[] =
			"{\"code\":\"print('\\u0041')\",\"context_id\":\"c\",\"env_vars\":{\"A\":\"b\"}}";

		body[random_below(sizeof(body) - 1)] = (char)random_below(128);
		plain += check_cell(span_of(body, sizeof(body) - 1));
	}
	assert_in_range(plain, 100, 1900);
}

/* Whether a plan that writes ~/out covers the file API's request. */
static bool is_planned(const char *user, enum files_msg_type type, const char *path,
		       const char *other)
{
	const struct step step = { STEP_WRITE, .words = span_of("~/out", sizeof("~/out")) };
	cleanup_buf struct buf steps = BUF_INIT(KIB), frames = BUF_INIT(KIB), bytes = BUF_INIT(0);
	struct agent_msg context = { .type = AGENT_CONTEXT };
	struct files_msg question = { .type = type };
	struct problem problem;
	struct deed deed;

	strcpy(context.context.user, user);
	strcpy(question.ask.path, path);
	strcpy(question.ask.other, other);
	if (user[0])
		assert_int_equal(agent_put(&frames, &context), 0);
	assert_int_equal(wire_encode(step_fields, &step, &steps), 0);
	assert_int_equal(deed_of_files(buf_span(&frames), &question, &bytes, &problem), 0);
	assert_int_equal(wire_decode(deed_fields, &deed, buf_span(&bytes)), 0);
	return steps_allow(buf_span(&steps), &deed);
}

static void home_of_a_named_user_is_not_the_plans(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };

	(void)state;
	assert_true(is_planned("", FILES_READ, "out/a", ""));
	assert_true(is_planned("", FILES_READ, "~/out/a", ""));
	assert_false(is_planned("12345", FILES_READ, "out/a", ""));
	assert_false(is_planned("12345", FILES_READ, "~/out/a", ""));
	assert_false(is_planned("/out", FILES_READ, "a", ""));
	rig_start();
	client_open(&c, NULL);
	client_send(&c, "GET /v1/sandboxes/dev1/files?path=etc/a&user=12345 HTTP/1.1\r\n\r\n");
	assert_members(shown(broker_allow(&s)->deed), "{'kind':'read','paths':['~12345/etc/a']}");
	assert_int_equal(port_next_frame(&s)->type, AGENT_CONTEXT);
	assert_int_equal(port_next_frame(&s)->type, AGENT_FILES);
}

static void plan_makes_no_link_that_leads_away(void **state)
{
	(void)state;
	assert_true(is_planned("", FILES_SYMLINK, "out/link", "a/b"));
	assert_false(is_planned("", FILES_SYMLINK, "out/link", "/"));
	assert_false(is_planned("", FILES_SYMLINK, "out/link", "a/../.."));
}

static void allow_on(const struct terms *terms, struct sandbox *s)
{
	cleanup_buf struct buf bytes = BUF_INIT(TERMS_BYTES_MAX);
	uint64_t id = broker_expect(BROKER_ASK_USE)->id;

	assert_int_equal(wire_encode(terms_fields, terms, &bytes), 0);
	broker_send_with_stream(&(struct broker_msg){ BROKER_SANDBOX, id, .sandbox.id = "dev1",
						      .terms = buf_span(&bytes) },
				s);
	assert_int_equal(port_next_frame(s)->type, AGENT_TERMS);
}

static void start_streamed(struct client *c, const struct terms *terms, struct sandbox *s)
{
	client_open(c, NULL);
	client_send(c, STREAMED_EXEC);
	client_send_chunk(c, "{\"argv\":[\"cat\"]}\n");
	allow_on(terms, s);
	assert_int_equal(port_next_frame(s)->type, AGENT_PROCESS);
}

static void expect_input_refused(struct client *c, struct sandbox *s, const char *words)
{
	client_send_chunk(c, "{\"stdin\":\"late\"}\n");

	json_t *refusal = client_expect(c, 403, "{'code':'policy_denied'}");

	assert_contains(json_string_value(json_object_get(refusal, "message")), words);
	assert_true(comes_within(s->agent, POLLIN, RIG_WAIT_MS));
	assert_int_equal(buf_read(&s->in, s->agent, KIB), 0);
}

static void later_input_is_held_to_the_terms(void **state)
{
	cleanup_client struct client plain = { 0 }, approved = { 0 };
	cleanup_sandbox struct sandbox first = { 0 }, second = { 0 };

	(void)state;
	rig_start();
	start_streamed(&plain, &(struct terms){ .pinned = true, .feeds_rule = "the rule" }, &first);
	expect_input_refused(&plain, &first, "the rule");
	start_streamed(&approved, &(struct terms){ true, true, .feeds = FEEDS_PIPE }, &second);
	expect_input_refused(&approved, &second, "approved without any");
}

static void agent_that_knows_no_terms_is_explained(void **state)
{
	const struct agent_msg failed = { AGENT_FAILED,
					  .problem.text = "the agent got a bad frame" };
	cleanup_buf struct buf frames = BUF_INIT(AGENT_FRAME_MAX);
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };

	(void)state;
	rig_start();
	start_streamed(&c, &(struct terms){ .pinned = true }, &s);
	assert_int_equal(agent_put(&frames, &failed), 0);
	sandbox_say(&s, &frames);

	json_t *refusal = client_expect(&c, 501, "{'code':'not_supported'}");

	assert_contains(json_string_value(json_object_get(refusal, "message")), "an older kiln");
}

static struct review_request expect_review(uint64_t *id)
{
	const struct broker_msg *m = broker_expect(BROKER_ASK_REVIEW);
	struct review_request request;

	*id = m->id;
	assert_int_equal(wire_decode(review_request_fields, &request, m->body), 0);
	return request;
}

static void withdraw(uint64_t id)
{
	broker_send(&(struct broker_msg){ BROKER_REFUSAL, id,
					  .refusal = { REFUSED_BY_POLICY, 0, "no longer" } });
}

static void input_stops_when_a_review_says_so(void **state)
{
	cleanup_client struct client c = { 0 }, other = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };
	uint64_t id;

	(void)state;
	rig_start();
	start_streamed(&c, &(struct terms){ .pinned = true, .feeds = FEEDS_PIPE }, &s);
	client_send_chunk(&c, "{\"stdin\":\"early\"}\n");
	port_expect(&s, "early");
	broker_send(&(struct broker_msg){ .type = BROKER_REVIEW });
	assert_int_equal(expect_review(&id).feeds, FEEDS_PIPE);
	withdraw(id);
	client_open(&other, NULL);
	rig_ping(&other);
	expect_input_refused(&c, &s, "no longer");
}

static void open_port_is_reviewed_even_by_the_next_broker(void **state)
{
	cleanup_client struct client c = { 0 }, other = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };
	uint64_t id;

	(void)state;
	rig_start();
	port_forward(&c, NULL, &s);
	broker_send(&(struct broker_msg){ BROKER_REVIEW, .peer.tenant = "another" });
	client_open(&other, NULL);
	rig_ping(&other);
	broker_send(&(struct broker_msg){ BROKER_REVIEW, .peer.tenant = "dev" });
	assert_int_equal(expect_review(&id).port, 80);
	broker_send(&(struct broker_msg){ .type = BROKER_REPLY, .id = id });
	client_send(&c, "still");
	port_expect(&s, "still");
	broker_send(&(struct broker_msg){ .type = BROKER_REVIEW });
	expect_review(&id);
	rig_relink(false);
	expect_review(&id);
	withdraw(id);
	port_expect_closed(&s);
}

static void request_can_be_repeated_only_up_to_the_limit(void **state)
{
	static const uint8_t input[256 * KIB];
	const struct agent_msg exec = { AGENT_EXEC, .exec.argv = span_of("a", 2) };

	(void)state;
	for (int past = 0; past < 2; past++) {
		cleanup_buf struct buf frames = TEST_BUF, first = TEST_BUF, second = TEST_BUF;
		struct problem problem;

		assert_int_equal(agent_put(&frames, &exec), 0);

		size_t exec_len = frames.len;

		/* Once to learn what the frames add to the input. */
		assert_int_equal(agent_put_data(&frames, AGENT_DATA, span_of(input, sizeof(input))),
				 0);

		size_t room = sizeof(input) - (frames.len - sizeof(input));

		frames.len = exec_len;
		assert_int_equal(agent_put_data(&frames, AGENT_DATA, span_of(input, room + past)),
				 0);
		assert_int_equal(frames.len, 256 * KIB + past);
		assert_int_equal(deed_of_start(buf_span(&frames), NULL, &first, &problem), 0);
		assert_int_equal(deed_of_start(buf_span(&frames), NULL, &second, &problem), 0);
		assert_int_equal(span_equal(buf_span(&first), buf_span(&second)), !past);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(deed_has_all_that_a_request_brings),
		cmocka_unit_test(contents_tell_files_and_input_apart),
		rig_test(cell_is_shown_whole_before_any_of_it_is_passed_on),
		cmocka_unit_test(changed_cell_is_shown_as_its_code_or_as_it_is),
		rig_test(home_of_a_named_user_is_not_the_plans),
		cmocka_unit_test(plan_makes_no_link_that_leads_away),
		rig_test(later_input_is_held_to_the_terms),
		rig_test(agent_that_knows_no_terms_is_explained),
		rig_test(input_stops_when_a_review_says_so),
		rig_test(open_port_is_reviewed_even_by_the_next_broker),
		cmocka_unit_test(request_can_be_repeated_only_up_to_the_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
