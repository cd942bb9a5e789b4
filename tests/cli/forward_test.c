#include <signal.h>

#include "lib/util.h"
#include "tests/cli/tunnel_rig.h"

#define SWITCHED "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n"

static void launch(int status, const char *body)
{
	rig_child = START(command_forward, "box", "0:5432", "0:80");

	struct end *node = rig_bare_node();

	assert_contains(end_head(node), "GET /v1/sandboxes/box HTTP/1.1\r\n");
	end_answer(node, status, body);
}

static void start(void)
{
	launch(200, "{}");
	scratch_await("out", " -> box:80\n");
	assert_out(" -> box:5432\n127.0.0.1:");
	rig_port = (int)strtol(scratch_await("out", "127.0.0.1:"), NULL, 10);
}

static void stop(void)
{
	kill(rig_child, SIGTERM);
	assert_int_equal(rig_wait(), 128 + SIGTERM);
}

static struct end *join(struct end *node)
{
	assert_contains(end_head(node), "GET /v1/sandboxes/box/forward/5432 HTTP/1.1\r\n");
	end_send(node, SWITCHED);
	return node;
}

static void either_side_may_finish_first(void **state)
{
	(void)state;
	start();
	for (int client_first = 0; client_first <= 1; client_first++) {
		struct end *client = rig_client(), *node = join(rig_node());
		struct end *first = client_first ? client : node,
			   *second = client_first ? node : client;

		end_send(first, "question");
		end_finish(first);
		end_expect(second, "question");
		assert_int_equal(end_ending(second), 0);

		size_t sent = end_fill(second);

		end_skip(first, sent);
		end_finish(second);
		assert_int_equal(end_ending(first), 0);
		shutdown(node->fd, SHUT_WR);
		end_await_hangup(node);
	}
	stop();
}

static void a_cut_on_one_side_is_a_reset_on_the_other(void **state)
{
	(void)state;
	start();

	struct end *client = rig_client(), *node = join(rig_node());

	end_send(node, "hi");
	end_expect(client, "hi");
	end_close(node);
	assert_int_equal(end_ending(client), -ECONNRESET);

	client = rig_client();
	node = join(rig_node());
	end_fill(node);
	end_close(client);
	end_await_hangup(node);
	stop();
}

static void a_closed_port_is_told_and_a_gone_sandbox_ends_it(void **state)
{
	(void)state;
	start();

	struct end *client = rig_client(), *node = rig_node();

	end_send(client, "held");
	end_head(node);
	end_answer(node, 502, "{\"code\":\"port_closed\",\"message\":\"not open\"}");
	assert_int_equal(end_ending(client), -ECONNRESET);
	scratch_await("err", "port 5432 of box: not open");

	rig_client();
	end_expect(node, "GET /v1/sandboxes/box/forward/5432 ");
	end_answer(node, 404, "{\"code\":\"sandbox_not_found\",\"message\":\"box was not found\"}");
	assert_int_equal(rig_wait(), 1);
	assert_err("box was not found");
}

static void mistakes_are_named_before_it_listens(void **state)
{
	static const char *const ports[] = {
		"0", "80:0", ":80", "80:", "65536", "1:2:3", "+80", ""
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(ports); i++) {
		assert_int_equal(RUN(command_forward, "box", ports[i]), 2);
		assert_err("neither PORT nor LOCAL:PORT");
	}
	assert_int_equal(RUN(command_forward, "box"), 2);
	assert_int_equal(RUN(command_forward, "../node", "80"), 2);
	launch(404, "{\"code\":\"sandbox_not_found\",\"message\":\"box was not found\"}");
	assert_int_equal(rig_wait(), 1);
	assert_err("box was not found");
	assert_string_equal(scratch_read("out"), "");
}

static void only_so_many_connections_are_carried(void **state)
{
	(void)state;
	tunnel_limits.clients = 1;
	start();

	struct end *client = rig_client(), *node = join(rig_node());

	assert_int_equal(end_ending(rig_client()), 0);
	scratch_await("err", "refused a connection: 1 are open already");
	end_send(node, "hi");
	end_expect(client, "hi");
	stop();
}

/* With as many ports as its one word says. */
static int forward_many(int argc, char **argv, struct error *err)
{
	int count = 2 + (int)strtol(argv[argc - 1], NULL, 10);
	char *words[80] = { argv[0], "box" };

	for (int i = 2; i < count; i++)
		words[i] = i + 1 < count ? "0:80" : "0:81";
	return command_forward.run(count, words, err);
}

static void only_so_many_ports_are_forwarded(void **state)
{
	struct command many = command_forward;

	(void)state;
	many.run = forward_many;
	assert_int_equal(RUN(many, "65"), 2);
	assert_err("at most 64 ports");
	rig_child = START(many, "64");

	struct end *node = rig_bare_node();

	end_head(node);
	end_answer(node, 200, "{}");
	scratch_await("out", " -> box:81\n");
	stop();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(either_side_may_finish_first),
		RIG_TEST(a_cut_on_one_side_is_a_reset_on_the_other),
		RIG_TEST(a_closed_port_is_told_and_a_gone_sandbox_ends_it),
		RIG_TEST(mistakes_are_named_before_it_listens),
		RIG_TEST(only_so_many_connections_are_carried),
		RIG_TEST(only_so_many_ports_are_forwarded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
