/* HTTP to a server in a sandbox, through the real gateway. */
#include <poll.h>

#include "supervisor/gateway/sandbox/proxy_head.h"
#include "tests/gateway/port_play.h"

#define GET "GET " PORT_PATH " HTTP/1.1\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n"
#define CLOSE "Connection: close\r\n\r\n"
#define LOCALHOST "Host: localhost:80\r\n"
#define E2B "E2b-Sandbox-Id: dev1\r\nE2b-Sandbox-Port: 80\r\n"

static void requests_reach_the_server_as_they_were_meant(void **state)
{
	static const struct {
		const char *sent, *got;
	} cases[] = {
		{ GET, "GET / HTTP/1.1\r\n" LOCALHOST CLOSE },
		{ "PROPFIND " PORT_PATH
		  "/a%20b//../c?x=%2F&y HTTP/1.1\r\nhost: h\r\nA: 1\r\na:\r\n\r\n",
		  "PROPFIND /a%20b//../c?x=%2F&y HTTP/1.1\r\nHost: h\r\nA: 1\r\na: \r\n" CLOSE },
		{ "GET " PORT_PATH "? HTTP/1.1\r\n\r\n", "GET /? HTTP/1.1\r\n" LOCALHOST CLOSE },
		{ "GET /health HTTP/1.1\r\n" E2B "\r\n",
		  "GET /health HTTP/1.1\r\n" LOCALHOST CLOSE },
		{ "GET /v1/node HTTP/1.1\r\n" E2B "\r\n",
		  "GET /v1/node HTTP/1.1\r\n" LOCALHOST CLOSE },
		{ "OPTIONS * HTTP/1.1\r\n" E2B "\r\n", "OPTIONS * HTTP/1.1\r\n" LOCALHOST CLOSE },
		{ "POST /files HTTP/1.1\r\n" E2B "Content-Length: 0\r\n\r\n",
		  "POST /files HTTP/1.1\r\n" LOCALHOST "Content-Length: 0\r\n" CLOSE },
		{ "PUT / HTTP/1.1\r\n" E2B
		  "Connection: Content-Length\r\nContent-Length: 2\r\n\r\nhi",
		  "PUT / HTTP/1.1\r\n" LOCALHOST "Content-Length: 2\r\n" CLOSE "hi" },
		{ "PUT / HTTP/1.1\r\n" E2B CHUNKED "\r\n2;a=b\r\nhi\r\n0\r\nX-API-Key: k\r\n\r\n",
		  "PUT / HTTP/1.1\r\n" LOCALHOST CHUNKED CLOSE "2\r\nhi\r\n0\r\n\r\n" },
		{ "GET / HTTP/1.1\r\n" E2B "X-Access-Token: a.jwt\r\n\r\n",
		  "GET / HTTP/1.1\r\n" LOCALHOST "X-Access-Token: a.jwt\r\n" CLOSE },
		{ "GET / HTTP/1.1\r\n" E2B
		  "x-access-token: 0123456789abcdef0123456789abcdef0123456789abcdef\r\n"
		  "e2b-traffic-access-token: t\r\n"
		  "X-API-KEY: k\r\nKiln-Caller: preview\r\nkiln-other: 1\r\nConnection: keep-alive, Hop\r\n"
		  "hop: 1\r\nKeep-Alive: 5\r\nTE: trailers\r\nUpgrade: h2c\r\nProxy-Authorization: p\r\n"
		  "Authorization: its own\r\nTEA: 1\r\nCookie: c\r\n\r\n",
		  "GET / HTTP/1.1\r\n" LOCALHOST
		  "X-API-KEY: k\r\nAuthorization: its own\r\nTEA: 1\r\nCookie: c\r\n" CLOSE },
	};
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		cleanup_sandbox struct sandbox s = { 0 };

		client_send(&c, cases[i].sent);
		assert_false(port_accept(&s).reset_if_cut);
		port_expect(&s, cases[i].got);
		port_say(&s, "HTTP/1.1 204 OK\r\n\r\n");
		client_expect_text(&c, "HTTP/1.1 204 OK\r\n\r\n");
	}
}

