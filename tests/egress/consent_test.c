/* Policies and labels in egress: what waits for the broker, and what leaves meanwhile, which is nothing. */
#include "supervisor/egress/consent.h"

#include "lib/msg/channel.h"
#include "tests/egress/rig.h"

#define HERE "127.0.0.1"
#define HOSTS "*.test 127.0.0.0/30"
#define OK "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
#define REQUEST(line) line " HTTP/1.1\r\nHost: a.test\r\n\r\n"
#define consent_test(name) cmocka_unit_test_setup_teardown(name, start, rig_teardown)

static uint16_t port;
static int listener, server;
static struct link_msg heard;

static int start(void **state)
{
	rig_setup(state);
	port = 0;
	listener = rig_listen(HERE, &port);
	rig_address("a.test", HERE);
	rig_address("b.test", HERE);
	return 0;
}

/* Sends an order with the tenant's policy, and the sandbox's unless that is NULL. */
static void order(const char *tenants, const char *own)
{
	cleanup_buf struct buf first = BUF_INIT(POLICY_BYTES_MAX);
	cleanup_buf struct buf second = BUF_INIT(POLICY_BYTES_MAX);
	struct error err;

	if (policy_compile(span_text(tenants), &first, NULL, &err) < 0 ||
	    policy_compile(span_text(own ?: "{}"), &second, NULL, &err) < 0)
		fail_msg("%s", err.text);
	rig.order.authority = (struct authority){ own ? 2 : 1,
						  { { LEVEL_TENANT, "acme", buf_span(&first) },
						    { LEVEL_SANDBOX, "box", buf_span(&second) } } };
	rig_order(HOSTS, HOSTS);
}

static void hear(enum link_msg_type type)
{
	rig_until(channel_receive(rig.link, link_msg_fields, &heard, NULL) == 0);
	assert_int_equal(heard.type, type);
}

static uint64_t asked(enum question_kind kind, enum verdict verdict)
{
	hear(LINK_QUESTION);
	assert_int_equal(heard.question.kind, kind);
	assert_int_equal(heard.question.ruling.verdict, verdict);
	return heard.id;
}

static void answer(uint64_t id, struct link_answer answer)
{
	const struct link_msg m = { LINK_ANSWER, id, .answer = answer };

	assert_int_equal(channel_send(rig.link, link_msg_fields, &m, NULL), 0);
}

static const struct link_answer recorded = { .verdict = VERDICT_ALLOW },
				held = { .verdict = VERDICT_ASK },
				approved = { VERDICT_ALLOW, .approved = true },
				approved_with_both = { VERDICT_ALLOW, true, .with_both = true },
				denied = { VERDICT_DENY, .why = "an approver said no" };

static void expect_quiet(int fd)
{
	rig_settle();
	assert_false(rig_is_readable(fd));
}

static void expect_connected(int guest)
{
	rig_expect(guest, RELAY_CONNECTED);
	server = rig_accept(listener);
}

static void expect_reset(int fd)
{
	assert_int_equal(rig_read(fd, rig.frame, 1), -ECONNRESET);
}

static void policy_narrows_the_grant_and_names_its_rule(void **state)
{
	(void)state;
	order("network: {allow: ['*.test']}", "network:\n  otherwise: allow\n  deny: [b.test]");
	rig_connect("a.test", port, listener, &server);
	rig.queries = 0;
	rig_expect_why(rig_look_up("b.test", ns_t_a), RELAY_DENIED, "line 3: network.deny");
	hear(LINK_REFUSED);
	assert_contains(heard.refused.why, BY_POLICY "sandbox box");
	rig_expect_why(rig_open("b.test", port), RELAY_DENIED, "line 3: network.deny");
	rig_expect_why(rig_open(HERE, port), RELAY_DENIED, "tenant acme");
	assert_int_equal(rig.queries, 0);
	order("network: {otherwise: allow, deny: [127.0.0.0/8]}", NULL);
	rig_expect_why(rig_open("a.test", port), RELAY_DENIED, "127.0.0.0/8");
	assert_false(rig_is_readable(listener));
}

