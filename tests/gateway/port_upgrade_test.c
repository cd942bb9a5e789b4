/* Forwarded ports and WebSockets, and with them what a connection does for any long stream. */
#include <poll.h>
#include <sys/socket.h>

#include "tests/gateway/port_play.h"

#define SHORT_MS 100
#define PIECE_BYTES (64 * KIB)
#define WEBSOCKET "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"

static size_t flood(struct client *c)
{
	cleanup_buf struct buf piece = TEST_BUF;

	put_repeated(&piece, "c", PIECE_BYTES);
	return client_flood(c, buf_span(&piece)) * PIECE_BYTES;
}

static void expect_letters(struct client *c, const char *letter, size_t count)
{
	cleanup_buf struct buf text = TEST_BUF;

	put_repeated(&text, letter, count);
	buf_put_string(&text, "");
	client_expect_text(c, (const char *)text.data);
}

static void a_websocket_goes_on_as_plain_bytes(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	for (int accepted = 0; accepted < 2; accepted++) {
		sandbox_close(&s);
		client_send(&c,
			    "GET " PORT_PATH "/ws HTTP/1.1\r\nHost: h\r\nSec-WebSocket-Key: k\r\n"
			    "connection: keep-alive, upgrade\r\nupgrade: websocket\r\n\r\n");
		port_accept(&s);
		port_expect(&s,
			    "GET /ws HTTP/1.1\r\nHost: h\r\nSec-WebSocket-Key: k\r\n" WEBSOCKET);
		if (!accepted) {
			port_say(&s, "HTTP/1.1 426 No\r\nContent-Length: 2\r\n" WEBSOCKET "{}");
			client_expect(&c, 426, "{}");
		}
	}
	client_send(&c, "early");
	port_say(&s, "HTTP/1.1 101 Yes\r\nSec-WebSocket-Accept: a\r\n" WEBSOCKET "first");
	client_expect_text(&c, "HTTP/1.1 101 Yes\r\nSec-WebSocket-Accept: a\r\n" WEBSOCKET "first");
	port_expect(&s, "early");
	client_send(&c, "GET /v1/node HTTP/1.1\r\n\r\n");
	port_expect(&s, "GET /v1/node HTTP/1.1\r\n\r\n");
	client_send(&c, "last words");
	client_close(&c);
	port_expect(&s, "last words");
	port_expect_closed(&s);
}

static void either_side_can_end_its_half_first(void **state)
{
	(void)state;
	rig_start();
	for (int client_first = 0; client_first < 2; client_first++) {
		cleanup_client struct client c = { 0 };
		cleanup_sandbox struct sandbox s = { 0 };

		port_forward(&c, NULL, &s);
		for (int client = client_first, turn = 0; turn < 2; turn++, client = !client) {
			if (client) {
				client_send(&c, "up");
				client_half_close(&c);
				port_expect(&s, "up");
				assert_int_equal(port_next_frame(&s)->type, AGENT_END);
			} else {
				port_say(&s, "down");
				port_say_mark(&s, AGENT_END);
				client_expect_text(&c, "down");
				client_expect_last(&c, true);
			}
			assert_false(comes_within(s.agent, POLLRDHUP, SHORT_MS));
		}
		port_say_mark(&s, AGENT_DONE);
		port_expect_closed(&s);
		assert_true(comes_within(c.fd, POLLRDHUP, RIG_WAIT_MS));
	}
}

static void a_client_that_ends_last_need_not_wait_for_a_slow_server(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };
	struct error err;
	size_t got = 0;

	(void)state;
	rig_start();
	port_forward(&c, NULL, &s);
	port_say_mark(&s, AGENT_END);
	client_expect_last(&c, true);

	size_t sent = flood(&c);
	const struct agent_msg *m;

	tls_end(c.tls);
	while ((m = port_next_frame(&s))->type == AGENT_DATA) {
		got += m->data.len;
		if (c.config && tls_flush(c.tls, &err) == 0 && tls_unsent(c.tls) == 0)
			client_close(&c);
		/* The gateway is to find the socket closed while it still has bytes to read there. */
		if (!c.config)
			usleep(100);
	}
	assert_int_equal(m->type, AGENT_END);
	assert_int_equal(got, sent);
}

