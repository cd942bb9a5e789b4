/* Streams up to their connection: orders, the judge, dialling, proxies and limits. */
#include <sys/socket.h>

#include "lib/msg/channel.h"
#include "lib/msg/vmm_msg.h"
#include "supervisor/egress/address.h"
#include "supervisor/egress/dial.h"
#include "supervisor/egress/relay.h"
#include "tests/egress/rig.h"

#define HERE "127.0.0.1"
#define THERE "127.0.0.2"

static uint16_t port;
static int listener, server;

static void listen_here(void)
{
	port = 0;
	listener = rig_listen(HERE, &port);
}

static int connect_here(void)
{
	return rig_connect(HERE, port, listener, &server);
}

static void nothing_is_judged_before_the_first_order(void **state)
{
	(void)state;
	listen_here();
	rig_stop_clock();

	int early = rig_open(HERE, port);

	rig_expect_wait(early, RELAY_WAIT_MS);
	rig_expect_why(early, RELAY_FAILED, "has not said yet");

	int guest = rig_open(HERE, port);

	rig_settle();
	assert_false(rig_is_readable(guest) || rig_is_readable(listener));
	rig_order(HERE, HERE);
	rig_expect(guest, RELAY_CONNECTED);
}

static void order_outlasts_its_broker_until_the_next_speaks(void **state)
{
	(void)state;
	listen_here();
	rig_order(HERE, HERE);
	rig_close(rig.link);

	int guest = connect_here();

	rig_relink();
	rig_order(HERE, HERE);
	rig_expect_open(guest, server);
	rig_order(HERE, "");
	rig_say(guest, RELAY_DATA, span_text("too late"));
	rig_expect_why(guest, RELAY_DENIED, "network was changed");
	rig_expect(guest, -1);
	assert_int_equal(rig_read(server, rig.frame, 1), -ECONNRESET);
	assert_false(egress.ended);
	rig_close(rig.core);
	rig_until(egress.ended);
}

static void order_that_makes_no_sense_ends_it(void **state)
{
	(void)state;
	rig.order.limits.opens_per_s = 0;
	rig_order(HERE, HERE);
	rig_until(egress.ended);
}

static void closed_address_is_refused_in_every_form_and_reported(void **state)
{
	static const char *const forms[] = { HERE, "::ffff:127.0.0.1", "::FFFF:7f00:1" };
	struct link_msg m;

	(void)state;
	listen_here();
	rig_order("*", "*");
	for (size_t i = 0; i < ARRAY_LEN(forms); i++) {
		rig_expect_why(rig_open(forms[i], port), RELAY_DENIED, "a loopback address");
		assert_int_equal(channel_receive(rig.link, link_msg_fields, &m, NULL), 0);
		assert_string_equal(m.refused.host, HERE);
		assert_int_equal(m.refused.port, port);
	}
	rig_expect_why(rig_open("127.1", port), RELAY_DENIED, "neither a name nor an address");
	rig_expect_why(rig_open("0x7f000001", port), RELAY_DENIED, "neither a name nor an address");
	assert_false(rig_is_readable(listener));
	rig_order(HERE, HERE);
	rig_expect_why(rig_open(HERE, 0), RELAY_DENIED, "no port 0");
	for (size_t i = 0; i < ARRAY_LEN(forms); i++)
		rig_connect(forms[i], port, listener, &server);
}

static void nodes_own_address_has_to_be_named(void **state)
{
	struct ip here = rig_ip(HERE), elsewhere = rig_ip("192.0.2.201");
	struct ip translated = rig_ip("64:ff9b::" HERE);

	(void)state;
	assert_true(address_is_own(&here));
	assert_true(address_is_own(&translated));
	assert_false(address_is_own(&elsewhere));
	listen_here();
	rig_address("a.test", HERE);
	rig_order("127.0.0.0/8 a.test", "127.0.0.0/8 a.test");
	connect_here();
	rig.own = here;
	rig_expect_why(rig_open(HERE, port), RELAY_DENIED, "the node's own address");
	rig_expect_why(rig_open("a.test", port), RELAY_DENIED, "the node's own address");
	rig_order(HERE, HERE);
	connect_here();
}

