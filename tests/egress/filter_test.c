/* Finding out what is spoken, and the checks of names. */
#include <stdio.h>

#include "supervisor/egress/greeting.h"
#include "tests/egress/bench.h"

#define NAMES(...) ((const char *[]){ __VA_ARGS__, NULL })

static void other_protocols_pass_at_once(void **state)
{
	static const char *const firsts[] = { "EHLO x\r\n",
					      "HELO",
					      "PING",
					      "GET key",
					      "GET /k\r\n",
					      "\r\n",
					      "*1\r\n",
					      "\x16\x01",
					      "x",
					      "POST\r",
					      "SSH-2.0-x",
					      "PRI * HTTP/2.0",
					      "OPTIONS * RTSP/1.0" };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(firsts); i++) {
		cleanup_bench struct bench *b = bench_new("a.test", "a.test", 25);

		bench_say(b, &b->server, "220 hello\r\n");
		assert_string_equal(bench_heard(b, &b->guest), "220 hello\r\n");
		bench_say(b, &b->guest, firsts[i]);
		assert_string_equal(bench_heard(b, &b->server), firsts[i]);
		bench_end(b, &b->guest);
		assert_true(bench_ended(&b->server));
		bench_say(b, &b->server, "bye");
		assert_string_equal(bench_heard(b, &b->guest), "bye");
		assert_int_equal(b->denials, 0);
	}
}

static void what_was_held_passes_at_the_end(void **state)
{
	cleanup_bench struct bench *b = bench_new("a.test", "a.test", 7);

	(void)state;
	bench_say(b, &b->guest, "GE");
	assert_string_equal(bench_heard(b, &b->server), "");
	bench_end(b, &b->guest);
	assert_string_equal(bench_heard(b, &b->server), "GE");
	assert_true(bench_ended(&b->server));
}

static void web_ports_take_only_tls_http_and_ssh(void **state)
{
	static const struct {
		const char *first;
		bool passes;
	} cases[] = {
		{ "SSH-2.0-OpenSSH_10.0p2 Debian-7\r\n", true },
		{ "SSH-2.0-Ruby/Net::SSH_7.2 x86_64\n", true },
		{ "SSH-2.0-x / HTTP/1.1\r\nHost: b.test\r\n\r\n", false },
		{ "SSH-2.0-x\t/\tHTTP/1.1\r\n", false },
		{ "get / HTTP/1.1\r\nHost: b.test\r\n\r\n", false },
		{ "GET  / HTTP/1.1\r\nHost: b.test\r\n\r\n", false },
		{ "\r\nGET / HTTP/1.1\r\nHost: b.test\r\n\r\n", false },
		{ "GET http://b.test/\r\n", false },
		{ "PRI * HTTP/2.0\r\n", false },
	};

	(void)state;
	for (size_t i = 0; i < 2 * ARRAY_LEN(cases); i++) {
		cleanup_bench struct bench *b = bench_new("a.test", "a.test", i % 2 ? 80 : 443);
		cleanup_bench struct bench *bare = bench_new("*", "", 80);
		const char *first = cases[i / 2].first;

		b->piece = 0;
		bench_say(b, &b->guest, first);
		assert_string_equal(bench_heard(b, &b->server), cases[i / 2].passes ? first : "");
		assert_int_equal(b->result, cases[i / 2].passes ? 0 : -EACCES);
		assert_int_equal(b->denials, !cases[i / 2].passes);
		bench_say(bare, &bare->guest, first);
		assert_string_equal(bench_heard(bare, &bare->server), first);
	}
}

static void check_hello(const char *const *names, size_t padding, size_t record_bytes,
			uint16_t port, const char *refusal)
{
	cleanup_bench struct bench *b = bench_new("a.test", "a.test", port);
	cleanup_buf struct buf hello = BUF_INIT(MIB);

	bench_hello(&hello, names, padding, record_bytes);
	b->piece = 1 + random_below(hello.len);
	bench_send(b, &b->guest, span_of(hello.data, hello.len - 1));
	assert_int_equal(bench_take(b, &b->server).len, 0);
	bench_send(b, &b->guest, span_of(hello.data + hello.len - 1, 1));
	assert_int_equal(b->result, refusal ? -EACCES : 0);
	if (!refusal) {
		assert_true(span_equal(bench_take(b, &b->server), buf_span(&hello)));
		return;
	}
	assert_contains(b->why.text, refusal);
	assert_int_equal(bench_take(b, &b->server).len, 0);
	assert_int_equal(bench_heard(b, &b->guest)[0], 0x15);
}

