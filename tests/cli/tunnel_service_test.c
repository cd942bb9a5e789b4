/* The tunnel as a process: its options, its command, TLS, reloading, limits, logs and stopping. */
#include <signal.h>
#include <sys/stat.h>

#include "lib/util.h"
#include "tests/cli/tunnel_rig.h"

#define NEW_KEY "e2b_ffffffffffffffffffffffffffffffffffffffff"
#define NEW_LIST "GET /v2/sandboxes HTTP/1.1\r\n" HOST "X-API-Key: " NEW_KEY "\r\n\r\n"
#define HEALTH "GET /health HTTP/1.0\r\n\r\n"
#define PREVIEW "GET / HTTP/1.1\r\nHost: 80-box1.localhost\r\n\r\n"
#define FAILED 125

static void serve(struct end *client, struct end *node)
{
	end_head(node);
	end_send(node, NO_CONTENT);
	end_expect(client, NO_CONTENT);
}

static struct end *client_sending(const char *text)
{
	struct end *client = rig_client();

	end_send(client, text);
	return client;
}

static void a_command_gets_every_variable_and_gives_its_status(void **state)
{
	const char *script =
		"p=${E2B_API_URL##*:}; env | sed \"s/:$p/:P/\"; ls /proc/self/fd | xargs; exit 7";

	(void)state;
	setenv("E2B_DEBUG", "true", 1);
	setenv("E2B_ACCESS_TOKEN", "theirs", 1);
	setenv("E2B_DOMAIN", "elsewhere.invalid", 1);
	setenv("https_proxy", "http://proxy.invalid", 1);
	setenv("NO_PROXY", "a.invalid", 1);
	unsetenv("no_proxy");
	setenv("KILN_API_KEY", KEY, 1);
	assert_int_equal(RUN(command_tunnel, "--", "sh", "-c", script), 7);
	assert_out("E2B_API_URL=http://127.0.0.1:P\n");
	assert_out("E2B_SANDBOX_URL=http://127.0.0.1:P\n");
	assert_out("E2B_VOLUME_API_URL=http://127.0.0.1:P\n");
	assert_out("E2B_DOMAIN=localhost:P\n");
	assert_out("E2B_API_KEY=" KEY "\n");
	assert_out("NO_PROXY=a.invalid,127.0.0.1,.localhost\n");
	assert_out("no_proxy=a.invalid,127.0.0.1,.localhost\n");
	assert_out("\n0 1 2 3\n");
	assert_null(strstr(scratch_read("out"), "E2B_DEBUG"));
	assert_null(strstr(scratch_read("out"), "E2B_ACCESS_TOKEN"));
	assert_string_equal(scratch_read("err"), "");

	assert_int_equal(RUN(command_tunnel, "sh", "-c", "kill -9 $$"), 128 + SIGKILL);
	assert_int_equal(RUN(command_tunnel, "./key"), 126);
	assert_int_equal(RUN(command_tunnel, "./absent"), 127);
	assert_err("cannot run ./absent");
}

static void signals_go_to_the_command_which_is_still_served(void **state)
{
	const char *script = "trap 'echo term' TERM; trap 'exit 3' HUP; echo $E2B_API_URL; echo up;"
			     "while :; do sleep 0.05; done";

	(void)state;
	rig_child = START(command_tunnel, "--api-key-file", "key", "--", "sh", "-c", script);
	scratch_await("out", "\nup\n");
	rig_port = (int)strtol(scratch_await("out", "127.0.0.1:"), NULL, 10);
	kill(rig_child, SIGTERM);
	scratch_await("out", "term");

	struct end *client = client_sending(LIST);

	serve(client, rig_node());
	kill(rig_child, SIGHUP);
	assert_int_equal(rig_wait(), 3);
}

/* As under nohup. */
static void a_command_ignores_what_the_tunnel_was_to_ignore(void **state)
{
	(void)state;
	for (int ignored = 1; ignored >= 0; ignored--) {
		signal(SIGUSR2, ignored ? SIG_IGN : SIG_DFL);
		assert_int_equal(RUN(command_tunnel, "sh", "-c", "kill -USR2 $$"),
				 ignored ? 0 : 128 + SIGUSR2);
	}
}