static void garbage_and_silence_end_only_their_stream(void **state)
{
	static const struct vmm_msg call = { .type = VMM_CONNECTION };
	int silent = rig_stream(), ends[2];
	uint8_t noise[600];

	(void)state;
	rig_stop_clock();
	listen_here();
	rig_order(HERE, HERE);

	int honest = connect_here();

	for (int i = 0; i < 50; i++) {
		int guest = rig_stream();

		random_fill(noise, sizeof(noise));
		if (i % 2)
			memcpy(noise, (uint32_t[]){ random_below(300), random_below(2) }, 8);
		rig_write(guest, noise, sizeof(noise));
		rig_expect(guest, -1);
	}

	int rude = rig_stream();

	rig_say(rude, RELAY_DATA, span_text("first"));
	rig_expect(rude, -1);

	assert_int_equal(channel_pair(ends), 0);
	assert_int_equal(channel_send(rig.hatch, vmm_msg_fields, &call, NULL), 0);
	assert_int_equal(send(rig.hatch, "", 0, 0), 0);
	assert_int_equal(channel_send(rig.hatch, vmm_msg_fields, &call,
				      &(struct channel_fds){ { ends[0] }, 1 }),
			 0);
	close(ends[0]);
	rig_expect(rig_keep(ends[1]), -1);

	rig_expect_wait(silent, RELAY_WAIT_MS);
	rig_expect(silent, -1);
	rig_expect_open(honest, server);
	assert_false(egress.ended);
}

/* It takes no connection, and says nothing either: its backlog is full. */
static void listen_in_vain(const char *address)
{
	struct ip ip = rig_ip(address);
	int fd = rig_bind(address, SOCK_STREAM, &port);

	assert_int_equal(listen(fd, 0), 0);
	rig_keep(address_connect(&ip, port, SOCK_STREAM, 0));
	rig_until(rig_is_readable(fd));
}

static void closed_refusing_and_dead_addresses_give_way(void **state)
{
	(void)state;
	listen_here();

	int closed = rig_listen("127.0.0.4", &port);

	assert_true(rig_bind("127.0.0.3", SOCK_STREAM, &port) >= 0);
	listen_in_vain(THERE);
	rig_address("a.test", "127.0.0.4");
	rig_address("a.test", "127.0.0.3");
	rig_address("a.test", THERE);
	rig_address("a.test", HERE);
	rig_order("a.test 127.0.0.0/30", "a.test 127.0.0.0/30");

	int guest = rig_connect("a.test", port, listener, &server);

	rig_expect_open(guest, server);
	assert_false(rig_is_readable(closed));
	rig_expect_why(rig_open("127.0.0.3", port), RELAY_FAILED, "refused");
	rig_stop_clock();
	guest = rig_open(THERE, port);
	rig_expect_wait(guest, DIAL_WAIT_MS);
	rig_expect_why(guest, RELAY_FAILED, "did not answer in 20 s");
}

static void connections_are_limited_until_one_closes(void **state)
{
	(void)state;
	listen_here();
	rig.order.limits.connections = 2;
	rig_order(HERE, HERE);
	connect_here();

	int second = connect_here();

	rig_expect_why(rig_open(HERE, port), RELAY_DENIED, "2 connections at once");
	assert_contains(rig.heard.why, "egress.limits.connections");
	rig_close(second);
	connect_here();
}

