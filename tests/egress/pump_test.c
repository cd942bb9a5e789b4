#include "supervisor/egress/pump.h"

#include <sanitizer/allocator_interface.h>
#include <sys/socket.h>

#include "supervisor/egress/address.h"
#include "supervisor/egress/relay.h"
#include "tests/egress/rig.h"

#define HERE "127.0.0.1"
#define NOTHING span_of(NULL, 0)

static uint16_t port;
static int listener;
static uint8_t pattern[4 * MIB], got[sizeof(pattern)];

static int start(int *server)
{
	port = 0;
	listener = rig_listen(HERE, &port);
	rig_order(HERE, HERE);
	return rig_connect(HERE, port, listener, server);
}

static void upload(int guest, int server, size_t len)
{
	size_t arrived = 0;

	for (size_t at = 0, n; at < len; at += n) {
		n = 1 + random_below(RELAY_DATA_MAX);
		n = MIN(n, len - at);
		rig_say(guest, RELAY_DATA, span_of(pattern + at, n));
		arrived += rig_read(server, got + arrived, at - arrived);
	}
	assert_int_equal(rig_read(server, got + arrived, len - arrived), len - arrived);
	assert_memory_equal(got, pattern, len);
}

static void download(int guest, int server, size_t len)
{
	for (size_t sent = 0, at = 0; at < len; at += rig.heard.data.len) {
		ssize_t n = send(server, pattern + sent, len - sent, 0);

		sent += MAX(n, 0);
		rig_expect(guest, RELAY_DATA);
		assert_true(span_equal(rig.heard.data, span_of(pattern + at, rig.heard.data.len)));
	}
}

/* Sends whole frames, or bare bytes, until fd takes no more. Returns how many bytes of data. */
static size_t stuff(int fd, bool framed)
{
	cleanup_buf struct buf frame = BUF_INIT(RELAY_FRAME_MAX);
	struct relay_msg m = { .type = RELAY_DATA, .data = span_of(pattern, 16 * KIB) };
	size_t total = 0;
	ssize_t n;

	assert_int_equal(relay_put(&frame, &m), 0);
	while ((n = send(fd, frame.data, frame.len, MSG_NOSIGNAL)) > 0) {
		assert_true(!framed || (size_t)n == frame.len);
		total += framed ? m.data.len : (size_t)n;
	}
	return total;
}

static size_t stall(int fd, bool framed)
{
	size_t total = 0;

	for (size_t n; (n = stuff(fd, framed)) > 0; total += n) {
		assert_true(total < 64 * MIB);
		rig_settle();
	}
	return total;
}

static void each_way_goes_on_after_the_others_end(void **state)
{
	int server, guest = start(&server);

	(void)state;
	upload(guest, server, sizeof(pattern));
	rig_say(guest, RELAY_END, NOTHING);
	assert_int_equal(rig_read(server, got, 1), 0);
	download(guest, server, sizeof(pattern));
	rig_close(server);
	rig_expect(guest, RELAY_END);
	rig_expect(guest, -1);

	guest = rig_connect(HERE, port, listener, &server);
	assert_int_equal(shutdown(server, SHUT_WR), 0);
	rig_expect(guest, RELAY_END);
	upload(guest, server, MIB);
	rig_say(guest, RELAY_END, NOTHING);
	assert_int_equal(rig_read(server, got, 1), 0);
	rig_expect(guest, -1);
}

static void data_may_follow_the_open_at_once(void **state)
{
	int server;

	(void)state;
	start(&server);

	int guest = rig_open(HERE, port);

	rig_say(guest, RELAY_DATA, span_of(pattern, 1000));
	rig_say(guest, RELAY_END, NOTHING);
	assert_int_equal(rig_read(rig_accept(listener), got, 2000), 1000);
	assert_memory_equal(got, pattern, 1000);
}

static void guest_that_leaves_or_babbles_resets_the_server(void **state)
{
	int server, guest = start(&server);

	(void)state;
	rig_close(guest);
	assert_int_equal(rig_read(server, got, 1), -ECONNRESET);
	guest = rig_connect(HERE, port, listener, &server);
	rig_say(guest, RELAY_CONNECTED, NOTHING);
	assert_int_equal(rig_read(server, got, 1), -ECONNRESET);
	rig_expect(guest, -1);
}

