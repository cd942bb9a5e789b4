/* The steps of a create, lists of several pages, and the routes that kiln lacks. */
#include <poll.h>
#include <stdio.h>

#include "lib/policy/policy.h"
#include "supervisor/gateway/limits.h"
#include "tests/gateway/stored_play.h"

static const struct sandbox_record record = { "n1x", "tiny", .access_token = "a",
					      .traffic_token = "t" };
static struct buf frames = { .max = GIB };

/* Returns the id of its question. */
static uint64_t begin_create(struct client *c, struct sandbox *s)
{
	client_ask(c, "POST /v2/sandboxes", "{'envVars':{'A':'b'}}");

	uint64_t id = broker_expect(BROKER_ASK_CREATE)->id;

	broker_send_with_stream(&(struct broker_msg){ BROKER_SANDBOX, id, .sandbox = record }, s);
	return id;
}

static void sandbox_is_kept_once_its_agent_has_answered(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);

	uint64_t id = begin_create(&c, &s);

	assert_true(comes_within(s.agent, POLLIN, RIG_WAIT_MS));
	assert_false(broker_has_news(0));
	say(&frames, AGENT_DONE, NULL);
	sandbox_say(&s, &frames);

	const struct broker_msg *keep = broker_expect(BROKER_ASK_KEEP);

	assert_int_equal(keep->create_id, id);
	broker_send(&(struct broker_msg){ BROKER_SANDBOX, keep->id, .sandbox = record });
	assert_null(json_object_get(
		client_expect(&c, 201,
			      "{'sandboxID':'n1x','envdAccessToken':'a','trafficAccessToken':'t'}"),
		"domain"));
	/* The broker's next news is not a cancellation. */
	rig_ping(&c);
}

static void assert_asked_with(enum broker_msg_type type, struct span policy)
{
	const struct broker_msg *m = broker_expect(type);

	assert_true(span_equal(m->policy, policy));
	broker_send(&(struct broker_msg){ BROKER_REFUSAL, m->id,
					  .refusal = { REFUSED_BY_POLICY, 0, "no" } });
}

static void own_policy_reaches_the_broker_compiled(void **state)
{
	cleanup_buf struct buf policy = BUF_INIT(POLICY_BYTES_MAX);
	cleanup_client struct client c = { 0 };
	static const struct {
		const char *line, *body;
		enum broker_msg_type type;
	} ways[] = {
		{ "POST /v1/run", "{'argv':['true'],'policy':'cpus: 1'}", BROKER_ASK_RUN },
		{ "POST /v1/sandboxes", "{'policy':'cpus: 1'}", BROKER_ASK_CREATE },
		{ "POST /v2/sandboxes", "{'metadata':{'kiln.policy':'cpus: 1'}}",
		  BROKER_ASK_CREATE },
		{ "PUT /v1/sandboxes/n1x/policy", "cpus: 1", BROKER_ASK_USE },
	};
	struct error err;

	(void)state;
	assert_int_equal(policy_compile(span_text("cpus: 1"), &policy, NULL, &err), 0);
	rig_start();
	client_open(&c, NULL);
	for (size_t i = 0; i < ARRAY_LEN(ways); i++) {
		client_ask(&c, ways[i].line, ways[i].body);
		assert_asked_with(ways[i].type, buf_span(&policy));
		client_expect(&c, 403, "{'message':'no'}");
	}
}

static void expect_invalid(struct client *c, const char *line, const char *body, const char *cause)
{
	client_ask(c, line, body);
	assert_contains(json_string_value(json_object_get(client_expect(c, 400, "{}"), "message")),
			cause);
}

/* A policy of some 24 KiB, and a network of some 26. */
static const char *large_create(size_t metadata_bytes)
{
	static char body[80 * KIB];
	char *at = stpcpy(body, "{'policy':{'secrets':['A'");

	for (int i = 0; i < 400; i++)
		at += sprintf(at, ",'S%054d'", i);
	at = stpcpy(at, "]},'network':{'allow':['a.test'");
	for (int i = 0; i < 400; i++)
		at += sprintf(at, ",'h%058d.test'", i);
	sprintf(at, "]},'metadata':{'k':'%0*d'}}", (int)metadata_bytes, 0);
	return body;
}