static void only_a_random_key_is_printed_and_each_is_new(void **state)
{
	char keys[2][64];

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
		rig_child = START(command_tunnel, NULL);
		scratch_await("out", "unset E2B_DEBUG\n");
		snprintf(keys[i], sizeof(keys[i]), "%s",
			 scratch_await("out", "export E2B_API_KEY=e2b_"));
		assert_int_equal(strspn(keys[i], "0123456789abcdef"), 40);
		kill(rig_child, SIGTERM);
		assert_int_equal(rig_wait(), 0);
	}
	assert_memory_not_equal(keys[0], keys[1], 40);
	rig_tunnel(WORDS(NULL));
	assert_out("export E2B_API_URL=");
	assert_null(strstr(scratch_read("out"), KEY));
}

static void mistakes_are_named_before_anything_runs(void **state)
{
	static const char *const cases[][3] = {
		{ "--listen", "0.0.0.0:0", "add --tls-cert and --tls-key" },
		{ "--listen", "[::]:0", "not a loopback address" },
		{ "--listen", "name:80", "--listen takes" },
		{ "--tls-cert", "node/node.pem", "go together" },
		{ "--domain", "*.example", "--domain takes" },
		{ "--domain", "https://example", "--domain takes" },
		{ "--domain", "example:0", "--domain takes" },
		{ "--domain", "127.0.0.1", "--domain takes" },
		{ "--api-key-file", KEY, "other users can see a command line" },
		{ "--api-key-file", "absent", "cannot read absent" },
		{ "--api-key-file", "d/ca.pem", "(d/ca.pem): line 1 is not an API key" },
	};
	char taken[32];

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(RUN(command_tunnel, cases[i][0], cases[i][1], "true"), FAILED);
		assert_err(cases[i][2]);
		assert_null(strstr(scratch_read("err"), KEY));
	}
	snprintf(taken, sizeof(taken), "%s", strrchr(lab_address, ':') + 1);
	assert_int_equal(RUN(command_tunnel, "--listen", taken, "true"), FAILED);
	assert_err("Address already in use; choose another port");
	chmod("key", 0644);
	assert_int_equal(RUN(command_tunnel, "--api-key-file", "key", "--listen", "127.0.0.1:0",
			     "--domain", "Example.:80", "printenv", "E2B_DOMAIN"),
			 0);
	assert_string_equal(scratch_read("out"), "example\n");
	assert_err("every user of this machine may read key");
}

static void previews_come_over_tls_and_follow_a_new_certificate(void **state)
{
	(void)state;
	lab_copy("node/node.pem", "tls.pem");
	lab_copy("node/node.key", "tls.key");
	rig_tunnel(WORDS("--domain", "example", "--tls-cert", "tls.pem", "--tls-key", "tls.key"));
	assert_out("export E2B_API_URL=https://127.0.0.1:");

	struct end *client = rig_secure_client("80-box1.example");

	assert_non_null(client);
	end_send(client, "GET /v1/run HTTP/1.1\r\nHost: 80-box1.example\r\n\r\n");

	struct end *node = rig_node();

	assert_contains(end_head(node), "X-Forwarded-Proto: https\r\nX-Forwarded-For: 127.0.0.1\r\n"
					"Kiln-Caller: preview\r\nE2b-Sandbox-Id: box1\r\n");
	lab_reinstall_node();
	lab_copy("node/node.pem", "tls.pem");
	kill(rig_child, SIGHUP);
	scratch_await("err", "does not belong to the certificate; the old one stays in force");
	assert_non_null(rig_secure_client("a.example"));
	lab_copy("node/node.key", "tls.key");
	kill(rig_child, SIGHUP);
	scratch_await("err", "reloaded the tunnel's certificate");
	assert_null(rig_secure_client("a.example"));
	end_send(node, NO_CONTENT);
	end_expect(client, NO_CONTENT);
}

static void the_key_follows_its_file_unless_that_is_bad(void **state)
{
	(void)state;
	tunnel_limits.reload_ms = 10;
	rig_tunnel(WORDS(NULL));

	struct end *client = client_sending(NEW_LIST);

	assert_contains(end_message(client), "the API key is not this tunnel's");
	scratch_write("key", "\n\noops\n", 0600);
	scratch_await("err", "line 3 is not an API key");
	end_send(client, LIST);

	struct end *node = rig_node();

	serve(client, node);
	scratch_write("next", NEW_KEY, 0600);
	assert_int_equal(rename("next", "key"), 0);
	scratch_await("err", "reloaded the API key");
	end_send(client, LIST);
	assert_contains(end_message(client), "HTTP/1.1 401 ");
	end_send(client, NEW_LIST);
	serve(client, node);
}