static void opens_are_paced_and_then_refused(void **state)
{
	int guests[12], denied = 0;

	(void)state;
	listen_here();
	rig.order.limits.opens_per_s = 1;
	rig_order(HERE, HERE);

	uint64_t start_ms = loop_now_ms();

	for (size_t i = 0; i < ARRAY_LEN(guests); i++)
		guests[i] = rig_open(HERE, port);
	rig_skip(RELAY_PACE_WAIT_MS / 2);
	rig_expect(guests[0], RELAY_CONNECTED);
	rig_expect(guests[1], RELAY_CONNECTED);
	rig_expect(guests[2], RELAY_CONNECTED);
	assert_true(loop_now_ms() - start_ms >= RELAY_PACE_WAIT_MS);
	for (size_t i = 3; i < ARRAY_LEN(guests); i++)
		denied += rig_hear(guests[i]) == RELAY_DENIED &&
			  strstr(rig.heard.why, "egress.limits.opens_per_second");
	assert_int_equal(denied, ARRAY_LEN(guests) - 3);
	connect_here();
}

static void flood_of_refusals_is_slowed_and_little_of_it_reported(void **state)
{
	uint64_t start_ms = loop_now_ms(), reports = 0;
	struct link_msg m;

	(void)state;
	rig_order(HERE, "");
	for (int i = 0; i < 2 * WASTED_PER_S; i++) {
		int guest = rig_look_up("no.test", ns_t_a);

		rig_expect(guest, RELAY_DENIED);
		rig_close(guest);
		reports += channel_receive(rig.link, link_msg_fields, &m, NULL) == 0;
	}

	uint64_t took_ms = loop_now_ms() - start_ms;

	assert_true(took_ms >= 990);
	assert_in_range(reports, REPORTS_PER_S, REPORTS_PER_S * (1001 + took_ms) / 1000);
}

static void a_seconds_worth_of_refusals_comes_at_once(void **state)
{
	struct link_msg m;

	(void)state;
	rig_stop_clock();
	rig_order(HERE, "");
	for (int i = 0; i < WASTED_PER_S; i++) {
		int guest = rig_look_up("no.test", ns_t_a);

		rig_expect(guest, RELAY_DENIED);
		rig_close(guest);
		assert_int_equal(channel_receive(rig.link, link_msg_fields, &m, NULL),
				 i < REPORTS_PER_S ? 0 : -EAGAIN);
	}

	int late = rig_look_up("no.test", ns_t_a);

	rig_expect_wait(late, 1000 / WASTED_PER_S);
	rig_expect(late, RELAY_DENIED);
}

static void bytes_out_are_counted_across_a_restart(void **state)
{
	(void)state;
	listen_here();
	rig_address("a.test", HERE);
	rig.order.limits.bytes_out = strlen("a.test") + 5;
	rig_order("a.test " HERE, "a.test " HERE);

	int guest = rig_connect("a.test", port, listener, &server);

	rig_expect_open(guest, server);
	rig_restart();
	assert_int_equal(rig_read(server, rig.frame, 1), -ECONNRESET);
	rig_order("a.test " HERE, "a.test " HERE);
	rig_expect_why(rig_look_up("a.test", ns_t_a), RELAY_DENIED, "egress.limits.bytes_out");
	guest = connect_here();
	rig_say(guest, RELAY_DATA, span_text("1234"));
	rig_expect_why(guest, RELAY_DENIED, "may send 11 bytes");
	assert_int_equal(read(server, rig.frame, 4), 3);
	assert_int_equal(rig_read(server, rig.frame, 1), -ECONNRESET);
	rig_expect_why(rig_open(HERE, port), RELAY_DENIED, "egress.limits.bytes_out");
}

#define EXCHANGE(fd, wanted, reply)                                                                \
	do {                                                                                       \
		assert_int_equal(rig_read(fd, rig.frame, sizeof(wanted) - 1), sizeof(wanted) - 1); \
		assert_memory_equal(rig.frame, wanted, sizeof(wanted) - 1);                        \
		rig_write(fd, reply, sizeof(reply) - 1);                                           \
	} while (0)

static int log_in_at(int proxy)
{
	int fd = rig_accept(proxy);

	EXCHANGE(fd, "\5\1\2", "\5\2");
	EXCHANGE(fd, "\1\2me\3pwd", "\1\0");
	return fd;
}

