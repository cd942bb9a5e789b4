/* The tunnel as a proxy: framing, streams, its connections to the node, and their failures. */
#include "lib/util.h"
#include "tests/cli/tunnel_rig.h"

#define CREATE "POST /sandboxes HTTP/1.1\r\n" WITH_KEY "Content-Length: 2\r\n\r\n{}"
#define UPLOAD "POST /files HTTP/1.1\r\n" FOR_ENVD "Content-Length: 1000000000\r\n\r\n"
#define STREAM_HEAD "HTTP/1.1 200 OK\r\n" CHUNKED "\r\n"
#define SOCKET_REQUEST                  \
	"GET /ws HTTP/1.1\r\n" FOR_ENVD \
	"Connection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n\r\n"
#define SWITCHED "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
#define STREAMS 200

static struct end *client, *node;

/* Leaves the tunnel with one connection to the node, which has been used. */
static void start(void)
{
	rig_tunnel(WORDS(NULL));
	client = rig_client();
	end_send(client, LIST);
	node = rig_node();
	end_head(node);
	end_send(node, NO_CONTENT);
	end_expect(client, NO_CONTENT);
}

static const char *pass(const char *request)
{
	end_send(client, request);
	return end_head(node);
}

static void one_connection_carries_each_callers_own_authority(void **state)
{
	(void)state;
	start();
	client = rig_client();
	assert_contains(pass("GET /health HTTP/1.1\r\n" FOR_ENVD "\r\n"), "Kiln-Caller: anonymous");
	end_send(node, NO_CONTENT);
	end_expect(client, NO_CONTENT);

	end_send(client, "GET /v2/sandboxes HTTP/1.1\r\n" HOST "\r\n");
	assert_contains(end_message(client), "{\"code\":401,");
	end_send(client, "GET /v1/node HTTP/1.1\r\n" WITH_KEY "\r\n");
	assert_contains(end_message(client), "{\"code\":\"forbidden\",");

	const char *head = pass(CREATE);

	assert_contains(head, "POST /sandboxes HTTP/1.1\r\n");
	assert_null(strstr(head, "Kiln-"));
	assert_null(strstr(head, KEY));
	end_expect(node, "{}");
	assert_false(rig_node_is_called());
}

static void bodies_are_framed_anew_and_pipelined_requests_are_judged(void **state)
{
	(void)state;
	start();
	pass("POST /files HTTP/1.1\r\n" FOR_ENVD CHUNKED "\r\n"
	     "2;x=y\r\nab\r\n0001\r\nc\r\n0\r\nKiln-Caller: x\r\n\r\n"
	     "POST /v1/run HTTP/1.1\r\n" HOST "\r\n" LIST);
	end_expect(node, "3\r\nabc\r\n0\r\n\r\n");
	end_send(node, STREAM_HEAD "2;z\r\nhi\r\n0\r\nLate: 1\r\n\r\n");
	end_expect(client, STREAM_HEAD "2\r\nhi\r\n0\r\n\r\n");
	assert_contains(end_message(client), "HTTP/1.1 401 ");
	assert_contains(end_head(node), "GET /v2/sandboxes ");
}

static void a_request_with_two_framings_goes_nowhere(void **state)
{
	(void)state;
	start();
	end_send(client, "POST /files HTTP/1.1\r\n" FOR_ENVD CHUNKED
			 "Content-Length: 50\r\n\r\n0\r\n\r\nPOST /v1/run HTTP/1.1\r\n\r\n");
	assert_contains(end_message(client), "HTTP/1.1 400 ");
	assert_int_equal(end_ending(client), 0);
	client = rig_client();
	assert_contains(pass(LIST), "GET /v2/sandboxes ");
}

static void a_body_that_turns_bad_is_cancelled(void **state)
{
	(void)state;
	start();
	pass("POST /files HTTP/1.1\r\n" FOR_ENVD CHUNKED "\r\n");
	end_send(client, "zz\r\n");
	assert_contains(end_message(client), "not valid HTTP");
	assert_int_equal(end_ending(node), -ECONNRESET);
}