static void narrowing_closes_only_what_is_no_longer_allowed(void **state)
{
	int other_server;

	(void)state;
	order("{}", NULL);

	int guest = rig_connect("a.test", port, listener, &server);
	int other = rig_connect("b.test", port, listener, &other_server);

	order("network: {allow: [b.test]}", NULL);
	rig_expect_why(guest, RELAY_DENIED, BY_POLICY "tenant acme");
	expect_reset(server);
	rig_expect_open(other, other_server);
}

static void connection_is_on_record_before_it_is_made(void **state)
{
	(void)state;
	rig.order.records = true;
	order("{}", NULL);
	rig_expect(rig_look_up("a.test", ns_t_a), RELAY_FOUND);

	int guest = rig_open("a.test", port);
	uint64_t id = asked(QUESTION_CONNECT, VERDICT_ALLOW);

	assert_string_equal(heard.question.name, "a.test");
	assert_string_equal(ip_text(&heard.question.address).text, HERE);
	expect_quiet(listener);
	answer(id, recorded);
	expect_connected(guest);
	order("{}", NULL);
	rig_expect_open(guest, server);
	expect_quiet(rig.link);

	rig_stop_clock();
	guest = rig_open(HERE, port);
	asked(QUESTION_CONNECT, VERDICT_ALLOW);
	rig_expect_wait(guest, CONSENT_WAIT_MS);
	rig_expect_why(guest, RELAY_FAILED, "did not say");
	assert_false(rig_is_readable(listener));
}

static void asked_host_is_not_even_looked_up_before_approval(void **state)
{
	(void)state;
	order("network: {ask: ['*.test']}", NULL);
	rig_expect(rig_look_up("a.test", ns_t_a), RELAY_FOUND);

	int guest = rig_open("a.test", port);
	uint64_t id = asked(QUESTION_CONNECT, VERDICT_ASK);

	answer(id, held);
	rig_skip(10ULL * CONSENT_WAIT_MS);
	assert_int_equal(rig.queries, 0);
	assert_false(rig_is_readable(guest) || rig_is_readable(listener));
	answer(id, approved);
	expect_connected(guest);
	order("network: {ask: ['*.test']}", NULL);
	rig_expect_open(guest, server);

	/* The approval was for that one, and its answer counts for no other. */
	guest = rig_open("a.test", port);

	uint64_t next = asked(QUESTION_CONNECT, VERDICT_ASK);

	answer(id, approved);
	expect_quiet(guest);
	answer(next, denied);
	rig_expect_why(guest, RELAY_DENIED, "an approver said no");
	expect_quiet(rig.link);

	rig.queries = 0;
	guest = rig_look_up("b.test", ns_t_txt);
	answer(asked(QUESTION_LOOK_UP, VERDICT_ASK), denied);
	rig_expect(guest, RELAY_DENIED);
	/* Nothing would leave for this type, so nobody is asked. */
	rig_expect(rig_look_up("b.test", ns_t_hinfo), RELAY_FOUND);
	expect_quiet(rig.link);
	assert_int_equal(rig.queries, 0);
}

static void question_follows_the_broker_the_order_and_the_guest(void **state)
{
	(void)state;
	order("network: {ask: [a.test]}", NULL);

	int guest = rig_open("a.test", port);
	uint64_t id = asked(QUESTION_CONNECT, VERDICT_ASK);

	answer(id, held);
	rig_close(rig.link);
	rig_relink();
	assert_int_equal(asked(QUESTION_CONNECT, VERDICT_ASK), id);
	order("network: {allow: [a.test], ask: [b.test]}", NULL);
	hear(LINK_WITHDRAW);
	expect_connected(guest);

	guest = rig_open("b.test", port);
	id = asked(QUESTION_CONNECT, VERDICT_ASK);
	rig_close(guest);
	hear(LINK_WITHDRAW);
	assert_int_equal(heard.id, id);

	guest = rig_open("b.test", port);
	id = asked(QUESTION_CONNECT, VERDICT_ASK);
	order("network: {allow: [a.test]}", NULL);
	answer(id, approved);
	rig_expect_why(guest, RELAY_DENIED, BY_POLICY);
	assert_false(rig_is_readable(listener));
}