static void the_broker_sees_the_pass_and_names_the_host(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	client_send(&c, "GET /a?secret HTTP/1.1\r\n" E2B "Host: h\r\nKiln-Caller: preview\r\n"
			"E2B-Traffic-Access-Token: t\r\n\r\n");

	const struct sandbox_use *use =
		&broker_allow_as(&s, &(struct sandbox_record){ .host_mask = "${PORT}.m$:${PORT}" })
			 ->use;

	assert_int_equal(use->action, USE_PORT);
	assert_int_equal(use->port, 80);
	assert_int_equal(use->pass.caller, CALLER_PREVIEW);
	assert_string_equal(use->pass.traffic_token, "t");
	assert_string_equal(use->detail, "GET /a");
	assert_int_equal(port_expect_open(&s).port, 80);
	port_expect(&s,
		    "GET /a?secret HTTP/1.1\r\nHost: 80.m$:80\r\nX-Forwarded-Host: h\r\n" CLOSE);
}

/* All on one connection, which would show any byte too many or too few. */
static void replies_are_framed_anew(void **state)
{
	static const struct {
		const char *method, *said, *got;
		bool closes;
	} cases[] = {
		{ "GET", OK "Content-Length: 2\r\n\r\nhi" OK "Content-Length: 4\r\n\r\nevil",
		  OK "Content-Length: 2\r\n\r\nhi", false },
		{ "GET", "HTTP/1.0 302 Found\nLocation: /a\n\nhi",
		  "HTTP/1.1 302 Found\r\n" CHUNKED "Location: /a\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
		  true },
		{ "GET", OK CHUNKED "\r\n1\r\nh\r\n1\r\ni\r\n0\r\nA: b\r\n\r\n" OK "\r\n",
		  OK "Content-Length: 2\r\n\r\nhi", false },
		{ "HEAD", OK "Content-Length: 4\r\n\r\nevil", OK "Content-Length: 4\r\n\r\n",
		  false },
		{ "HEAD", OK "\r\nevil", OK CHUNKED "\r\n", false },
		{ "GET", "HTTP/1.1 304 Same\r\nContent-Length: 4\r\nETag: e\r\n\r\nevil",
		  "HTTP/1.1 304 Same\r\nETag: e\r\n\r\n", false },
		{ "GET", "HTTP/1.1 204 None\r\n" CHUNKED "\r\n1\r\nx\r\n",
		  "HTTP/1.1 204 None\r\n\r\n", false },
		{ "GET",
		  "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 103 Hints\r\nLink: l\r\n\r\n" OK
		  "Connection: close, hop\r\nHop: 1\r\nKiln-Caller: x\r\nSet-Cookie: a\r\nSet-Cookie: b\r\n"
		  "Content-Length: 0\r\n\r\n",
		  OK "Content-Length: 0\r\nSet-Cookie: a\r\nSet-Cookie: b\r\n\r\n", false },
	};
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		cleanup_sandbox struct sandbox s = { 0 };

		client_send(&c, cases[i].method);
		client_send(&c, " " PORT_PATH " HTTP/1.1\r\n\r\n");
		port_accept(&s);
		port_say(&s, cases[i].said);
		if (cases[i].closes)
			port_say_mark(&s, AGENT_END);
		client_expect_text(&c, cases[i].got);
		port_expect_closed(&s);
	}
	rig_ping(&c);
}

static void an_old_client_gets_no_chunks(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	client_send(&c, "GET " PORT_PATH " HTTP/1.0\r\n\r\n");
	port_accept(&s);
	port_say(&s, OK CHUNKED "\r\n2\r\nhi\r\n");
	client_expect_text(&c, OK CLOSE "hi");
	port_say(&s, "0\r\n\r\n");
	client_expect_last(&c, true);
}