static void a_quiet_stream_outlasts_every_deadline(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };

	(void)state;
	limits.agent_ms = limits.body_gap_ms = limits.body_ms = SHORT_MS;
	limits.reader_ms = limits.linger_ms = limits.probe_ms = SHORT_MS;
	rig_start();
	port_forward(&c, NULL, &s);
	assert_false(comes_within(c.fd, POLLIN, 3 * SHORT_MS));
	flood(&c);
	assert_false(comes_within(c.fd, POLLIN, 0));
	port_say(&s, "still here");
	client_expect_text(&c, "still here");
}

static void a_stalled_reader_stalls_only_its_own_direction(void **state)
{
	cleanup_client struct client c = { 0 }, other = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };

	(void)state;
	limits.memory_bytes = MIB;
	rig_start();
	port_forward(&c, NULL, &s);
	setsockopt(c.fd, SOL_SOCKET, SO_RCVBUF, &(int){ PIECE_BYTES }, sizeof(int));

	size_t said = port_flood(&s, 's');

	assert_in_range(said, 1, 2 * MIB);
	client_send(&c, "up");
	port_expect(&s, "up");
	client_open(&other, NULL);
	rig_ping(&other);
	expect_letters(&c, "s", said);
}

/* Had the frames been heard in one turn, the reset would have ended the stream first. */
static void a_flood_of_tiny_frames_gives_way_to_other_work(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };
	cleanup_buf struct buf frames = TEST_BUF;
	const size_t count = 2000;

	(void)state;
	rig_start();
	port_forward(&c, NULL, &s);
	for (size_t i = 0; i < count; i++)
		agent_put_data(&frames, AGENT_DATA, span_text("s"));
	rig_freeze(true);
	sandbox_say(&s, &frames);
	port_say_news(&s, PORT_RESET);
	client_send(&c, "up");
	rig_freeze(false);
	port_expect(&s, "up");
	close_fd(&s.agent);
	expect_letters(&c, "s", count);
	client_expect_last(&c, false);
}

static void a_reader_that_stays_stalled_is_dropped(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };
	cleanup_buf struct buf frames = TEST_BUF;
	static const uint8_t bytes[16 * MIB];

	(void)state;
	limits.reader_ms = SHORT_MS;
	rig_start();
	port_forward(&c, NULL, &s);
	agent_put_data(&frames, AGENT_DATA, span_of(bytes, sizeof(bytes)));
	assert_in_range(send(s.agent, frames.data, frames.len, MSG_NOSIGNAL), 1, frames.len - 1);
	port_expect_closed(&s);
}

static void a_client_that_goes_frees_its_stream_in_any_state(void **state)
{
	(void)state;
	rig_start();
	for (int way = 0; way < 4; way++) {
		cleanup_client struct client c = { 0 };
		cleanup_sandbox struct sandbox s = { 0 };

		port_forward(&c, NULL, &s);
		if (way == 1) {
			client_half_close(&c);
		} else if (way == 2) {
			port_flood(&s, 's');
		} else if (way == 3) {
			flood(&c);
			setsockopt(c.fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 },
				   sizeof(struct linger));
		}
		assert_false(comes_within(s.agent, POLLRDHUP, SHORT_MS));
		client_close(&c);
		port_expect_closed(&s);
	}
}