static void a_hello_must_bear_the_name_once(void **state)
{
	(void)state;
	check_hello(NAMES("a.test"), 0, 16 * KIB, 443, NULL);
	check_hello(NAMES("A.Test."), 0, 1, 443, NULL);
	check_hello(NAMES(NULL), 0, 99, 5671, NULL);
	check_hello(NAMES(NULL), 0, 99, 443, "must give its server name");
	check_hello(NAMES("b.test"), 0, 99, 5671, "not the name");
	check_hello(NAMES("a.test.b.test"), 0, 99, 443, "not the name");
	check_hello(NAMES("a.test", "b.test"), 0, 99, 443, "more than one");
	check_hello(NAMES("a.test", "a.test"), 0, 99, 443, "more than one");
	check_hello(NAMES("a.test\n"), 0, 99, 443, "no host name");
	check_hello(NAMES(""), 0, 99, 5671, "no host name");
}

static void a_hello_has_a_limit(void **state)
{
	const size_t most = HELLO_BYTES_MAX - 62;

	(void)state;
	check_hello(NAMES("a.test"), most, 16 * KIB, 443, NULL);
	check_hello(NAMES("a.test"), most + 1, 16 * KIB, 443, "over 32 KiB");
	check_hello(NAMES("a.test"), 20 * KIB, 1, 443, "64 KiB with its records");
	check_hello(NAMES("a.test"), 20 * KIB, 17 * KIB, 443, "malformed");
}

static void any_split_of_a_hello_is_judged_alike(void **state)
{
	(void)state;
	for (int i = 0; i < 100; i++)
		check_hello(NAMES(i % 2 ? "a.test" : "b.test"), random_below(2000),
			    1 + random_below(1500), 443, i % 2 ? NULL : "not the name");
}

static void a_damaged_hello_never_yields_a_name_that_it_lacks(void **state)
{
	char name[HOST_NAME_SIZE];
	struct error err;

	(void)state;
	for (int i = 0; i < 5000; i++) {
		cleanup_buf struct buf hello = BUF_INIT(KIB);

		bench_hello(&hello, NAMES("a.test"), 4, KIB);
		assert_int_equal(greeting_server_name(span_of(hello.data, random_below(hello.len)),
						      name, &err),
				 -EAGAIN);
		random_fill(hello.data + random_below(hello.len), 1);
		if (greeting_server_name(buf_span(&hello), name, &err) == 0)
			assert_int_equal(strncasecmp(name, (char *)hello.data + hello.len - 6,
						     strlen(name)),
					 0);
	}
}

static void only_http_passes_where_requests_count(void **state)
{
	cleanup_bench struct bench *ssh = bench_new("GET a.test", "a.test", 443);
	cleanup_bench struct bench *smtp = bench_new("a.test", "a.test", 25);
	cleanup_bench struct bench *bare = bench_new("198.51.100.7/ok", "", 7);

	(void)state;
	bench_credential(smtp, CREDENTIAL_SWAP, "a.test", "Authorization");
	bench_say(ssh, &ssh->guest, "SSH-2.0-x\r\n");
	bench_say(smtp, &smtp->server, "220 hello\r\n");
	bench_say(bare, &bare->guest, "x");
	for (struct bench **b = (struct bench *[]){ ssh, smtp, bare, NULL }; *b; b++) {
		assert_int_equal((*b)->result, -EACCES);
		assert_contains((*b)->why.text, "only HTTP/1 and HTTPS pass");
		assert_string_equal(bench_heard(*b, &(*b)->server), "");
		assert_string_equal(bench_heard(*b, &(*b)->guest), "");
	}
}

static void saying_nothing_is_no_way_around_that(void **state)
{
	(void)state;
	for (int judged = 0; judged < 2; judged++) {
		cleanup_bench struct bench *b = bench_new(judged ? "a.test/" : "a.test", "a.test",
							  13);

		bench_end(b, &b->guest);
		bench_say(b, &b->server, "noon");
		bench_end(b, &b->server);
		assert_string_equal(bench_heard(b, &b->guest), judged ? "" : "noon");
		assert_true(bench_ended(&b->guest) && bench_ended(&b->server));
	}
}