static void address_that_a_name_leads_to_can_ask_and_label(void **state)
{
	(void)state;
	rig_address("a.test", "127.0.0.2");
	order("network: {otherwise: allow, ask: [127.0.0.2]}\n"
	      "labels: {private: {hosts: [127.0.0.1]}}",
	      NULL);

	int guest = rig_open("a.test", port);
	uint64_t id = asked(QUESTION_CONNECT, VERDICT_ASK);

	assert_int_equal(heard.question.labels, LABEL_PRIVATE);
	expect_quiet(listener);
	answer(id, approved);
	expect_connected(guest);
}

static void labelled_host_waits_for_the_broker_whatever_the_order_has(void **state)
{
	(void)state;
	rig.order.labels = LABEL_UNTRUSTED;
	order("labels: {untrusted: {hosts: [a.test]}}", NULL);
	rig_connect("b.test", port, listener, &server);

	int guest = rig_open("a.test", port);
	uint64_t id = asked(QUESTION_CONNECT, VERDICT_ALLOW);

	assert_int_equal(heard.question.labels, LABEL_UNTRUSTED);
	expect_quiet(listener);
	answer(id, recorded);
	expect_connected(guest);
	rig_expect_open(guest, server);
	rig_look_up("a.test", ns_t_txt);
	asked(QUESTION_LOOK_UP, VERDICT_ALLOW);
}

static void both_labels_freeze_what_is_open_until_it_is_approved(void **state)
{
	char got[6];

	(void)state;
	rig.order.labels = LABEL_PRIVATE;
	order("{}", NULL);

	int guest = rig_connect(HERE, port, listener, &server);

	rig_expect_open(guest, server);
	rig.order.labels = LABELS_ALL;
	order("{}", NULL);
	rig_say(guest, RELAY_DATA, span_text("secret"));

	uint64_t id = asked(QUESTION_GO_ON, VERDICT_ALLOW);

	assert_true(heard.question.heeds_labels);
	answer(id, held);
	rig_skip(10ULL * CONSENT_WAIT_MS);
	assert_false(rig_is_readable(server));
	answer(id, approved_with_both);
	assert_int_equal(rig_read(server, got, sizeof(got)), sizeof(got));
	assert_memory_equal(got, "secret", sizeof(got));
	order("{}", NULL);
	rig_expect_open(guest, server);

	rig_expect(rig_look_up("b.test", ns_t_a), RELAY_FOUND);
	guest = rig_open("b.test", port);
	id = asked(QUESTION_CONNECT, VERDICT_ALLOW);
	expect_quiet(listener);
	assert_int_equal(rig.queries, 0);
	answer(id, approved_with_both);
	expect_connected(guest);
}

static void frozen_bytes_are_dropped_on_a_denial_or_when_the_guest_goes(void **state)
{
	(void)state;
	for (int leaves = 0; leaves < 2; leaves++) {
		rig.order.labels = 0;
		order("network: {ask: [" HERE "]}", NULL);

		int guest = rig_open(HERE, port);

		/* An approval from before the labels does not cover them. */
		answer(asked(QUESTION_CONNECT, VERDICT_ASK), approved);
		expect_connected(guest);
		rig.order.labels = LABELS_ALL;
		order("network: {ask: [" HERE "]}", NULL);
		rig_say(guest, RELAY_DATA, span_text("secret"));

		uint64_t id = asked(QUESTION_GO_ON, VERDICT_ALLOW);

		if (leaves) {
			rig_say(guest, RELAY_END, span_of(NULL, 0));
			rig_close(guest);
			hear(LINK_WITHDRAW);
		} else {
			answer(id, denied);
			rig_expect_why(guest, RELAY_DENIED, "an approver said no");
		}
		expect_reset(server);
	}
}

static void expect_request(const char *text)
{
	assert_int_equal(rig_read(server, rig.frame, strlen(text)), strlen(text));
	assert_memory_equal(rig.frame, text, strlen(text));
}

static void expect_forbidden(int guest, const char *why)
{
	rig_expect_why(guest, RELAY_DENIED, why);
	rig_expect(guest, RELAY_DATA);
	assert_memory_equal(rig.heard.data.data, "HTTP/1.1 403", strlen("HTTP/1.1 403"));
	assert_false(rig_is_readable(server));
}