static void any_end_but_the_servers_own_is_a_cut(void **state)
{
	(void)state;
	rig_start();
	for (int way = 0; way < 5; way++) {
		cleanup_client struct client c = { 0 };
		cleanup_sandbox struct sandbox s = { 0 };
		struct pki_pair identity = rig_issue("O=dev,OU=client,CN=one", 0);

		port_forward(&c, &identity, &s);
		port_say(&s, "a");
		client_expect_text(&c, "a");
		if (way == 0)
			close_fd(&s.agent);
		else if (way == 1)
			port_say_news(&s, PORT_RESET);
		else if (way == 2)
			port_say_news(&s, PORT_CONNECTED);
		else if (way == 3)
			port_say_mark(&s, AGENT_DONE);
		else
			rig_revoke(&identity);
		client_expect_last(&c, false);
		if (way > 0)
			port_expect_closed(&s);
	}
}

static void a_sandbox_that_dies_ends_a_half_closed_stream(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };

	(void)state;
	rig_start();
	port_forward(&c, NULL, &s);
	port_say_mark(&s, AGENT_END);
	client_expect_last(&c, true);
	assert_false(comes_within(c.fd, POLLRDHUP, SHORT_MS));
	close_fd(&s.agent);
	assert_true(comes_within(c.fd, POLLRDHUP, RIG_WAIT_MS));
}

static void streams_leave_room_for_other_requests_and_are_not_evicted(void **state)
{
	cleanup_client struct client c = { 0 }, other = { 0 }, late = { 0 };
	cleanup_sandbox struct sandbox s = { 0 }, second = { 0 };

	(void)state;
	limits.connections = 2;
	limits.streams = 1;
	rig_start();
	port_forward(&c, NULL, &s);
	client_open(&other, NULL);
	client_send(&other, "GET " PORT_PATH " HTTP/1.1\r\n\r\n");
	client_expect(&other, 503, "{'code':'overloaded'}");
	client_open(&late, NULL);
	rig_ping(&late);
	port_say(&s, "kept");
	client_expect_text(&c, "kept");
	client_close(&c);
	port_expect_closed(&s);
	client_close(&late);
	port_forward(&c, NULL, &second);
}

/* Each holds some 100 KiB after its burst, and there is room for one. */
static bool second_burst_fits(void)
{
	cleanup_client struct client first = { 0 }, second = { 0 };
	cleanup_sandbox struct sandbox s1 = { 0 }, s2 = { 0 };
	cleanup_buf struct buf burst = TEST_BUF;

	limits.memory_bytes = 150 * KIB;
	rig_start();
	put_repeated(&burst, "s", AGENT_DATA_MAX);
	buf_put_string(&burst, "");
	port_forward(&first, NULL, &s1);
	port_say(&s1, (const char *)burst.data);
	client_expect_text(&first, (const char *)burst.data);
	usleep(SHORT_MS * 1000);
	port_forward(&second, NULL, &s2);
	port_say(&s2, (const char *)burst.data);
	return !comes_within(s2.agent, POLLRDHUP,
			     limits.trim_ms > SHORT_MS ? RIG_WAIT_MS : SHORT_MS);
}

static void a_quiet_stream_gives_its_memory_back(void **state)
{
	limits.trim_ms = 10 * RIG_WAIT_MS;
	assert_false(second_burst_fits());
	assert_int_equal(rig_stop(state), 0);
	limits.trim_ms = SHORT_MS / 10;
	assert_true(second_burst_fits());
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_websocket_goes_on_as_plain_bytes),
		rig_test(either_side_can_end_its_half_first),
		rig_test(a_client_that_ends_last_need_not_wait_for_a_slow_server),
		rig_test(a_quiet_stream_outlasts_every_deadline),
		rig_test(a_stalled_reader_stalls_only_its_own_direction),
		rig_test(a_flood_of_tiny_frames_gives_way_to_other_work),
		rig_test(a_reader_that_stays_stalled_is_dropped),
		rig_test(a_client_that_goes_frees_its_stream_in_any_state),
		rig_test(any_end_but_the_servers_own_is_a_cut),
		rig_test(a_sandbox_that_dies_ends_a_half_closed_stream),
		rig_test(streams_leave_room_for_other_requests_and_are_not_evicted),
		rig_test(a_quiet_stream_gives_its_memory_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