static void replies_without_a_body_keep_the_connections_in_step(void **state)
{
	static const char *const pairs[][2] = {
		{ "HEAD /files HTTP/1.1\r\n" FOR_ENVD "\r\n",
		  "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n" },
		{ LIST, "HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n" },
		{ LIST, "HTTP/1.1 200 \r\nEmpty: \r\nContent-Length: 0\r\n\r\n" },
		{ LIST, NO_CONTENT },
	};

	(void)state;
	start();
	end_send(client, "HEAD /sandboxes HTTP/1.1\r\n" HOST "\r\n");
	assert_contains(end_head(client), "HTTP/1.1 401 ");
	for (size_t i = 0; i < ARRAY_LEN(pairs); i++) {
		pass(pairs[i][0]);
		end_send(node, pairs[i][1]);
		end_expect(client, pairs[i][1]);
	}
}

static void an_old_client_gets_no_chunks_and_sees_a_cut(void **state)
{
	(void)state;
	start();
	for (int cut = 0; cut <= 1; cut++) {
		client = rig_client();
		pass("GET /files HTTP/1.0\r\n" FOR_ENVD "\r\n");
		end_send(node, STREAM_HEAD "2\r\nhi\r\n");
		end_expect(client, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nhi");
		if (cut)
			end_close(node);
		else
			end_send(node, "0\r\n\r\n");
		assert_int_equal(end_ending(client), cut ? -ECONNRESET : 0);
	}
}

static void a_reply_that_is_cut_is_not_finished_for_the_node(void **state)
{
	(void)state;
	start();
	pass(LIST);
	end_send(node, STREAM_HEAD "2\r\nhi\r\n");
	end_close(node);
	end_expect(client, STREAM_HEAD "2\r\nhi\r\n");
	assert_int_equal(end_ending(client), 0);
}

static void only_a_continue_that_was_asked_for_is_passed_on(void **state)
{
	const char *interim = "HTTP/1.1 100 Continue\r\n\r\n";

	(void)state;
	start();
	for (int asked = 0; asked <= 1; asked++) {
		end_send(client, "POST /files HTTP/1.1\r\n" FOR_ENVD "Content-Length: 1\r\n");
		pass(asked ? "Expect: 100-Continue\r\n\r\n" : "\r\n");
		end_send(node, interim);
		end_send(node, interim);
		if (asked)
			end_expect(client, interim);
		end_send(client, "!");
		end_expect(node, "!");
		end_send(node, NO_CONTENT);
		end_expect(client, NO_CONTENT);
	}
}

static void both_bodies_stream_at_once_and_wait_for_their_reader(void **state)
{
	(void)state;
	start();
	pass(UPLOAD);
	end_send(node, "HTTP/1.1 200 OK\r\nContent-Length: 1000000000\r\n\r\n");
	end_head(client);

	size_t up = end_fill(client), down = end_fill(node);
	struct end *other = rig_client();

	end_send(other, LIST);
	assert_contains(end_head(rig_node()), "GET /v2/sandboxes ");
	end_skip(node, up);
	end_skip(client, down);
}

static void hundreds_of_streams_run_together(void **state)
{
	static struct end *clients[STREAMS], *nodes[STREAMS];
	char text[256];

	(void)state;
	rig_tunnel(WORDS(NULL));
	for (int i = 0; i < STREAMS; i++) {
		snprintf(text, sizeof(text), "GET /%d HTTP/1.1\r\n" FOR_ENVD "\r\n", i);
		end_send(clients[i] = rig_client(), text);
	}
	for (int i = 0; i < STREAMS; i++) {
		nodes[i] = rig_node();
		snprintf(text, sizeof(text), STREAM_HEAD "3\r\n%03ld\r\n",
			 strtol(end_head(nodes[i]) + strlen("GET /"), NULL, 10));
		end_send(nodes[i], text);
	}
	for (int i = 0; i < STREAMS; i++) {
		snprintf(text, sizeof(text), STREAM_HEAD "3\r\n%03d\r\n", i);
		end_expect(clients[i], text);
	}
}

static void a_client_that_hangs_up_cancels(void **state)
{
	(void)state;
	start();
	pass(CREATE);
	end_expect(node, "{}");
	end_close(client);
	assert_int_equal(end_ending(node), -ECONNRESET);
	scratch_await("err", "POST /sandboxes cancelled");
}

static void a_client_that_hangs_up_behind_a_held_body_cancels(void **state)
{
	(void)state;
	tunnel_limits.probe_ms = 500;
	start();
	pass(UPLOAD);
	end_fill(client);
	/* With a probe unread, its close would be a reset, which needs no probe to be seen. */
	recv(client->fd, (char[16]){}, 16, MSG_DONTWAIT);
	end_close(client);
	end_await_hangup(node);
}

static void an_early_reply_reaches_a_client_that_reads_last(void **state)
{
	const char *reply = "HTTP/1.1 507 Full\r\nContent-Length: 2\r\nConnection: close\r\n\r\nno";

	(void)state;
	tunnel_limits.probe_ms = 1;
	start();
	pass(UPLOAD);
	end_fill(client);
	end_send(node, reply);
	end_close(node);
	end_send_filler(client, 16 * MIB);
	end_expect(client, reply);
	assert_int_equal(end_ending(client), 0);
}

static void a_connection_with_half_a_body_is_not_used_again(void **state)
{
	(void)state;
	start();
	pass(UPLOAD);
	end_send(node, NO_CONTENT);
	assert_contains(end_head(client), "Connection: close");
	assert_int_equal(end_ending(node), -ECONNRESET);
}

static void bytes_go_raw_only_after_the_node_has_switched(void **state)
{
	(void)state;
	start();
	assert_contains(pass(SOCKET_REQUEST "POST /v1/run HTTP/1.1\r\n" HOST "\r\n"),
			"Connection: Upgrade\r\nUpgrade: websocket\r\n");
	end_send(node, NO_CONTENT);
	end_expect(client, NO_CONTENT);
	assert_contains(end_message(client), "HTTP/1.1 401 ");

	assert_contains(pass(SOCKET_REQUEST "early"), "GET /ws ");
	end_send(node, SWITCHED "hello");
	end_expect(client, SWITCHED "hello");
	end_expect(node, "early");
	end_finish(client);
	assert_int_equal(end_ending(node), 0);
	end_send(node, "bye");
	end_finish(node);
	end_expect(client, "bye");
	assert_int_equal(end_ending(client), 0);
}

static void a_switch_that_nobody_asked_for_is_refused(void **state)
{
	(void)state;
	start();
	pass(LIST);
	end_send(node, SWITCHED);
	assert_contains(end_message(client), "changed the protocol unasked");
	assert_int_equal(end_ending(node), -ECONNRESET);
}

static void a_kept_connection_that_has_closed_or_aged_is_replaced(void **state)
{
	(void)state;
	tunnel_limits.spare_ms = 1500;
	start();
	shutdown(node->fd, SHUT_WR);
	end_await_hangup(node);
	end_send(client, CREATE);
	node = rig_node();
	assert_contains(end_message(node), "\r\n\r\n{}");
	end_send(node, NO_CONTENT);
	end_expect(client, NO_CONTENT);
	end_await_hangup(node);
}

static void a_request_is_sent_again_only_if_it_cannot_have_acted(void **state)
{
	(void)state;
	start();
	/* The node's idle limit, which it announces. */
	pass(CREATE);
	end_finish(node);
	node = rig_node();
	assert_contains(end_message(node), "\r\n\r\n{}");
	end_send(node, NO_CONTENT);
	end_expect(client, NO_CONTENT);

	/* The gateway's death. */
	pass(LIST);
	end_close(node);
	node = rig_node();
	assert_contains(end_head(node), "GET /v2/sandboxes ");
	end_send(node, NO_CONTENT);
	end_expect(client, NO_CONTENT);
	pass(CREATE);
	end_close(node);
	assert_contains(end_message(client), "{\"code\":500,\"error_code\":\"node_lost\"");
	assert_false(rig_node_is_called());
}

static void a_node_that_is_down_is_told_in_each_wording(void **state)
{
	static const char *const cases[][3] = {
		{ CREATE, "HTTP/1.1 503 ", "{\"code\":503," },
		{ "GET /health HTTP/1.1\r\n" FOR_ENVD "\r\n", "HTTP/1.1 503 ", "{\"code\":503," },
		{ "POST /v1/run HTTP/1.1\r\n" WITH_KEY "\r\n", "Retry-After: 1",
		  "{\"code\":\"node_unreachable\"," },
		{ "POST /process.Process/List HTTP/1.1\r\n" FOR_ENVD "\r\n", "HTTP/1.1 503 ",
		  "\n{\"code\":\"unavailable\"," },
		{ "POST /process.Process/Start HTTP/1.1\r\n" FOR_ENVD
		  "Content-Type: application/connect+json\r\n\r\n",
		  "HTTP/1.1 200 ", "{\"error\":{\"code\":\"unavailable\"," },
	};

	(void)state;
	rig_node_stops_listening();
	rig_tunnel(WORDS("--domain", "localhost"));
	client = rig_client();
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		end_send(client, cases[i][0]);

		const char *reply = end_message(client);

		assert_contains(reply, cases[i][1]);
		assert_contains(reply, cases[i][2]);
		assert_contains(reply, "Connection refused; check KILN_URL");
	}
	end_send(client, "GET / HTTP/1.1\r\nHost: 80-box1.localhost\r\n\r\n");
	assert_contains(end_message(client), "node: the tunnel's log says why");
	rig_node_listens();
	end_send(client, LIST);
	assert_contains(end_head(rig_node()), "GET /v2/sandboxes ");
	scratch_await("err", "answers again");
}

