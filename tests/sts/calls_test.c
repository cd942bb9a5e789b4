/* The limits of calls, against a server on loopback. It acts, and time passes, only within poll(). */
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#include "lib/text/json_bytes.h"
#include "supervisor/sts/assume.h"
#include "supervisor/sts/call.h"
#include "supervisor/sts/instance.h"
#include "supervisor/sts/webhook.h"
#include "tests/support/test.h"

/* For deliver() alone: syslog_ship() never returns. */
#include "supervisor/sts/syslog.c" // NOLINT(bugprone-suspicious-include)

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define SCRIPT(...) (served = 0, script = (const struct reply[]){ __VA_ARGS__, { 0 } })
#define KEYS "{\"AccessKeyId\":\"ID\",\"SecretAccessKey\":\"s\",\"Token\":\"t\"}"

struct reply {
	int status;
	int after_ms;
	const char *body;
	int body_bytes; /* to which spaces bring it */
};

static const struct reply *script;
static size_t served;
static int listener, peer = -1;
static uint64_t now_ms = 1000, peer_reads_ms;
static struct role_request request;
static struct error err;

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	(void)clock_id;
	*tp = (struct timespec){ (time_t)(now_ms / 1000), (long)(now_ms % 1000 * 1000000) };
	return 0;
}

static bool serve(int timeout_ms)
{
	const struct reply *r = &script[served++];
	const char *body = r->body ?: "";
	int bytes = MAX(r->body_bytes, (int)strlen(body));

	assert_int_not_equal(r->status, 0);
	close_fd(&peer);
	peer = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	now_ms += MIN(r->after_ms, timeout_ms);
	if (r->after_ms > timeout_ms)
		return false;
	assert_true(dprintf(peer, "HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%*s", r->status,
			    bytes, bytes, body) > 0);
	return true;
}

int poll(struct pollfd *fds, nfds_t nfds, int timeout)
{
	static const struct timespec patience = { .tv_sec = 30 };
	static bool is_unserved;

	if (nfds == 0) {
		now_ms += timeout;
		if (peer_reads_ms && now_ms >= peer_reads_ms)
			assert_int_equal(read(peer, &(char){ 0 }, 1), 1);
		return 0;
	}

	bool is_due = is_unserved && fds->events == POLLIN;

	is_unserved = fds->events == POLLOUT;
	return is_due && !serve(timeout) ? 0 : ppoll(fds, nfds, &patience, NULL);
}

static int set_up(void **state)
{
	struct sockaddr_in at = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	socklen_t len = sizeof(at);

	(void)state;
	listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	assert_int_equal(bind(listener, (struct sockaddr *)&at, len), 0);
	assert_int_equal(getsockname(listener, (struct sockaddr *)&at, &len), 0);
	snprintf(request.metadata, sizeof(request.metadata), "http://127.0.0.1:%u",
		 ntohs(at.sin_port));
	snprintf(request.sts, sizeof(request.sts), "https://127.0.0.1:%u", ntohs(at.sin_port));
	return listen(listener, 1);
}

static int tear_down(void **state)
{
	(void)state;
	peer_reads_ms = 0;
	close_fd(&peer);
	close_fd(&listener);
	return 0;
}

/* Returns how many times it was posted. */
static size_t announce(void)
{
	static struct round round = { .order = { "n", .path = "/" } };
	cleanup_json json_t *news = json_pack("{ss ss}", "approval", "a", "expires", "9999");

	round.order.key = span_text("key");
	assert_int_equal(aws_endpoint_parse(request.metadata, &round.order.server, &err), 0);
	webhook_tell(&round, news);
	return served;
}

static void webhook_that_refuses_is_tried_four_times(void **state)
{
	(void)state;
	SCRIPT({ .status = 500 }, { .status = 200 }, { .status = 200 });
	assert_int_equal(announce(), 2);
	SCRIPT({ .status = 500 }, { .status = 408 }, { .status = 429 }, { .status = 503 },
	       { .status = 200 });
	assert_int_equal(announce(), 4);
	SCRIPT({ .status = 400 }, { .status = 200 });
	assert_int_equal(announce(), 1);
}

static void webhook_that_is_slow_is_asked_again(void **state)
{
	(void)state;
	SCRIPT({ .status = 200, .after_ms = 15000 }, { .status = 200 });
	assert_int_equal(announce(), 1);
	SCRIPT({ .status = 200, .after_ms = 15001 }, { .status = 200 });
	assert_int_equal(announce(), 2);
}

static void calls_for_a_role_share_their_time(void **state)
{
	struct role_answer answer;

	(void)state;
	for (int over = 0; over < 2; over++) {
		SCRIPT({ .status = 200, .after_ms = 5000, .body = "token" },
		       { .status = 404, .after_ms = 10000 + over });
		assert_int_equal(assume(&request, NULL, &answer, &err),
				 over ? -ETIMEDOUT : -EACCES);
		assert_contains(err.text, over ? "in time" : "the status 404");
	}
}

static void answer_has_a_limit(void **state)
{
	struct aws_keys keys;

	(void)state;
	for (int over = 0; over < 2; over++) {
		SCRIPT({ .status = 200, .body = "token" }, { .status = 200, .body = "role" },
		       { .status = 200, .body = KEYS, .body_bytes = CALL_ANSWER_MAX + over });
		assert_int_equal(instance_keys(&request, now_ms + 1000, &keys, &err),
				 over ? -EMSGSIZE : 0);
	}
	assert_string_equal(keys.id, "ID");
	assert_contains(err.text, "over 64 KiB");
}

static void token_and_roles_name_have_a_limit(void **state)
{
	struct aws_keys keys;
	char word[1026];

	(void)state;
	for (int i = 0; i < 4; i++) {
		int over = i % 2;

		snprintf(word, sizeof(word), "%0*d", 1024 + over, 0);
		SCRIPT({ .status = 200, .body = i < 2 ? word : "token" },
		       { .status = 200, .body = i < 2 ? "role" : word },
		       { .status = 200, .body = KEYS });
		assert_int_equal(instance_keys(&request, now_ms + 1000, &keys, &err),
				 over ? -EBADMSG : 0);
	}
	assert_contains(err.text, "up to 1024 characters");
}

static void collector_that_takes_nothing_is_given_up(void **state)
{
	struct tls *t;
	int ends[2];

	(void)state;
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends),
			 0);
	peer = ends[1];
	assert_int_equal(tls_new_plain(ends[0], &t, &err), 0);
	for (int over = 0; over < 2; over++) {
		peer_reads_ms = now_ms + 30000 + over;
		assert_int_equal(deliver(t, ends[0], span_text("x"), &err), over ? -ETIMEDOUT : 0);
	}
	assert_contains(err.text, "took nothing for 30 s");
	tls_free(t);
	close(ends[0]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(webhook_that_refuses_is_tried_four_times),
		TEST(webhook_that_is_slow_is_asked_again),
		TEST(calls_for_a_role_share_their_time),
		TEST(answer_has_a_limit),
		TEST(token_and_roles_name_have_a_limit),
		TEST(collector_that_takes_nothing_is_given_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
