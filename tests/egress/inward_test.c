/* The guest's way to a gateway: what the broker is asked, and that no network comes into it. */
#include <sys/socket.h>

#include "lib/msg/channel.h"
#include "supervisor/egress/inward.h"
#include "supervisor/egress/relay.h"
#include "tests/egress/rig.h"

static void expect_call(void)
{
	struct link_msg m;

	rig_until(rig_is_readable(rig.link));
	assert_int_equal(channel_receive(rig.link, link_msg_fields, &m, NULL), 0);
	assert_int_equal(m.type, LINK_CALL);
}

/* Returns the gateway's end. */
static int give_stream(void)
{
	static const struct link_msg m = { .type = LINK_CALLED };
	cleanup_fds struct channel_fds ends = { .count = 1 };

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.fd), 0);
	assert_int_equal(channel_send(rig.link, link_msg_fields, &m, &ends), 0);
	return rig_keep(ends.fd[1]);
}

static int call(int *gateway)
{
	int guest = rig_open(INWARD_HOST, INWARD_PORT);

	expect_call();
	*gateway = give_stream();
	rig_expect(guest, RELAY_CONNECTED);
	return guest;
}

static void a_sandbox_with_no_network_reaches_the_gateway_and_spends_nothing(void **state)
{
	int gateway;

	(void)state;
	rig.order.limits.bytes_out = 1;
	rig_order("", "");
	rig_expect(rig_look_up("KILN.internal.", ns_t_a), RELAY_FOUND);
	rig_expect(rig_look_up(INWARD_HOST, ns_t_txt), RELAY_NO_NAME);

	int guest = call(&gateway);

	rig_expect_open(guest, gateway);
	rig_order("", "");
	rig_expect_open(guest, gateway);
	assert_int_equal(rig.ledger.bytes_out, 0);
	rig_say(guest, RELAY_END, span_of(NULL, 0));
	assert_int_equal(rig_read(gateway, rig.frame, 1), 0);
	rig_write(gateway, "bye", 3);
	rig_close(gateway);
	rig_expect(guest, RELAY_DATA);
	rig_expect(guest, RELAY_END);
	rig_expect(guest, -1);
	rig_expect(rig_look_up("a." INWARD_HOST, ns_t_a), RELAY_DENIED);
}

static void the_brokers_refusal_reaches_the_guest(void **state)
{
	static const struct link_msg m = { LINK_CALLED, .called = { true, "no children" } };

	(void)state;
	rig_order("*", "*");
	rig_expect_why(rig_open(INWARD_HOST, 443), RELAY_DENIED, INWARD_URL);
	assert_false(rig_is_readable(rig.link));

	int guest = rig_open(INWARD_HOST, INWARD_PORT);

	expect_call();
	assert_int_equal(channel_send(rig.link, link_msg_fields, &m, NULL), 0);
	rig_expect_why(guest, RELAY_DENIED, "no children");
	rig_expect(guest, -1);
}

static void callers_take_turns_and_one_that_leaves_holds_up_nobody(void **state)
{
	int gone = rig_open(INWARD_HOST, INWARD_PORT), guests[3];

	(void)state;
	expect_call();
	for (size_t i = 0; i < ARRAY_LEN(guests); i++) {
		guests[i] = rig_open(INWARD_HOST, INWARD_PORT);
		rig_settle();
	}
	rig_close(gone);
	rig_settle();
	for (size_t i = 0; i < ARRAY_LEN(guests); i++) {
		if (i > 0)
			expect_call();

		int gateway = give_stream();

		rig_expect(guests[i], RELAY_CONNECTED);
		rig_expect_open(guests[i], gateway);
		rig_close(guests[i]);
		assert_int_equal(rig_read(gateway, rig.frame, 1), 0);
	}
	/* One that nobody waits for is closed. */
	assert_int_equal(rig_read(give_stream(), rig.frame, 1), 0);
}

static void look_up_times(int count)
{
	while (count-- > 0) {
		int guest = rig_look_up(INWARD_HOST, ns_t_a);

		rig_expect(guest, RELAY_FOUND);
		rig_close(guest);
	}
}

static void past_a_seconds_worth_a_call_is_delayed(void **state)
{
	int gateway;

	(void)state;
	rig_stop_clock();
	rig_order("", "");
	look_up_times(INWARD_OPENS_PER_S - 1);
	call(&gateway);
	rig_open(INWARD_HOST, INWARD_PORT);
	rig_expect_wait(rig.link, 1000 / INWARD_OPENS_PER_S);
	expect_call();
	look_up_times(INWARD_OPENS_PER_S * RELAY_PACE_WAIT_MS / 1000);
	rig_expect_why(rig_open(INWARD_HOST, INWARD_PORT), RELAY_DENIED, "200 connections");
}

static void a_call_outlasts_a_brokers_restart_but_not_its_silence(void **state)
{
	int guest = rig_open(INWARD_HOST, INWARD_PORT);

	(void)state;
	expect_call();
	rig_close(rig.link);
	rig_relink();
	expect_call();
	give_stream();
	rig_expect(guest, RELAY_CONNECTED);

	rig_stop_clock();
	guest = rig_open(INWARD_HOST, INWARD_PORT);
	expect_call();
	rig_expect_wait(guest, INWARD_WAIT_MS);
	rig_expect_why(guest, RELAY_FAILED, "did not answer");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_sandbox_with_no_network_reaches_the_gateway_and_spends_nothing),
		RIG_TEST(the_brokers_refusal_reaches_the_guest),
		RIG_TEST(callers_take_turns_and_one_that_leaves_holds_up_nobody),
		RIG_TEST(past_a_seconds_worth_a_call_is_delayed),
		RIG_TEST(a_call_outlasts_a_brokers_restart_but_not_its_silence),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