static void a_node_that_serves_strangers_is_not_used(void **state)
{
	(void)state;
	rig_tunnel(WORDS(NULL));
	client = rig_client();
	end_send(client, "POST /v1/run HTTP/1.1\r\n" FOR_ENVD "\r\n");
	node = rig_bare_node();
	assert_contains(end_head(node), "GET /v1/node ");
	end_send(node, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}");
	assert_contains(end_message(client), "update the node");
	assert_int_equal(end_ending(node), -ECONNRESET);
}

static void a_node_that_is_another_or_is_silent_is_named(void **state)
{
	(void)state;
	tunnel_limits.dial_ms = 2000;
	lab_reinstall_node();
	rig_tunnel(WORDS(NULL));
	client = rig_client();
	end_send(client, LIST);
	assert_null(rig_bare_node());
	assert_contains(end_message(client), "cannot trust https://127.0.0.1:");
	end_send(client, LIST);
	assert_contains(end_message(client), "did not answer within 2 s");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(one_connection_carries_each_callers_own_authority),
		RIG_TEST(bodies_are_framed_anew_and_pipelined_requests_are_judged),
		RIG_TEST(a_request_with_two_framings_goes_nowhere),
		RIG_TEST(a_body_that_turns_bad_is_cancelled),
		RIG_TEST(replies_without_a_body_keep_the_connections_in_step),
		RIG_TEST(an_old_client_gets_no_chunks_and_sees_a_cut),
		RIG_TEST(a_reply_that_is_cut_is_not_finished_for_the_node),
		RIG_TEST(only_a_continue_that_was_asked_for_is_passed_on),
		RIG_TEST(both_bodies_stream_at_once_and_wait_for_their_reader),
		RIG_TEST(hundreds_of_streams_run_together),
		RIG_TEST(a_client_that_hangs_up_cancels),
		RIG_TEST(a_client_that_hangs_up_behind_a_held_body_cancels),
		RIG_TEST(an_early_reply_reaches_a_client_that_reads_last),
		RIG_TEST(a_connection_with_half_a_body_is_not_used_again),
		RIG_TEST(bytes_go_raw_only_after_the_node_has_switched),
		RIG_TEST(a_switch_that_nobody_asked_for_is_refused),
		RIG_TEST(a_kept_connection_that_has_closed_or_aged_is_replaced),
		RIG_TEST(a_request_is_sent_again_only_if_it_cannot_have_acted),
		RIG_TEST(a_node_that_is_down_is_told_in_each_wording),
		RIG_TEST(a_node_that_serves_strangers_is_not_used),
		RIG_TEST(a_node_that_is_another_or_is_silent_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
