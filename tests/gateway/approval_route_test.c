/* The routes of approvals, and requests that the broker holds for one. */
#include "lib/msg/approval_msg.h"
#include "supervisor/gateway/conn/connect.h"
#include "tests/gateway/stored_play.h"

#define RUN "{'argv':['true']}"

static void hold(uint64_t id)
{
	broker_send(&(struct broker_msg){ BROKER_HELD, id, .held = { "n1a", 5 * RIG_WAIT_MS } });
}

static struct approval_request answer_with(const struct approval *a, bool more)
{
	cleanup_buf struct buf one = TEST_BUF, body = TEST_BUF;
	const struct broker_msg *m = broker_expect(BROKER_ASK_APPROVAL);
	struct approval_request q;

	assert_int_equal(wire_decode(approval_request_fields, &q, m->body), 0);
	assert_int_equal(wire_encode(approval_fields, a, &one), 0);
	assert_int_equal(wire_encode(approval_page_fields,
				     &(struct approval_page){ buf_span(&one), more }, &body),
			 0);
	broker_send(&(struct broker_msg){ BROKER_REPLY, m->id, .body = buf_span(&body) });
	return q;
}

static void approvals_are_listed_and_answered(void **state)
{
	const struct approval a = { "n1a",
				    .tenant = "t",
				    .asked_ms = 7,
				    .timeout_ms = 1000,
				    .deed.words = span_of("a\0\033", 4),
				    .context = span_text("{\"x\":1}") };
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	client_ask(&c, "GET /v1/approvals?all=true&after=6&tenant=t", "");

	struct approval_request q = answer_with(&a, true);

	assert_true(q.action == APPROVAL_LIST && q.all && q.after_ms == 6);
	client_expect(&c, 200, "{'next':'7'}");
	client_ask(&c, "POST /v1/approvals/n1a/deny", "{'comment':'no'}");
	q = answer_with(&a, false);
	assert_int_equal(q.action, APPROVAL_DENY);
	assert_string_equal(q.comment, "no");
	client_expect(&c, 200,
		      "{'id':'n1a','deed':{'kind':'command','argv':['a','\\u001b']},'asker':null,"
		      "'context':{'x':1},'expires_at':'1970-01-01T00:00:01.007Z'}");

	client_ask(&c, "POST /v1/approvals/n1a/approve", "{'coment':'a'}");
	client_expect(&c, 400, "{'code':'unknown_field'}");
	client_ask(&c, "POST /v1/approvals/n1a/approve", "{'comment':1}");
	client_expect(&c, 400, "{'code':'invalid_request'}");
	client_ask(&c, "GET /v1/approvals/..", "");
	client_expect(&c, 404, "{}");
	assert_false(broker_has_news(0));
}

static void held_run_outwaits_the_brokers_limit(void **state)
{
	cleanup_client struct client c = { 0 }, unheld = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };

	(void)state;
	limits.broker_ms = 1000;
	rig_start();
	client_open(&c, NULL);
	client_open(&unheld, NULL);
	client_post(&c, "Prefer: " HELD_PREFERENCE "\r\n", RUN);

	uint64_t id = broker_expect(BROKER_ASK_RUN)->id;

	hold(id);
	client_post(&unheld, "", RUN);
	broker_expect(BROKER_ASK_RUN);
	client_expect(&unheld, 503, "{'code':'not_ready'}");
	assert_int_not_equal(broker_expect(BROKER_CANCEL)->id, id);
	broker_grant(id, &s);
	sandbox_finish(&s, "a");
	client_expect(&c, 200, "{'stdout':'a'}");
	assert_int_equal(c.interim, 1);
}

static void notice_goes_only_to_a_client_that_asks_for_it(void **state)
{
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	client_post(&c, "", RUN);

	uint64_t id = broker_expect(BROKER_ASK_RUN)->id;

	hold(id);
	broker_refuse(id, REFUSED_NOT_APPROVED);
	client_expect(&c, 403, "{'code':'not_approved'}");
	assert_int_equal(c.interim, 0);
}

static void sdk_hears_before_its_timeout_what_it_waits_for(void **state)
{
	static const char body[] = "\0\0\0\0\x1a{\"process\":{\"cmd\":\"true\"}}";
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	client_send(&c, "POST /process.Process/Start HTTP/1.1\r\nE2b-Sandbox-Id: dev1\r\n"
			"Connect-Timeout-Ms: 200\r\nContent-Length: 31\r\n\r\n");
	client_send_bytes(&c, span_of(body, sizeof(body) - 1));
	hold(broker_expect(BROKER_ASK_USE)->id);
	do
		client_receive(&c);
	while (!c.complete);
	assert_int_equal(buf_put(&c.body, "", 1), 0);
	assert_contains((char *)c.body.data + CONNECT_HEAD_BYTES, "approval n1a is still pending");
	broker_expect(BROKER_CANCEL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(approvals_are_listed_and_answered),
		rig_test(held_run_outwaits_the_brokers_limit),
		rig_test(notice_goes_only_to_a_client_that_asks_for_it),
		rig_test(sdk_hears_before_its_timeout_what_it_waits_for),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