static void policy_that_would_not_bind_or_not_fit_is_refused(void **state)
{
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	expect_invalid(&c, "POST /v1/sandboxes", "{'policy':'cpus: 1\\ncpu: 1'}", "line 2");
	expect_invalid(&c, "POST /v1/sandboxes", "{'policy':1}", "an object");
	expect_invalid(&c, "POST /v1/sandboxes", "{'policy':{},'metadata':{'kiln.policy':''}}",
		       "not both");
	expect_invalid(&c, "POST /v2/sandboxes", "{'metadata':{'Kiln.Policy':''}}", "kiln.policy");
	expect_invalid(&c, "PUT /v1/sandboxes/n1x/policy", "{}", "restricts nothing");
	expect_invalid(&c, "POST /v1/sandboxes", large_create(16000), "64 KiB together");
	client_ask(&c, "POST /v1/sandboxes", large_create(1));
	assert_true(broker_expect(BROKER_ASK_CREATE)->policy.len > 20 * KIB);
}

static void create_that_fails_or_loses_its_client_is_retracted(void **state)
{
	(void)state;
	rig_start();
	for (int leaves = 0; leaves < 2; leaves++) {
		cleanup_client struct client c = { 0 };
		cleanup_sandbox struct sandbox s = { 0 };

		client_open(&c, NULL);

		uint64_t id = begin_create(&c, &s);

		assert_true(comes_within(s.agent, POLLIN, RIG_WAIT_MS));
		if (leaves) {
			client_close(&c);
		} else {
			say(&frames, AGENT_STDOUT, "nonsense");
			sandbox_say(&s, &frames);
			client_expect(&c, 502, "{'code':502}");
		}
		assert_int_equal(broker_expect(BROKER_CANCEL)->id, id);
	}
}

/* The broker holds its lease, so the sandbox ends too, and either may be seen first. */
static void create_that_loses_its_broker_may_be_asked_again(void **state)
{
	(void)state;
	limits.fate_ms = 10 * RIG_WAIT_MS;
	rig_start();
	for (int ends_first = 0; ends_first < 2; ends_first++) {
		cleanup_client struct client c = { 0 };
		cleanup_sandbox struct sandbox s = { 0 };

		client_open(&c, NULL);
		begin_create(&c, &s);
		assert_true(comes_within(s.agent, POLLIN, RIG_WAIT_MS));
		if (ends_first)
			close_fd(&s.agent);
		rig_relink(true);
		client_expect(
			&c, 503,
			"{'message':'the node\\u0027s broker restarted; no sandbox was made'}");
		broker_expect(BROKER_CANCEL);
	}
}

static void fields_of_record(struct wire *w, void *message)
{
	sandbox_record_fields(w, message);
}

/* Answers with one sandbox, and says that there are more. */
static void give_page(uint32_t limit, const char *after, const char *id)
{
	cleanup_buf struct buf page = TEST_BUF;
	const struct broker_msg *ask = broker_expect(BROKER_ASK_LIST);
	struct sandbox_record listed = { .started_ms = 7 };

	assert_int_equal(ask->filter.limit, limit);
	assert_string_equal(ask->filter.after.id, after);
	strcpy(listed.id, id);
	assert_int_equal(wire_encode(fields_of_record, &listed, &page), 0);
	broker_send(
		&(struct broker_msg){ BROKER_PAGE, ask->id, .page = { buf_span(&page), true } });
}

static void list_is_filled_from_as_many_pages_as_it_takes(void **state)
{
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	client_ask(&c, "GET /v1/sandboxes?limit=2", "");
	give_page(2, "", "b");
	give_page(1, "b", "a");

	json_t *items = json_object_get(client_expect(&c, 200, "{'next':'7-a'}"), "sandboxes");

	assert_int_equal(json_array_size(items), 2);
	assert_members(json_array_get(items, 1), "{'id':'a'}");
}

static void what_kiln_lacks_is_501_without_asking_the_broker(void **state)
{
	static const char *const lines[] = {
		"GET /sandboxes/metrics",	  "GET /templates/a",
		"PATCH /v2/templates/a",	  "GET /templates/a/tags/count",
		"GET /templates/a/builds/b/logs", "GET /default-templates",
	};
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	for (size_t i = 0; i < ARRAY_LEN(lines); i++) {
		client_ask(&c, lines[i], "");

		json_t *error = client_expect(&c, 501, "{'code':501}");

		assert_contains(json_string_value(json_object_get(error, "message")),
				"not supported");
	}
	assert_false(broker_has_news(0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(sandbox_is_kept_once_its_agent_has_answered),
		rig_test(create_that_fails_or_loses_its_client_is_retracted),
		rig_test(create_that_loses_its_broker_may_be_asked_again),
		rig_test(own_policy_reaches_the_broker_compiled),
		rig_test(policy_that_would_not_bind_or_not_fit_is_refused),
		rig_test(list_is_filled_from_as_many_pages_as_it_takes),
		rig_test(what_kiln_lacks_is_501_without_asking_the_broker),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