static void a_new_client_certificate_retires_the_old_connections(void **state)
{
	struct peer before, after;
	struct error err;

	(void)state;
	assert_int_equal(RUN(command_pki_issue, "team", "--tenant", "t", "--role", "client"), 0);
	rig_tunnel(WORDS(NULL));

	struct end *client = client_sending(LIST), *node = rig_node();

	assert_int_equal(tls_peer(node->tls, &before, &err), 0);
	lab_copy("d/team.pem", "d/operator.pem");
	lab_copy("d/team.key", "d/operator.key");
	end_head(node);
	kill(rig_child, SIGHUP);
	scratch_await("err", "reloaded the client certificate");
	end_send(node, NO_CONTENT);
	end_expect(client, NO_CONTENT);
	end_await_hangup(node);
	end_send(client, LIST);
	assert_int_equal(tls_peer(rig_node()->tls, &after, &err), 0);
	assert_string_equal(after.name, "team");
	assert_string_not_equal(before.name, "team");
}

static void health_says_only_whether_the_node_is_ready(void **state)
{
	(void)state;
	tunnel_limits.health_ms = 3000;
	rig_tunnel(WORDS(NULL));

	struct end *client = client_sending(HEALTH), *node = rig_node();

	assert_string_equal(end_head(node), "GET /v1/node HTTP/1.1\r\nHost: localhost\r\n\r\n");
	end_send(node, "HTTP/1.1 200 OK\r\nContent-Length: 20\r\n\r\n{\"ready\":true,\"a\":1}");
	assert_contains(end_head(client), "HTTP/1.1 200 ");
	end_expect(client, "{\"status\":\"ok\"}\n");

	client = client_sending(HEALTH);
	end_head(node);
	end_send(node, "HTTP/1.1 200 OK\r\nContent-Length: 15\r\n\r\n{\"ready\":false}");
	assert_contains(end_message(client), "not ready");
	assert_contains(end_message(client_sending(HEALTH)), "did not answer in time");
}

static void a_request_must_come_in_time_and_in_measure(void **state)
{
	(void)state;
	tunnel_limits.stranger_ms = 1000;
	rig_tunnel(WORDS(NULL));

	struct end *known = client_sending("GET /files HTTP/1.1\r\n" FOR_ENVD "\r\n");
	struct end *node = rig_node();

	serve(known, node);

	struct end *silent = rig_client(), *slow = client_sending("GET / HT");

	assert_int_equal(end_ending(silent), 0);
	assert_contains(end_message(slow), "HTTP/1.1 408 ");
	end_send(known, LIST);
	serve(known, node);

	struct end *wordy = client_sending("GET / HTTP/1.1\r\nX: ");

	end_send_filler(wordy, 64 * KIB);
	assert_contains(end_message(wordy), "its headers are over 64 KiB");
}

/* With no key, a head that has been read gets 401. */
static void a_head_may_reach_its_limits_and_no_more(void **state)
{
	static const char start[] = "GET /v2/sandboxes HTTP/1.1\r\n" HOST "X: ";

	(void)state;
	rig_tunnel(WORDS(NULL));
	for (int past = 0; past < 2; past++) {
		struct end *large = client_sending(start), *many = client_sending(start);

		end_send_filler(large, 64 * KIB - strlen(start) - 4 + past);
		end_send(large, "\r\n\r\n");
		assert_contains(end_message(large), past ? "HTTP/1.1 431 " : "HTTP/1.1 401 ");
		for (int headers = 2; headers < 512 + past; headers++)
			end_send(many, "a\r\nX: ");
		end_send(many, "a\r\n\r\n");
		assert_contains(end_message(many), past ? "over 512 headers" : "HTTP/1.1 401 ");
	}
}

static void a_connection_that_was_served_is_not_kept_for_ever(void **state)
{
	(void)state;
	tunnel_limits.patience_ms = 200;
	rig_tunnel(WORDS(NULL));

	struct end *client = client_sending(LIST);

	serve(client, rig_node());
	assert_int_equal(end_ending(client), 0);
}