static void tls_that_passed_is_cut_once_requests_count(void **state)
{
	cleanup_bench struct bench *b = bench_new("a.test", "a.test", 443);
	struct error why;

	(void)state;
	bench_tls(b, "a.test");
	bench_say(b, &b->guest, "not HTTP");
	assert_string_equal(bench_heard(b, &b->server), "not HTTP");
	bench_allow(b, "a.test|b.test/ok");
	assert_true(filter_still_allowed(b->filter, &why));
	bench_allow(b, "a.test/ok");
	assert_false(filter_still_allowed(b->filter, &why));
	bench_allow(b, "a.test");
	bench_credential(b, CREDENTIAL_SET, "a.test", "X-Key");
	assert_false(filter_still_allowed(b->filter, &why));
	assert_contains(why.text, "new connection");
}

static void a_server_with_another_certificate_gets_nothing(void **state)
{
	cleanup_bench struct bench *b = bench_new("a.test", "a.test", 443);

	(void)state;
	bench_credential(b, CREDENTIAL_SET, "a.test", "X-Key");
	bench_tls(b, "b.test");
	bench_say(b, &b->guest, BENCH_GET("/"));

	const char *answer = bench_heard(b, &b->guest);

	assert_contains(answer, "HTTP/1.1 502 ");
	assert_contains(answer, b->why.text);
	assert_contains(b->why.text, "certificate");
	assert_true(bench_ended(&b->guest));
	assert_false(veil_is_up(b->server.veil));
	bench_end(b, &b->guest);
	assert_true(b->server.wire.in_ended);
	assert_int_equal(b->denials, 1);
}

static void leaving_a_failed_server_unasked_ends_the_connection(void **state)
{
	cleanup_bench struct bench *b = bench_new("GET a.test", "a.test", 443);

	(void)state;
	bench_tls(b, "b.test");
	bench_say(b, &b->guest, "PUT / HTTP/1.1\r\nHost: a.test\r\n\r\n");
	assert_false(bench_ended(&b->guest));
	bench_end(b, &b->guest);
	assert_contains(bench_heard(b, &b->guest), "HTTP/1.1 403 ");
	assert_true(bench_ended(&b->guest) && b->server.wire.in_ended);
}

static void a_cut_answer_stays_cut(void **state)
{
	(void)state;
	for (int cut = 0; cut < 2; cut++) {
		cleanup_bench struct bench *b = bench_new("GET 198.51.100.7", "", 443);

		bench_tls(b, "198.51.100.7");
		bench_say(b, &b->guest, BENCH_GET("/"));
		bench_say(b, &b->server, "HTTP/1.1 200 OK\r\n\r\nso far");
		b->server.wire.out_ended = cut;
		bench_end(b, &b->server);
		assert_string_equal(bench_heard(b, &b->guest), "HTTP/1.1 200 OK\r\n\r\nso far");
		assert_true(bench_ended(&b->guest));
		assert_int_equal(veil_was_cut(b->guest.veil), cut);
	}
}

static void sshs_first_line_has_a_limit(void **state)
{
	char line[257];

	(void)state;
	for (int past = 0; past < 2; past++) {
		cleanup_bench struct bench *b = bench_new("a.test", "a.test", 443);

		snprintf(line, sizeof(line), "SSH-2.0-%0*d\r\n", 245 + past, 0);
		assert_int_equal(strlen(line), 255 + past);
		bench_say(b, &b->guest, line);
		assert_string_equal(bench_heard(b, &b->server), past ? "" : line);
		assert_int_equal(b->result, past ? -EACCES : 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(other_protocols_pass_at_once),
		cmocka_unit_test(what_was_held_passes_at_the_end),
		cmocka_unit_test(web_ports_take_only_tls_http_and_ssh),
		cmocka_unit_test(a_hello_must_bear_the_name_once),
		cmocka_unit_test(a_hello_has_a_limit),
		cmocka_unit_test(any_split_of_a_hello_is_judged_alike),
		cmocka_unit_test(a_damaged_hello_never_yields_a_name_that_it_lacks),
		cmocka_unit_test(only_http_passes_where_requests_count),
		cmocka_unit_test(saying_nothing_is_no_way_around_that),
		cmocka_unit_test(tls_that_passed_is_cut_once_requests_count),
		cmocka_unit_test(a_server_with_another_certificate_gets_nothing),
		cmocka_unit_test(leaving_a_failed_server_unasked_ends_the_connection),
		cmocka_unit_test(a_cut_answer_stays_cut),
		cmocka_unit_test(sshs_first_line_has_a_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
