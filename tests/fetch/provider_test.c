/* Each provider's way of asking, with its addresses replaced by a server of our own on loopback. */
#include <netinet/in.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>

#include "init/fetch/provider.h"
#include "lib/clock.h"
#include "lib/node.h"
#include "tests/support/test.h"

#define OK(body) "HTTP/1.0 200 OK\r\n\r\n" body
#define STATUS(code) "HTTP/1.1 " #code " X\r\nLocation: /other\r\nContent-Length: 2\r\n\r\nno"
#define ANSWERS(...) ((const char *[]){ __VA_ARGS__, NULL })

static struct {
	int listener;
	const char *const *answers;
	size_t asked;
	char requests[8][2048];
} mock;

static struct buf text;
static struct error err;

static int bound_socket(struct server *server)
{
	struct sockaddr_in at = { .sin_family = AF_INET,
				  .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t len = sizeof(at);
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	assert_int_equal(bind(fd, (struct sockaddr *)&at, len), 0);
	assert_int_equal(getsockname(fd, (struct sockaddr *)&at, &len), 0);
	*server = (struct server){ "127.0.0.1", ntohs(at.sin_port) };
	return fd;
}

static void *serve(void *unused)
{
	for (int fd; (fd = accept(mock.listener, NULL, NULL)) >= 0; close(fd)) {
		const char *answer = *mock.answers ? *mock.answers++ : STATUS(400);

		if (read(fd, mock.requests[mock.asked++], sizeof(mock.requests[0]) - 1) > 0)
			send(fd, answer, strlen(answer), MSG_NOSIGNAL);
	}
	return unused;
}

/* Nothing listens at the provider's first address. */
static int fetch(const char *cloud, uint64_t patience_ms, const char *const *answers)
{
	struct provider provider = *provider_find(cloud);
	cleanup_close int deaf = bound_socket(&provider.servers[0]);
	pthread_t thread;

	memset(&mock, 0, sizeof(mock));
	mock.listener = bound_socket(&provider.servers[1]);
	mock.answers = answers;
	assert_true(deaf >= 0 && listen(mock.listener, 1) == 0);
	assert_int_equal(pthread_create(&thread, NULL, serve, NULL), 0);
	buf_done(&text);

	int r = provider_fetch(&provider, patience_ms, &text, &err);

	shutdown(mock.listener, SHUT_RDWR);
	pthread_join(thread, NULL);
	close(mock.listener);
	return r;
}

static void assert_text(const char *expected)
{
	assert_int_equal(text.len, strlen(expected));
	assert_memory_equal(text.data, expected, text.len);
}

static void aws_is_asked_with_the_token_that_it_gave(void **state)
{
	(void)state;
	assert_int_equal(fetch("aws", 0, ANSWERS(OK("AQ-_=="), OK("name: a\n"))), 0);
	assert_text("name: a\n");
	assert_contains(mock.requests[0], "PUT /latest/api/token HTTP/1.1\r\n");
	assert_contains(mock.requests[0], "\r\nX-aws-ec2-metadata-token-ttl-seconds: 60\r\n");
	assert_contains(mock.requests[1], "GET /latest/user-data HTTP/1.1\r\n");
	assert_contains(mock.requests[1], "\r\nX-aws-ec2-metadata-token: AQ-_==\r\n");
}

static void gcp_is_asked_with_its_header_and_may_answer_in_chunks(void **state)
{
	(void)state;
	assert_int_equal(fetch("gcp", 0,
			       ANSWERS("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
				       "2\r\nab\r\n1\r\nc\r\n0\r\n\r\n")),
			 0);
	assert_text("abc");
	assert_contains(mock.requests[0], "GET /computeMetadata/v1/instance/attributes/user-data ");
	assert_contains(mock.requests[0], "\r\nMetadata-Flavor: Google\r\n");
	assert_null(provider_find("azure"));
}

static void instance_may_have_no_user_data(void **state)
{
	(void)state;
	assert_int_equal(fetch("aws", 0, ANSWERS(OK("t"), STATUS(404))), 0);
	assert_int_equal(text.len, 0);
}

static void passing_failures_are_tried_again_until_patience_ends(void **state)
{
	const char *const *answers = ANSWERS(STATUS(503),
					     "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut",
					     OK("whole"));

	(void)state;
	assert_int_equal(fetch("gcp", 60000, answers), 0);
	assert_text("whole");
	assert_int_equal(fetch("gcp", 0, answers), -ETIMEDOUT);
	assert_contains(err.text, "Connection refused");
	assert_contains(err.text, "status 503");
}

static void lasting_failures_end_it_at_once_and_say_why(void **state)
{
	static const struct {
		const char *cloud, *answer, *words;
	} cases[] = {
		{ "aws", STATUS(403), "turn on the instance's metadata service" },
		{ "aws", STATUS(404), "a token got the status 404" },
		{ "aws", OK("t\r\nX-More: 1"), "not one word" },
		{ "aws", OK(""), "not one word" },
		{ "gcp", STATUS(302), "no redirect" },
		{ "gcp", "SSH-2.0\r\n", "not HTTP" },
		{ "gcp", OK("\x1f\x8b\x08"), "gzip" },
		{ "gcp", OK("Content-Type: multipart/mixed"), "MIME" },
		{ "gcp", OK("#!/bin/sh"), "a script" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_true(fetch(cases[i].cloud, 60000, ANSWERS(cases[i].answer)) < 0);
		assert_contains(err.text, cases[i].words);
		assert_true(mock.asked == 1 && text.len == 0);
	}
}

static int fetch_filled(const char *start, size_t filling)
{
	static char answer[CONFIG_BYTES_MAX + 64];

	memset(answer, 0, sizeof(answer));
	memset(stpcpy(answer, start), 'a', filling);
	return fetch("gcp", 0, ANSWERS(answer));
}

static void body_and_headers_have_limits(void **state)
{
	(void)state;
	assert_int_equal(fetch_filled(OK(""), CONFIG_BYTES_MAX), 0);
	assert_int_equal(text.len, CONFIG_BYTES_MAX);
	assert_int_equal(fetch_filled(OK(""), CONFIG_BYTES_MAX + 1), -EMSGSIZE);
	assert_contains(err.text, "over 256 KiB");
	assert_int_equal(fetch_filled("HTTP/1.1 200 OK\r\nX: ", ANSWER_OVERHEAD_MAX), -EMSGSIZE);
	assert_contains(err.text, "headers are over 64 KiB");
}

static void silent_server_is_given_up(void **state)
{
	struct server server;
	cleanup_close int silent = bound_socket(&server);
	cleanup_answer struct answer answer;

	(void)state;
	answer_init(&answer, KIB);
	assert_int_equal(listen(silent, 1), 0);
	assert_int_equal(http_exchange(&server, "GET", monotonic_ms() + 100, &answer, &err),
			 -ETIMEDOUT);
}

static void answer_is_whole_only_with_its_last_byte_however_it_is_split(void **state)
{
	static const char bytes[] = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
				    "3\r\nabc\r\n2\r\nde\r\n0\r\n\r\n";

	(void)state;
	for (size_t end = 0; end <= strlen(bytes); end++) {
		cleanup_answer struct answer answer;

		answer_init(&answer, 5);
		for (size_t at = 0, step; at < end; at += step) {
			step = 1 + random_below(end - at);
			assert_int_equal(answer_feed(&answer, span_of(bytes + at, step), &err), 0);
		}
		assert_int_equal(answer.complete, end == strlen(bytes));
		if (answer.complete)
			assert_memory_equal(answer.body.data, "abcde", 5);
		else
			assert_int_equal(answer_feed(&answer, span_text(""), &err), -ECONNRESET);
	}
}

static void token_has_a_limit(void **state)
{
	char answer[2 * KIB];

	(void)state;
	for (int past = 0; past < 2; past++) {
		snprintf(answer, sizeof(answer), OK("%0*d"), 1024 + past, 7);
		assert_int_equal(fetch("aws", 0, ANSWERS(answer, OK("a"))), past ? -EBADMSG : 0);
		if (!past)
			assert_contains(mock.requests[1], "07\r\n");
	}
	assert_contains(err.text, "up to 1024 characters");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(aws_is_asked_with_the_token_that_it_gave),
		cmocka_unit_test(gcp_is_asked_with_its_header_and_may_answer_in_chunks),
		cmocka_unit_test(instance_may_have_no_user_data),
		cmocka_unit_test(passing_failures_are_tried_again_until_patience_ends),
		cmocka_unit_test(lasting_failures_end_it_at_once_and_say_why),
		cmocka_unit_test(body_and_headers_have_limits),
		cmocka_unit_test(silent_server_is_given_up),
		cmocka_unit_test(answer_is_whole_only_with_its_last_byte_however_it_is_split),
		cmocka_unit_test(token_has_a_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
