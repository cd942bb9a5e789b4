/* Guests' connections: plain HTTP, whose sender the broker names, and which leave room for clients. */
#include <poll.h>
#include <stdio.h>

#include "tests/gateway/port_play.h"

#define SHORT_MS 100
#define RUN "{'argv':['a']}"

/* Leaves a run waiting for the broker. Returns its id. */
static uint64_t begin_run(struct client *c, const char *tenant, const char *sandbox)
{
	client_open_guest(c, tenant, sandbox);
	client_post(c, "", RUN);
	return broker_expect(BROKER_ASK_RUN)->id;
}

static void expect_turned_away(const char *tenant, const char *sandbox, const char *limit)
{
	cleanup_client struct client c = { 0 };

	client_open_guest(&c, tenant, sandbox);

	json_t *problem = client_expect(&c, 503, "{'error_code':'overloaded'}");

	assert_contains(json_string_value(json_object_get(problem, "message")), limit);
	client_expect_end(&c);
}

static void a_guest_is_who_the_broker_says_whatever_it_sends(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };

	(void)state;
	rig_start();
	client_open_guest(&c, "acme", "dev9");
	client_post(&c, "X-API-Key: e2b_00\r\nKiln-Task: other\r\nHost: dev8\r\n", RUN);

	const struct broker_msg *ask = broker_expect(BROKER_ASK_RUN);

	assert_string_equal(ask->peer.guest, "dev9");
	assert_string_equal(ask->peer.tenant, "acme");
	assert_string_equal(ask->peer.role, "");
	assert_string_equal(ask->peer.key, "");
	assert_string_equal(ask->peer.task, "");
	broker_grant(ask->id, &s);
	sandbox_finish(&s, "hello");
	client_expect(&c, 200, "{'stdout':'hello'}");

	/* It has no certificate that a new trust could refuse. */
	rig_send_trust();
	client_post(&c, "", RUN);

	uint64_t id = broker_expect(BROKER_ASK_RUN)->id;

	client_close(&c);
	assert_int_equal(broker_expect(BROKER_CANCEL)->id, id);
}

static void each_limit_is_named_and_leaves_the_others_their_room(void **state)
{
	struct client guests[4] = { 0 };
	cleanup_client struct client c = { 0 };

	(void)state;
	limits.sandbox_connections = 2;
	limits.tenant_connections = 3;
	limits.guest_connections = 4;
	limits.connections = 5;
	rig_start();
	begin_run(&guests[0], "acme", "dev1");
	begin_run(&guests[1], "acme", "dev1");
	expect_turned_away("acme", "dev1", "a sandbox may have 2 ");
	begin_run(&guests[2], "acme", "dev2");
	expect_turned_away("acme", "dev3", "a tenant's sandboxes may have 3 ");
	begin_run(&guests[3], "other", "dev4");
	expect_turned_away("third", "dev5", "all sandboxes may have 4 ");
	client_open(&c, NULL);
	rig_ping(&c);

	client_close(&guests[0]);
	broker_expect(BROKER_CANCEL);
	begin_run(&guests[0], "third", "dev5");
	for (size_t i = 0; i < ARRAY_LEN(guests); i++)
		client_close(&guests[i]);
}

static void only_a_guests_own_idle_connection_gives_way_to_it(void **state)
{
	cleanup_client struct client client = { 0 }, idle = { 0 }, next = { 0 };

	(void)state;
	limits.sandbox_connections = 1;
	limits.connections = 2;
	rig_start();
	client_open(&client, NULL);
	rig_ping(&client);
	client_open_guest(&idle, "acme", "dev1");
	rig_ping(&idle);
	expect_turned_away("acme", "dev2", "all 2 connections");
	begin_run(&next, "acme", "dev1");
	client_expect_end(&idle);
	rig_ping(&client);
}

static void post_large_run(struct client *c)
{
	cleanup_buf struct buf body = TEST_BUF;
	char head[128];

	put_repeated(&body, "{\"argv\":[\"a\"],\"stdin\":\"", 1);
	put_repeated(&body, "x", 100 * KIB);
	put_repeated(&body, "\"}", 1);
	snprintf(head, sizeof(head), "POST /v1/run HTTP/1.1\r\nContent-Length: %zu\r\n\r\n",
		 body.len);
	client_send(c, head);
	client_send_bytes(c, buf_span(&body));
}

static void guests_run_out_of_memory_before_clients_do(void **state)
{
	cleanup_client struct client guest = { 0 }, client = { 0 };

	(void)state;
	limits.guest_bytes = 80 * KIB;
	rig_start();
	client_open_guest(&guest, "acme", "dev1");
	post_large_run(&guest);
	client_expect(&guest, 503, "{'code':'overloaded'}");
	client_open(&client, NULL);
	post_large_run(&client);
	broker_expect(BROKER_ASK_RUN);
	expect_turned_away("acme", "dev1", "keeps the rest for clients");
}

static void a_guest_can_end_its_half_of_a_forwarded_port(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };

	(void)state;
	rig_start();
	client_open_guest(&c, "acme", "dev9");
	client_send(&c, "GET " FORWARD_PATH " HTTP/1.1\r\n" TCP_UPGRADE);
	port_accept(&s);
	client_expect_text(&c, "HTTP/1.1 101 Switching Protocols\r\n" TCP_UPGRADE);
	client_send(&c, "up");
	client_half_close(&c);
	port_expect(&s, "up");
	assert_int_equal(port_next_frame(&s)->type, AGENT_END);
	assert_false(comes_within(s.agent, POLLRDHUP, SHORT_MS));
	port_say(&s, "down");
	port_say_mark(&s, AGENT_END);
	client_expect_text(&c, "down");
	client_expect_last(&c, true);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_guest_is_who_the_broker_says_whatever_it_sends),
		rig_test(each_limit_is_named_and_leaves_the_others_their_room),
		rig_test(only_a_guests_own_idle_connection_gives_way_to_it),
		rig_test(guests_run_out_of_memory_before_clients_do),
		rig_test(a_guest_can_end_its_half_of_a_forwarded_port),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