static void servers_reset_follows_its_data_and_is_no_end(void **state)
{
	int server, guest = start(&server);

	(void)state;
	/* A read finds the reset, or a write does. */
	for (int writes = 0; writes < 2; writes++) {
		rig_write(server, "last", 4);
		rig_reset(server);
		if (writes)
			rig_say(guest, RELAY_DATA, span_text("in vain"));
		rig_expect(guest, RELAY_DATA);
		assert_true(span_equal(rig.heard.data, span_text("last")));
		rig_expect(guest, -1);
		guest = rig_connect(HERE, port, listener, &server);
	}
}

static void urgent_byte_does_not_stall_what_follows(void **state)
{
	int server, guest = start(&server);

	(void)state;
	assert_int_equal(send(server, "ab", 2, MSG_OOB), 2);
	rig_write(server, "c", 1);
	do
		rig_expect(guest, RELAY_DATA);
	while (!memchr(rig.heard.data.data, 'c', rig.heard.data.len));
}

static void upload_that_ended_is_delivered_after_the_guest_has_gone(void **state)
{
	int server, guest = start(&server);
	size_t sent = stall(guest, true), arrived = 0;
	int n;

	(void)state;
	assert_int_equal(shutdown(server, SHUT_WR), 0);
	rig_expect(guest, RELAY_END);
	assert_int_equal(socket_set(guest, SOL_SOCKET, SO_SNDBUF, MIB), 0);
	rig_say(guest, RELAY_END, NOTHING);
	rig_close(guest);
	while ((n = rig_read(server, got, sizeof(got))) > 0)
		arrived += n;
	assert_int_equal(n, 0);
	assert_int_equal(arrived, sent);
}

/* The clock is stopped, and runs afterwards. */
static void expect_place_taken_for(uint64_t ms)
{
	rig_skip(ms - RELAY_GRACE_MS - 1);

	int next = rig_open(HERE, port);

	rig_skip(RELAY_GRACE_MS);
	rig_expect_why(next, RELAY_DENIED, "1 connections at once");
	rig_run_clock();
}

static void stalled_connection_whose_guest_has_gone_gives_up_its_place(void **state)
{
	int server, guest;

	(void)state;
	rig.order.limits.connections = 1;
	rig_stop_clock();
	guest = start(&server);
	stall(guest, true);
	rig_close(guest);
	expect_place_taken_for(PUMP_STUCK_MS);
	rig_skip(PUMP_STUCK_MS);
	rig_connect(HERE, port, listener, &server);
}

static void connection_counts_until_its_server_has_all_or_is_given_up(void **state)
{
	int server, guest;

	(void)state;
	port = 0;
	listener = rig_listen(HERE, &port);
	assert_int_equal(socket_set(listener, SOL_SOCKET, SO_RCVBUF, KIB), 0);
	rig.order.limits.connections = 1;
	rig_order(HERE, HERE);
	for (int reads = 0; reads < 2; reads++) {
		rig_stop_clock();
		guest = rig_connect(HERE, port, listener, &server);
		rig_say(guest, RELAY_DATA, span_of(pattern, 8 * KIB));
		rig_say(guest, RELAY_END, NOTHING);
		rig_close(guest);
		expect_place_taken_for(PUMP_ORPHAN_MS);
		if (reads)
			assert_int_equal(rig_read(server, got, sizeof(got)), 8 * KIB);
		else
			for (int i = 0; i < 2; i++)
				rig_skip(PUMP_ORPHAN_MS);
	}
	rig_connect(HERE, port, listener, &server);
}

static void cut_reaches_a_guest_that_is_behind_in_whole_frames(void **state)
{
	int server, guest = start(&server);

	(void)state;
	stall(server, false);
	rig_order(HERE, "");
	rig_until(send(server, "x", 1, MSG_NOSIGNAL) < 0 && errno != EAGAIN);
	while (rig_hear(guest) == RELAY_DATA)
		continue;
	assert_int_equal(rig.heard.type, RELAY_DENIED);
	rig_expect(guest, -1);
}

