/* The tunnel's limits on slow clients, on its handshakes, and on what a fleet costs it. */
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "cli/tunnel/guide.h"
#include "tests/cli/fleet_laws.h"
#include "tests/cli/tunnel_rig.h"

#define LIMIT_MS 100
/* The loop's clock is a coarse one. */
#define TICK_MS 10
#define LONG_BODY "Content-Length: 1000000000\r\n\r\n"
#define SIGNED_UPLOAD "POST /files?signature=s HTTP/1.1\r\n" HOST "\r\n"
/* With one more digit, an id of the node a. */
#define BOX "/v1/sandboxes/a0123456789012345678"
#define TEMPLATE_BODY "{\"template\":\"t\"}"

static uint64_t began_ms;

/* The tunnel stands still meanwhile, so however slow we are, the request has come in time. */
static struct end *client_sending(const char *text)
{
	kill(rig_child, SIGSTOP);
	assert_int_equal(waitpid(rig_child, NULL, WUNTRACED), rig_child);

	struct end *client = rig_client();

	end_send(client, text);
	began_ms = monotonic_ms();
	kill(rig_child, SIGCONT);
	return client;
}

/* The tunnel has finished its own side, so only its reset of a further byte shows its close. */
static void upload_until_closed(const struct end *client, int gap_ms, int growth_ms)
{
	for (int tries = 0; tries < 2000; tries++, gap_ms += growth_ms) {
		if (send(client->fd, "x", 1, MSG_NOSIGNAL) < 0 ||
		    poll(&(struct pollfd){ .fd = client->fd }, 1, gap_ms) == 1) {
			assert_true(monotonic_ms() + TICK_MS >= began_ms + LIMIT_MS);
			return;
		}
	}
	fail_msg("the upload is still read");
}

static void a_strangers_refused_upload_is_not_read_for_long(void **state)
{
	(void)state;
	tunnel_limits.stranger_ms = LIMIT_MS;
	rig_tunnel(WORDS(NULL));

	struct end *client = client_sending("POST /v1/run HTTP/1.1\r\n" HOST LONG_BODY);

	assert_contains(end_message(client), "HTTP/1.1 401 ");
	upload_until_closed(client, TICK_MS, 0);
}

static void a_holders_refused_upload_ends_at_a_pause_or_at_last(void **state)
{
	const struct tunnel_limits usual = tunnel_limits;

	(void)state;
	for (int pauses = 0; pauses < 2; pauses++) {
		tunnel_limits = usual;
		*(pauses ? &tunnel_limits.stranger_ms : &tunnel_limits.patience_ms) = LIMIT_MS;
		rig_tunnel(WORDS(NULL));

		struct end *client =
			client_sending("POST /v1/node HTTP/1.1\r\n" WITH_KEY LONG_BODY);

		assert_contains(end_message(client), "HTTP/1.1 403 ");
		upload_until_closed(client, pauses ? LIMIT_MS + 2 * TICK_MS : TICK_MS, pauses);
		kill(rig_child, SIGTERM);
		assert_int_equal(rig_wait(), 0);
	}
}

static void a_client_that_takes_none_of_its_reply_is_reset(void **state)
{
	static const uint8_t filler[TLS_RECORD_BYTES];
	socklen_t len = sizeof(int);
	struct error err;
	int code;

	(void)state;
	tunnel_limits.patience_ms = LIMIT_MS;
	rig_tunnel(WORDS(NULL));

	struct end *client = client_sending(LIST), *node = rig_node();

	end_head(node);
	began_ms = monotonic_ms();
	end_send(node, "HTTP/1.1 200 OK\r\n" LONG_BODY);
	while (tls_write(node->tls, span_of(filler, sizeof(filler)), &err) == 0 &&
	       tls_flush(node->tls, &err) == 0)
		assert_int_equal(tls_unsent(node->tls), 0);
	end_await_hangup(client);
	assert_true(monotonic_ms() + TICK_MS >= began_ms + LIMIT_MS);
	assert_int_equal(getsockopt(client->fd, SOL_SOCKET, SO_ERROR, &code, &len), 0);
	assert_int_equal(code, ECONNRESET);
}