static void reply(int guest)
{
	rig_write(server, OK, strlen(OK));
	rig_expect(guest, RELAY_DATA);
}

static void each_request_that_a_rule_asks_about_waits_on_its_own(void **state)
{
	(void)state;
	order("network: {allow: [GET a.test], ask: [POST a.test/mail]}", NULL);

	int guest = rig_connect("a.test", port, listener, &server);

	rig_say(guest, RELAY_DATA, span_text(REQUEST("GET /")));
	expect_request(REQUEST("GET /"));
	reply(guest);
	rig_say(guest, RELAY_DATA, span_text(REQUEST("POST /mail?to=me")));

	uint64_t id = asked(QUESTION_REQUEST, VERDICT_ASK);

	assert_string_equal(heard.question.method, "POST");
	assert_true(span_equal(heard.question.path, span_text("/mail?to=me")));
	expect_quiet(server);
	answer(id, approved);
	expect_request(REQUEST("POST /mail?to=me"));
	order("network: {allow: [GET a.test], ask: [POST a.test/mail]}", NULL);
	reply(guest);
	rig_say(guest, RELAY_DATA, span_text(REQUEST("POST /mail?to=me")));
	answer(asked(QUESTION_REQUEST, VERDICT_ASK), denied);
	expect_forbidden(guest, "an approver said no");
	rig_say(guest, RELAY_DATA, span_text(REQUEST("PUT /")));
	expect_forbidden(guest, BY_POLICY);
	hear(LINK_REFUSED);
	rig_say(guest, RELAY_DATA,
		span_text("GET /mail HTTP/1.1\r\nHost: a.test\r\nX-HTTP-Method: POST\r\n\r\n"));
	expect_forbidden(guest, "X-HTTP-Method is refused");

	/* One that has gone cannot wait any more. */
	rig_say(guest, RELAY_DATA, span_text(REQUEST("GET /")));
	expect_request(REQUEST("GET /"));
	order("network: {ask: [GET a.test]}", NULL);
	rig_expect_why(guest, RELAY_DENIED, "now needs approval");
}

static void lower_rule_for_requests_does_not_spare_a_connection_its_approval(void **state)
{
	(void)state;
	order("network: {ask: [a.test]}", "network: {allow: [GET a.test]}");

	int guest = rig_open("a.test", port);
	uint64_t id = asked(QUESTION_CONNECT, VERDICT_ASK);

	expect_quiet(listener);
	answer(id, approved);
	expect_connected(guest);
	rig_say(guest, RELAY_DATA, span_text(REQUEST("GET /")));
	expect_request(REQUEST("GET /"));
}

static void proxy_needs_a_policy_to_allow_it_outright(void **state)
{
	(void)state;
	rig.order.proxy = (struct egress_proxy){ .host = "127.0.0.3" };

	int proxy = rig_listen("127.0.0.3", &rig.order.proxy.port);

	order("network: {allow: [a.test], ask: [127.0.0.3]}", NULL);
	rig_expect_why(rig_open("a.test", port), RELAY_DENIED, "proxy is " BY_POLICY);
	assert_false(rig_is_readable(proxy));
	order("network: {allow: [a.test, 127.0.0.3]}", NULL);
	rig_open("a.test", port);
	rig_accept(proxy);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		consent_test(policy_narrows_the_grant_and_names_its_rule),
		consent_test(narrowing_closes_only_what_is_no_longer_allowed),
		consent_test(connection_is_on_record_before_it_is_made),
		consent_test(asked_host_is_not_even_looked_up_before_approval),
		consent_test(question_follows_the_broker_the_order_and_the_guest),
		consent_test(address_that_a_name_leads_to_can_ask_and_label),
		consent_test(labelled_host_waits_for_the_broker_whatever_the_order_has),
		consent_test(both_labels_freeze_what_is_open_until_it_is_approved),
		consent_test(frozen_bytes_are_dropped_on_a_denial_or_when_the_guest_goes),
		consent_test(each_request_that_a_rule_asks_about_waits_on_its_own),
		consent_test(lower_rule_for_requests_does_not_spare_a_connection_its_approval),
		consent_test(proxy_needs_a_policy_to_allow_it_outright),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