static void all_connections_share_the_rate_each_way(void **state)
{
	int server, guest;

	(void)state;
	rig.order.limits.bytes_per_s = 200 * KIB;
	guest = start(&server);
	for (enum way way = WAY_UP; way < WAYS; way++) {
		uint64_t start_ms = loop_now_ms();

		for (int i = 0; i < 3; i++) {
			(way == WAY_UP ? upload : download)(guest, server, 100 * KIB);
			guest = rig_connect(HERE, port, listener, &server);
		}
		assert_true(loop_now_ms() - start_ms >= 499);
	}
}

static void all_connections_stalled_both_ways_fit_the_memory(void **state)
{
	int guests[EGRESS_CONNECTIONS_MAX], servers[EGRESS_CONNECTIONS_MAX];
	size_t heap_before = __sanitizer_get_current_allocated_bytes(), stuffed = 1;

	(void)state;
	guests[0] = start(&servers[0]);
	for (size_t i = 1; i < ARRAY_LEN(guests); i++) {
		guests[i] = rig_connect(HERE, port, listener, &servers[i]);
		assert_int_equal(socket_set(servers[i], SOL_SOCKET, SO_SNDBUF, 64 * KIB), 0);
		/* These are as wide as they can get before they stall. */
		if (i <= 8) {
			download(guests[i], servers[i], MIB);
			upload(guests[i], servers[i], MIB);
		}
	}
	while (stuffed > 0) {
		stuffed = 0;
		for (size_t i = 1; i < ARRAY_LEN(guests); i++)
			stuffed += stuff(guests[i], true) + stuff(servers[i], false);
		rig_settle();
	}

	size_t heap = __sanitizer_get_current_allocated_bytes() - heap_before;

	print_message("%zu KiB in the heap, %zu KiB in sockets\n", heap >> 10,
		      rig_socket_bytes() >> 10);
	assert_in_range(heap + rig_socket_bytes(), 8 * MIB, ROOM_TOTAL_BYTES);
	for (size_t i = 1; i < ARRAY_LEN(guests); i++)
		assert_true(send(guests[i], "", 0, MSG_NOSIGNAL) == 0);
	download(guests[0], servers[0], MIB);
}

static void memory_past_the_limit_is_refused_by_name(void **state)
{
	struct watch none = WATCH_INIT;
	struct room hog;
	struct error why;
	int server, guest = start(&server);

	(void)state;
	assert_int_equal(room_init(&hog, &none, &none, &why), 0);
	assert_int_equal(room_set_heap(&hog, ROOM_TOTAL_BYTES, &why), -EACCES);
	rig_expect_why(rig_open(HERE, port), RELAY_DENIED, "all of the 40 MiB");
	room_done(&hog);
	rig_expect_open(guest, server);
	rig_connect(HERE, port, listener, &server);
}

static void connection_at_rest_holds_no_buffers(void **state)
{
	int server, guest = start(&server);
	size_t before = __sanitizer_get_current_allocated_bytes();

	(void)state;
	download(guest, server, MIB);
	rig_skip(1000);
	assert_true(__sanitizer_get_current_allocated_bytes() < before + KIB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(each_way_goes_on_after_the_others_end),
		RIG_TEST(data_may_follow_the_open_at_once),
		RIG_TEST(guest_that_leaves_or_babbles_resets_the_server),
		RIG_TEST(servers_reset_follows_its_data_and_is_no_end),
		RIG_TEST(urgent_byte_does_not_stall_what_follows),
		RIG_TEST(upload_that_ended_is_delivered_after_the_guest_has_gone),
		RIG_TEST(stalled_connection_whose_guest_has_gone_gives_up_its_place),
		RIG_TEST(connection_counts_until_its_server_has_all_or_is_given_up),
		RIG_TEST(cut_reaches_a_guest_that_is_behind_in_whole_frames),
		RIG_TEST(all_connections_share_the_rate_each_way),
		RIG_TEST(all_connections_stalled_both_ways_fit_the_memory),
		RIG_TEST(memory_past_the_limit_is_refused_by_name),
		RIG_TEST(connection_at_rest_holds_no_buffers),
	};

	random_fill(pattern, sizeof(pattern));
	return cmocka_run_group_tests(tests, NULL, NULL);
}