static void a_request_waits_while_so_many_handshakes_are_open(void **state)
{
	struct end *nodes[2];

	(void)state;
	tunnel_limits.dials = ARRAY_LEN(nodes);
	rig_tunnel(WORDS(NULL));
	for (size_t i = 0; i <= ARRAY_LEN(nodes); i++)
		client_sending(LIST);
	for (size_t i = 0; i < ARRAY_LEN(nodes); i++)
		nodes[i] = rig_bare_node();
	assert_contains(end_message(client_sending("GET / HTTP/1.1\r\n" HOST "\r\n")),
			"HTTP/1.1 401 ");
	assert_false(rig_node_is_called());
	for (size_t i = 0; i < ARRAY_LEN(nodes); i++)
		assert_contains(end_head(rig_greet(nodes[i])), "GET /v2/sandboxes ");
	assert_contains(end_head(rig_node()), "GET /v2/sandboxes ");
}

/* The rig's node plays HAProxy, and both a.example and b.example. */
static void start_fleet(void)
{
	char text[256];

	snprintf(text, sizeof(text), "name: example\nhaproxy: %s\nnodes: {a: a.test, b: b.test}\n",
		 getenv("KILN_URL"));
	scratch_write("fleet.yaml", text, 0600);
	rig_tunnel(WORDS("--fleet", "fleet.yaml"));
}

static void strangers_have_only_so_many_questions_open(void **state)
{
	(void)state;
	tunnel_limits.inquiries = 2;
	start_fleet();
	client_sending(SIGNED_UPLOAD);
	for (int i = 0; i < 2; i++)
		assert_contains(end_head(rig_node()), "HEAD /files?signature=s ");

	const char *reply = end_message(client_sending(SIGNED_UPLOAD));

	assert_contains(reply, "HTTP/1.1 503 ");
	assert_contains(reply, "already asking its nodes 2 questions");
	client_sending(LIST);
	assert_contains(end_head(rig_node()), "GET /v2/sandboxes");
}

static void a_question_is_given_up_when_its_time_is_over(void **state)
{
	(void)state;
	tunnel_limits.inquiry_ms = LIMIT_MS;
	start_fleet();

	const char *reply = end_message(client_sending(LIST));

	assert_true(monotonic_ms() + TICK_MS >= began_ms + LIMIT_MS);
	assert_contains(reply, "HTTP/1.1 503 ");
	assert_contains(reply, "no answer from a, b");
	assert_contains(reply, "did not answer in time");
}

static void a_body_follows_its_sandbox_only_if_it_was_kept(void **state)
{
	struct end *home = NULL, *heir = NULL;
	char head[256];

	(void)state;
	start_fleet();
	for (int past = 1; past >= 0; past--) {
		size_t len = 256 * KIB + past;

		snprintf(head, sizeof(head),
			 "POST " BOX "%d/exec HTTP/1.1\r\n" WITH_KEY "Content-Length: %zu\r\n\r\n",
			 past, len);

		struct end *client = client_sending(head);

		end_head(home = home ?: rig_node());
		for (size_t left = len, part; (part = MIN(left, 32 * KIB)); left -= part) {
			end_send_filler(client, part);
			end_skip(home, part);
		}
		end_answer(home, 404, "{\"code\":\"sandbox_not_found\"}");
		assert_contains(end_head(heir = heir ?: rig_node()), "GET " BOX);
		end_answer(heir, 200, "{}");
		if (past) {
			const char *reply = end_message(client);

			assert_contains(reply, "HTTP/1.1 503 ");
			assert_contains(reply, "too long to be kept for another");
			continue;
		}
		assert_contains(end_head(heir), "POST " BOX);
		end_skip(heir, len);
		end_send(heir, NO_CONTENT);
		end_expect(client, NO_CONTENT);
	}
}