static void both_bodies_stream_at_once_and_may_pause_for_long(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };

	(void)state;
	limits.agent_ms = limits.body_gap_ms = limits.body_ms = limits.probe_ms = 20;
	rig_start();
	client_open(&c, NULL);
	client_send(&c, "POST " PORT_PATH " HTTP/1.1\r\nExpect: 100-continue\r\n" CHUNKED "\r\n");
	client_expect_text(&c, HTTP_CONTINUE);
	port_accept(&s);
	port_expect(&s, "POST / HTTP/1.1\r\n" LOCALHOST CHUNKED CLOSE);
	port_say(&s, OK "Content-Type: " HTTP_NDJSON "\r\n\r\n");
	client_expect_text(&c, OK CHUNKED "Content-Type: " HTTP_NDJSON "\r\n" CLOSE);
	for (int i = 0; i < 2; i++) {
		assert_false(comes_within(c.fd, POLLIN, 100));
		client_send(&c, "1\r\na\r\n");
		port_expect(&s, "1\r\na\r\n");
		port_say(&s, "b\n");
		client_expect_text(&c, "2\r\nb\n\r\n");
	}
}

static void an_early_reply_ends_the_connection_and_says_so(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };
	cleanup_buf struct buf piece = TEST_BUF;

	(void)state;
	limits.probe_ms = 10 * RIG_WAIT_MS;
	rig_start();
	client_open(&c, NULL);
	client_send(&c, "PUT " PORT_PATH " HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n");
	port_accept(&s);
	put_repeated(&piece, GET, 1000);
	client_flood(&c, buf_span(&piece));
	port_say(&s, "HTTP/1.1 413 No\r\nContent-Length: 2\r\n\r\nn");
	client_expect_text(&c, "HTTP/1.1 413 No\r\nContent-Length: 2\r\n" CLOSE "n");
	port_say(&s, "o");
	client_expect_text(&c, "o");
	client_expect_last(&c, true);
	assert_false(broker_has_news(0));
}

enum ending {
	BY_END,
	BY_RESET,
	BY_DEATH,
	ENDINGS
};

static void end_by(struct sandbox *s, enum ending ending)
{
	if (ending == BY_END)
		port_say_mark(s, AGENT_END);
	else if (ending == BY_RESET)
		port_say_news(s, PORT_RESET);
	else
		close_fd(&s->agent);
}

static void a_reply_that_breaks_off_never_looks_whole(void **state)
{
	(void)state;
	rig_start();
	for (int way = 0; way < 2 * ENDINGS; way++) {
		cleanup_client struct client c = { 0 };
		cleanup_sandbox struct sandbox s = { 0 };
		bool by_length = way >= ENDINGS;

		client_open(&c, NULL);
		client_send(&c, GET);
		port_accept(&s);
		port_say(&s, by_length ? OK "Content-Length: 2\r\n\r\na" : OK "\r\na");
		end_by(&s, way % ENDINGS);
		client_expect_text(&c, by_length ? OK "Content-Length: 2\r\n\r\na" :
						   OK CHUNKED "\r\n1\r\na\r\n");
		if (way == BY_END)
			client_expect_text(&c, "0\r\n\r\n");
		else
			client_expect_last(&c, false);
	}
}

static void a_server_that_gives_no_reply_costs_only_the_request(void **state)
{
	static const struct {
		const char *said;
		enum ending ending;
		const char *members;
	} cases[] = {
		{ OK, BY_END, "{'code':'port_failed'}" },
		{ OK, BY_RESET, "{'code':'port_failed'}" },
		{ OK, BY_DEATH, "{'code':'sandbox_failed'}" },
		{ "SSH-2.0\r\n", ENDINGS, "{'code':'port_failed'}" },
		{ "HTTP/1.1 101 Unasked\r\n" TCP_UPGRADE, ENDINGS, "{'code':'port_failed'}" },
	};
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		cleanup_sandbox struct sandbox s = { 0 };

		client_send(&c, GET);
		port_accept(&s);
		port_say(&s, cases[i].said);
		if (cases[i].ending != ENDINGS)
			end_by(&s, cases[i].ending);
		client_expect(&c, 502, cases[i].members);
	}
}