static int set_proxy(void)
{
	rig.order.proxy =
		(struct egress_proxy){ .host = "proxy.test", .user = "me", .password = "pwd" };
	rig_address("proxy.test", "127.0.0.3");
	return rig_listen("127.0.0.3", &rig.order.proxy.port);
}

static void proxy_is_given_each_address_that_was_judged(void **state)
{
	int proxy = set_proxy();

	(void)state;
	listen_here();
	rig_address("a.test", "127.0.0.4");
	rig_address("a.test", THERE);
	rig_address("a.test", HERE);
	rig_order("*.test 127.0.0.0/30", "a.test");

	int guest = rig_open("a.test", port), first = log_in_at(proxy);
	uint16_t asked;

	EXCHANGE(first, "\5\1\0\1\177\0\0\2", "\5\4");
	server = log_in_at(proxy);
	EXCHANGE(server, "\5\1\0\1\177\0\0\1", "\5\0\0\1abcdpp220");
	assert_int_equal(rig_read(server, &asked, sizeof(asked)), sizeof(asked));
	assert_int_equal(ntohs(asked), port);
	rig_expect(guest, RELAY_CONNECTED);
	rig_expect(guest, RELAY_DATA);
	assert_true(span_equal(rig.heard.data, span_text("220")));
	rig_expect_open(guest, server);
	assert_false(rig_is_readable(listener));

	rig.order.proxy.host[0] = '\0';
	rig_order("*.test 127.0.0.0/30", "a.test");
	rig_expect_why(guest, RELAY_DENIED, "another proxy");
}

static void proxy_that_is_forbidden_or_fails_is_not_gone_around(void **state)
{
	int proxy = set_proxy();

	(void)state;
	listen_here();
	rig_order(HERE, HERE);
	rig_expect_why(rig_open(HERE, port), RELAY_DENIED, "proxy is not in the node's");
	assert_int_equal(rig.queries, 0);
	rig_order("*.test " HERE, HERE);
	rig_expect_why(rig_open(HERE, port), RELAY_DENIED, "proxy is not in the node's");
	rig_order("proxy.test/path 127.0.0.0/30", HERE);
	rig_expect_why(rig_open(HERE, port), RELAY_DENIED, "proxy is not in the node's");
	assert_false(rig_is_readable(proxy));

	rig_order("*.test 127.0.0.0/30", HERE);

	int guest = rig_open(HERE, port);

	rig_reset(log_in_at(proxy));
	rig_expect_why(guest, RELAY_FAILED, "the proxy");
	rig_stop_clock();
	guest = rig_open(HERE, port);
	log_in_at(proxy);
	rig_expect_wait(guest, DIAL_WAIT_MS);
	rig_expect_why(guest, RELAY_FAILED, "the proxy did not connect");
	assert_false(rig_is_readable(listener));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(nothing_is_judged_before_the_first_order),
		RIG_TEST(order_outlasts_its_broker_until_the_next_speaks),
		RIG_TEST(order_that_makes_no_sense_ends_it),
		RIG_TEST(closed_address_is_refused_in_every_form_and_reported),
		RIG_TEST(nodes_own_address_has_to_be_named),
		RIG_TEST(garbage_and_silence_end_only_their_stream),
		RIG_TEST(closed_refusing_and_dead_addresses_give_way),
		RIG_TEST(connections_are_limited_until_one_closes),
		RIG_TEST(opens_are_paced_and_then_refused),
		RIG_TEST(flood_of_refusals_is_slowed_and_little_of_it_reported),
		RIG_TEST(a_seconds_worth_of_refusals_comes_at_once),
		RIG_TEST(bytes_out_are_counted_across_a_restart),
		RIG_TEST(proxy_is_given_each_address_that_was_judged),
		RIG_TEST(proxy_that_is_forbidden_or_fails_is_not_gone_around),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