static void only_so_many_connections_to_the_node_are_kept(void **state)
{
	struct end *clients[2], *nodes[2];

	(void)state;
	tunnel_limits.spares = 1;
	rig_tunnel(WORDS(NULL));
	for (int i = 0; i < 2; i++) {
		clients[i] = client_sending(LIST);
		nodes[i] = rig_node();
		end_head(nodes[i]);
	}
	for (int i = 0; i < 2; i++) {
		end_send(nodes[i], NO_CONTENT);
		end_expect(clients[i], NO_CONTENT);
	}
	end_await_hangup(nodes[0]);
	end_send(clients[0], LIST);
	serve(clients[0], nodes[1]);
}

static void strangers_and_previews_cannot_crowd_out_the_others(void **state)
{
	(void)state;
	tunnel_limits.clients = 3;
	rig_tunnel(WORDS("--domain", "localhost"));

	struct end *preview = client_sending(PREVIEW), *node = rig_node();

	end_head(node);
	end_send(node, "HTTP/1.1 200 OK\r\n" CHUNKED "\r\n");
	end_head(preview);

	struct end *second = client_sending(PREVIEW);

	assert_contains(end_message(second), "already carries 1 preview requests");
	end_send(second, "POST /files HTTP/1.1\r\n" FOR_ENVD "Content-Length: 9\r\n\r\n");
	end_head(rig_node());

	struct end *holder = client_sending(LIST), *holders_node = rig_node();

	end_head(holders_node);
	client_sending(LIST);
	assert_int_equal(end_ending(second), -ECONNRESET);
	end_head(rig_node());
	assert_int_equal(end_ending(rig_client()), 0);
	scratch_await("err", "all 3 are busy");
	end_send(holders_node, NO_CONTENT);
	end_expect(holder, NO_CONTENT);
}

static void a_token_that_worked_keeps_an_idle_connection_its_place(void **state)
{
	(void)state;
	tunnel_limits.clients = 2;
	rig_tunnel(WORDS(NULL));

	struct end *known = client_sending("GET /files HTTP/1.1\r\n" FOR_ENVD "\r\n");
	struct end *node = rig_node();

	serve(known, node);

	struct end *curious = client_sending("GET /health HTTP/1.1\r\n" FOR_ENVD "\r\n");

	serve(curious, node);
	rig_client();
	assert_int_equal(end_ending(curious), 0);
	end_send(known, LIST);
	serve(known, node);
}

/* The node refuses a stream with the status 200, whatever type its request had. */
static void a_refused_stream_does_not_pass_for_a_token_that_worked(void **state)
{
	(void)state;
	tunnel_limits.clients = 2;
	rig_tunnel(WORDS(NULL));

	struct end *known = client_sending(LIST), *node = rig_node();

	serve(known, node);

	struct end *stranger = client_sending("POST /process.Process/Start HTTP/1.1\r\n" FOR_ENVD
					      "Content-Type: application/json\r\n\r\n");

	end_head(node);
	end_send(node, "HTTP/1.1 200 OK\r\nContent-Type: application/connect+json\r\n"
		       "Content-Length: 2\r\n\r\nno");
	end_message(stranger);
	rig_client();
	assert_int_equal(end_ending(stranger), 0);
	end_send(known, LIST);
	serve(known, node);
}

static void the_log_has_a_line_a_request_and_no_secret(void **state)
{
	static const char *const requests[] = {
		"GET /files?signature=SECRET HTTP/1.1\r\n" HOST "\r\n",
		"GET /files HTTP/1.1\r\n" FOR_ENVD "X-Access-Token: SECRET\r\n\r\n",
		"GET /reset/SECRET HTTP/1.1\r\nHost: 80-box1.localhost\r\n\r\n",
		"GET /v1/sandboxes/box1/ports/80/SECRET HTTP/1.1\r\n" WITH_KEY "\r\n",
		"GET /sandboxes/" KEY " HTTP/1.1\r\n" WITH_KEY "\r\n",
	};

	(void)state;
	rig_tunnel(WORDS(NULL));

	struct end *client = client_sending(LIST), *node = rig_node();

	serve(client, node);
	for (size_t i = 0; i < ARRAY_LEN(requests); i++) {
		end_send(client, requests[i]);
		serve(client, node);
	}
	scratch_await("err", "\nkiln: 127.0.0.1 key GET /sandboxes/e2b_ 204 ");
	assert_err("\nkiln: 127.0.0.1 anonymous GET box1:49983/files 204 ");
	assert_err("\nkiln: 127.0.0.1 anonymous GET box1:80 204 ");
	assert_null(strstr(scratch_read("err"), "SECRET"));
	assert_null(strstr(scratch_read("err"), KEY));
}