/* For a run whose head has that header, or if it is NULL that length. It lasts until the next. */
static struct guide *guide_of_run(const char *header, uint64_t length)
{
	static const struct verdict verdict;
	static struct message request;
	static struct rules rules;
	cleanup_buf struct buf head = BUF_INIT(KIB);
	struct refusal refusal;
	struct guide *g = NULL;
	char text[256];

	if (header)
		snprintf(text, sizeof(text), "POST /v1/run HTTP/1.1\r\n%s\r\n", header);
	else
		snprintf(text, sizeof(text),
			 "POST /v1/run HTTP/1.1\r\nContent-Length: %llu\r\n\r\n",
			 (unsigned long long)length);
	rules.fleet = fleet_laws_fleet();
	message_done(&request);
	message_init(&request, HTTP_REQUEST);
	assert_int_equal(buf_put(&head, text, strlen(text)), 0);
	assert_int_equal(message_parse(&request, &head, &refusal.why), 0);
	assert_int_equal(guide_new(&rules, &request, &verdict, NULL, &g, &refusal), 0);
	return g;
}

static size_t kept_of(const char *header, uint64_t length)
{
	struct guide *g = guide_of_run(header, length);
	size_t bytes = g->keep_bytes;

	guide_free(g);
	return bytes;
}

static void bodies_are_kept_up_to_their_own_limit_and_that_of_all(void **state)
{
	struct guide *open[4];

	(void)state;
	assert_int_equal(kept_of(NULL, 64 * MIB), 64 * MIB);
	assert_int_equal(kept_of(NULL, 64 * MIB + 1), 256 * KIB);
	assert_int_equal(kept_of(CHUNKED, 0), 1280 * KIB);
	for (size_t i = 0; i < ARRAY_LEN(open); i++)
		open[i] = guide_of_run(NULL, (i ? 64 : 63) * MIB);
	assert_int_equal(kept_of(NULL, MIB), MIB);
	assert_int_equal(kept_of(NULL, MIB + 1), 256 * KIB);
	for (size_t i = 0; i < ARRAY_LEN(open); i++)
		guide_free(open[i]);
	assert_int_equal(kept_of(NULL, MIB + 1), MIB + 1);
}

static void a_template_is_read_from_a_body_or_line_up_to_the_limit(void **state)
{
	static const char *const headers[] = { NULL, CHUNKED,
					       CHUNKED "Content-Type: application/x-ndjson\r\n" };
	static char body[MIB + 8] = TEMPLATE_BODY;

	(void)state;
	for (size_t i = 0; i < 2 * ARRAY_LEN(headers); i++) {
		size_t len = MIB + i % 2;
		bool by_lines = i / 2 == 2;
		struct guide *g = guide_of_run(headers[i / 2], len);

		memset(body + strlen(TEMPLATE_BODY), ' ', len - strlen(TEMPLATE_BODY));
		stpcpy(body + len, by_lines ? "\n{}\n" : "");
		if (g->journey.step == JOURNEY_READ)
			guide_read(g, span_text(body), true);
		assert_int_not_equal(g->journey.step, JOURNEY_READ);
		assert_string_equal(g->journey.it.name, i % 2 ? "" : "t");
		guide_free(g);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_strangers_refused_upload_is_not_read_for_long),
		RIG_TEST(a_holders_refused_upload_ends_at_a_pause_or_at_last),
		RIG_TEST(a_client_that_takes_none_of_its_reply_is_reset),
		RIG_TEST(a_request_waits_while_so_many_handshakes_are_open),
		RIG_TEST(strangers_have_only_so_many_questions_open),
		RIG_TEST(a_question_is_given_up_when_its_time_is_over),
		RIG_TEST(a_body_follows_its_sandbox_only_if_it_was_kept),
		cmocka_unit_test(bodies_are_kept_up_to_their_own_limit_and_that_of_all),
		cmocka_unit_test(a_template_is_read_from_a_body_or_line_up_to_the_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