static void a_closed_port_and_a_gone_sandbox_are_told_apart(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };
	cleanup_buf struct buf frames = TEST_BUF;

	(void)state;
	rig_start();
	client_open(&c, NULL);
	client_send(&c, "GET / HTTP/1.1\r\n" E2B "\r\n");
	broker_allow(&s);
	agent_put_failure(&frames, -ECONNREFUSED, &(struct error){ "why" });
	sandbox_say(&s, &frames);
	client_expect(&c, 502, "{'code':502,'error_code':'port_closed','message':'why'}");
	for (int v1 = 0; v1 < 2; v1++) {
		client_send(&c, v1 ? GET : "GET / HTTP/1.1\r\n" E2B "\r\n");
		broker_send(&(struct broker_msg){ BROKER_REFUSAL, broker_expect(BROKER_ASK_USE)->id,
						  .refusal = { REFUSED_NO_SANDBOX, 0, "why" } });
		client_expect(&c, v1 ? 404 : 502,
			      v1 ? "{'code':'sandbox_not_found'}" :
				   "{'message':'The sandbox was not found','sandboxId':'dev1'}");
	}
}

static void what_cannot_be_passed_on_is_refused(void **state)
{
	static const struct {
		const char *request;
		int status;
	} cases[] = {
		{ "GET /v1/sandboxes/dev1/ports/0/ HTTP/1.1\r\n\r\n", 400 },
		{ "GET /v1/sandboxes/dev1/ports/65616/ HTTP/1.1\r\n\r\n", 400 },
		{ "GET " PORT_PATH "x HTTP/1.1\r\n\r\n", 404 },
		{ "GET " PORT_PATH " HTTP/1.1\r\nKiln-Caller: preview\r\n\r\n", 401 },
		{ "CONNECT a:1 HTTP/1.1\r\n" E2B "\r\n", 501 },
		{ "GET " FORWARD_PATH " HTTP/1.1\r\n\r\n", 400 },
		{ "GET " FORWARD_PATH " HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: udp\r\n\r\n",
		  400 },
		{ "GET " FORWARD_PATH "?host=a HTTP/1.1\r\n" TCP_UPGRADE, 400 },
	};
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		client_send(&c, cases[i].request);
		client_expect(&c, cases[i].status, "{}");
	}
	for (int extra = 0; extra < 2; extra++) {
		cleanup_sandbox struct sandbox s = { 0 };
		cleanup_buf struct buf request = TEST_BUF;

		put_text(&request, "GET " PORT_PATH " HTTP/1.1\r\n");
		put_repeated(&request, "A: b\r\n", PROXY_HEADERS_MAX + extra);
		put_text(&request, "\r\n");
		client_send_bytes(&c, buf_span(&request));
		if (extra) {
			broker_allow(&s);
		} else {
			port_accept(&s);
			port_say(&s, OK "Content-Length: 2\r\n\r\n{}");
		}
		client_expect(&c, extra ? 431 : 200, "{}");
	}
}

static void connection_lists_only_so_much(void **state)
{
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	for (int way = 0; way < 3; way++) {
		cleanup_sandbox struct sandbox s = { 0 };
		cleanup_buf struct buf request = TEST_BUF, reply = TEST_BUF;

		put_text(&request, "GET " PORT_PATH " HTTP/1.1\r\nConnection: a\r\nconnection: ");
		put_repeated(&request, "b", PROXY_CONNECTION_MAX - 1 + (way == 1));
		put_text(&request, "\r\n\r\n");
		put_text(&reply, OK "Content-Length: 2\r\nConnection: ");
		put_repeated(&reply, "b", PROXY_CONNECTION_MAX + (way == 2));
		buf_put_string(&reply, "\r\n\r\n{}");
		client_send_bytes(&c, buf_span(&request));
		if (way == 1) {
			broker_allow(&s);
		} else {
			port_accept(&s);
			port_say(&s, (const char *)reply.data);
		}
		client_expect(&c, (int[]){ 200, 431, 502 }[way], "{}");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(requests_reach_the_server_as_they_were_meant),
		rig_test(the_broker_sees_the_pass_and_names_the_host),
		rig_test(replies_are_framed_anew),
		rig_test(an_old_client_gets_no_chunks),
		rig_test(both_bodies_stream_at_once_and_may_pause_for_long),
		rig_test(an_early_reply_ends_the_connection_and_says_so),
		rig_test(a_reply_that_breaks_off_never_looks_whole),
		rig_test(a_server_that_gives_no_reply_costs_only_the_request),
		rig_test(a_closed_port_and_a_gone_sandbox_are_told_apart),
		rig_test(what_cannot_be_passed_on_is_refused),
		rig_test(connection_lists_only_so_much),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