static void a_stop_lets_requests_finish(void **state)
{
	(void)state;
	rig_tunnel(WORDS(NULL));

	struct end *idle = rig_client(), *client = client_sending(LIST), *node = rig_node();

	end_head(node);
	kill(rig_child, SIGTERM);
	assert_int_equal(end_ending(idle), 0);
	end_send(node, NO_CONTENT);
	assert_contains(end_head(client), "204 No Content\r\nConnection: close");
	end_close(client);
	assert_int_equal(rig_wait(), 0);
	assert_null(strstr(scratch_read("err"), "cutting"));
}

static void a_stop_does_not_wait_for_ever(void **state)
{
	(void)state;
	tunnel_limits.stop_ms = 50;
	rig_tunnel(WORDS(NULL));

	struct end *client = client_sending(LIST), *node = rig_node();

	end_head(node);
	kill(rig_child, SIGTERM);
	assert_int_equal(rig_wait(), 0);
	assert_int_equal(end_ending(client), -ECONNRESET);
	assert_int_equal(end_ending(node), -ECONNRESET);
}

static void the_console_says_which_node_of_a_fleet_it_shows(void **state)
{
	char fleet[128];

	(void)state;
	snprintf(fleet, sizeof(fleet),
		 "name: f.example\nhaproxy: %s\nnodes: {ann: 127.0.0.2, bob: 127.0.0.3}\n",
		 getenv("KILN_URL") + strlen("https://"));
	scratch_write("fleet.yaml", fleet, 0600);
	rig_child = START(command_console, "--no-open", "--fleet", "fleet.yaml");
	scratch_await("err", "acts as you on https://ann.f.example:");
	assert_err("this is ann, the first in fleet.yaml; --node NAME picks another");
	kill(rig_child, SIGKILL);
	rig_wait();

	assert_int_equal(unlink("err"), 0);
	rig_child = START(command_console, "--no-open", "--fleet", "fleet.yaml", "--node", "bob");
	scratch_await("err", "acts as you on https://bob.f.example:");
	assert_null(strstr(scratch_read("err"), "picks another"));
	kill(rig_child, SIGKILL);
	rig_wait();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_command_gets_every_variable_and_gives_its_status),
		RIG_TEST(signals_go_to_the_command_which_is_still_served),
		RIG_TEST(a_command_ignores_what_the_tunnel_was_to_ignore),
		RIG_TEST(only_a_random_key_is_printed_and_each_is_new),
		RIG_TEST(mistakes_are_named_before_anything_runs),
		RIG_TEST(previews_come_over_tls_and_follow_a_new_certificate),
		RIG_TEST(the_key_follows_its_file_unless_that_is_bad),
		RIG_TEST(a_new_client_certificate_retires_the_old_connections),
		RIG_TEST(health_says_only_whether_the_node_is_ready),
		RIG_TEST(a_request_must_come_in_time_and_in_measure),
		RIG_TEST(a_head_may_reach_its_limits_and_no_more),
		RIG_TEST(a_connection_that_was_served_is_not_kept_for_ever),
		RIG_TEST(only_so_many_connections_to_the_node_are_kept),
		RIG_TEST(strangers_and_previews_cannot_crowd_out_the_others),
		RIG_TEST(a_token_that_worked_keeps_an_idle_connection_its_place),
		RIG_TEST(a_refused_stream_does_not_pass_for_a_token_that_worked),
		RIG_TEST(the_log_has_a_line_a_request_and_no_secret),
		RIG_TEST(a_stop_lets_requests_finish),
		RIG_TEST(a_stop_does_not_wait_for_ever),
		RIG_TEST(the_console_says_which_node_of_a_fleet_it_shows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
