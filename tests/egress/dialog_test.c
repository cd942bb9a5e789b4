#include <stdio.h>

#include "supervisor/egress/request.h"
#include "supervisor/egress/turns.h"
#include "tests/egress/bench.h"

#define WITH(method, path, lines) method " " path " HTTP/1.1\r\nHost: a.test\r\n" lines "\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n"
#define WEBSOCKET WITH("GET", "/ok", "Connection: Upgrade\r\nUpgrade: websocket\r\n")
#define SWITCHING "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n"

static struct bench *judged(bool tls)
{
	struct bench *b = bench_new("GET,HEAD,PUT a.test/ok", "a.test", tls ? 443 : 80);

	if (tls)
		bench_tls(b, "a.test");
	return b;
}

static void passes(struct bench *b, struct party *from, const char *text)
{
	bench_say(b, from, text);
	assert_string_equal(bench_heard(b, from == &b->guest ? &b->server : &b->guest), text);
}

static void each_piece_passes_unchanged_and_at_once(void **state)
{
	/* The guest's, the server's, and so on. */
	static const char *const script[] = {
		"GET /ok/a%2Fb%20c//d?q=%zz&[x]={|}\xc3\xa9 HTTP/1.1\r\nx-b: 1\r\nhOsT: A.TEST.:80\r\nX-B: \r\n"
		"X-Text: caf\xc3\xa9\t!\r\n\r\n",
		"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200\r\nodd:   1\r\n" CHUNKED "\r\n",
		"",
		"5;x=y\r\ndat",
		"",
		"a:\r\n0\r\nSum: 1\r\n\r\n",
		WITH("HEAD", "http://a.test:80/ok", ""),
		"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n",
		WITH("PUT", "/ok", "Expect: 100-continue\r\nContent-Length: 4\r\n"),
		"HTTP/1.1 100 Continue\r\n\r\n",
		"bo",
		"",
		"dy",
		"HTTP/1.1 204 No Content\r\n\r\n",
		WITH("PUT", "/ok", CHUNKED "Trailer: Sum\r\n") "a\r\n01234",
		"",
		"56789\r\n0\r\nSum: 45\r\n\r\n",
		"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n",
	};

	(void)state;
	for (int tls = 0; tls < 2; tls++) {
		cleanup_bench struct bench *b = judged(tls);

		b->piece = 0;
		for (size_t i = 0; i < ARRAY_LEN(script); i++)
			passes(b, i % 2 ? &b->server : &b->guest, script[i]);
		/* It has kept count of the turns. */
		bench_say(b, &b->guest, BENCH_GET("/no"));
		assert_contains(bench_heard(b, &b->guest), " 403 ");
		passes(b, &b->guest, BENCH_GET("/ok"));
		bench_end(b, &b->guest);
		assert_true(bench_ended(&b->server));
		passes(b, &b->server, "HTTP/1.0 200 OK\r\n\r\nto the end");
		assert_false(bench_ended(&b->guest));
		bench_end(b, &b->server);
		assert_true(bench_ended(&b->guest));
		assert_int_equal(b->denials, 1);
	}
}

static void refused_requests_reach_nobody(void **state)
{
	static const struct {
		const char *request, *status, *reason;
	} cases[] = {
		{ BENCH_GET("/no?QUERY"), "403", "GET: the sandbox's allow list has the host" },
		{ BENCH_GET("/okay"), "403", "method or path" },
		{ BENCH_GET("/ok/%2e%2e/no"), "403", "could find . or .." },
		{ WITH("POST", "/ok", "Content-Length: 1\r\n") "x", "403", "POST: " },
		{ "GET /ok HTTP/1.1\r\nHost: QUERY.test\r\n\r\n", "403", "Host is not" },
		{ "GET /ok HTTP/1.1\r\nHost: a.test:80@b.test\r\n\r\n", "403", "Host is not" },
		{ "GET /ok HTTP/1.1\r\nHost: a.test:b.test\r\n\r\n", "403", "Host is not" },
		{ "GET /ok HTTP/1.0\r\n\r\n", "403", "one Host" },
		{ WITH("GET", "/ok", "host: a.test\r\n"), "403", "one Host" },
		{ BENCH_GET("http://b.test/ok"), "403", "URL does not" },
		{ BENCH_GET("http://a.test@b.test/ok"), "403", "URL does not" },
		{ BENCH_GET("ftp://a.test/ok"), "403", "neither a path" },
		{ WITH("CONNECT", "a.test:22", ""), "403", "CONNECT" },
		{ WITH("GET", "/ok", "X-HTTP-Method-Override: DELETE\r\n"), "403", "Override" },
		{ WITH("GET", "/ok", "x_http_method: DELETE\r\n"), "403", "X-HTTP-Method" },
		{ WITH("GET", "/ok", "X-Original-URL: /no\r\n"), "403", "X-Original-URL" },
		{ WITH("GET", "/ok", "Connection: x, content-length\r\n"), "403", "may not name" },
		{ WITH("GET", "/ok", "Transfer_Encoding: chunked\r\n"), "403", "could pass for" },
		{ WITH("PUT", "/ok", CHUNKED "Content-Length: 1\r\n"), "400", "not valid" },
		{ WITH("PUT", "/ok", "Content-Length: 1\r\n" CHUNKED), "400", "not valid" },
		{ WITH("PUT", "/ok", "Content-Length: 1\r\nContent-Length: 1\r\n"), "400", "" },
		{ WITH("PUT", "/ok", "Content-Length: +1\r\n"), "400", "not valid" },
		{ WITH("PUT", "/ok", "Content-Length: 9223372036854775808\r\n"), "400", "large" },
		{ WITH("PUT", "/ok", "Content-Length : 1\r\n"), "400", "not valid" },
		{ WITH("PUT", "/ok", "Transfer-Encoding: gzip, chunked\r\n"), "400", "chunked" },
		{ WITH("PUT", "/ok", "Transfer-Encoding:\r\n"), "400", "chunked" },
		{ "PUT /ok HTTP/1.0\r\nHost: a.test\r\n" CHUNKED "\r\n", "400", "chunked" },
		{ WITH("GET", "/ok", "A: 1\r\n Host: b.test\r\n"), "400", "not valid" },
		{ WITH("GET", "/ok", "A: 1\nHost: b.test\r\n"), "400", "not valid" },
		{ WITH("GET", "/ok", "A: 1\rHost: b.test\r\n"), "400", "not valid" },
		{ BENCH_GET("/ok/\xc0\xae\xc0\xae?x"), "400", "not valid" },
		{ BENCH_GET("/ok/\tx"), "400", "not valid" },
		{ "GET /ok HTTP/2.0\r\nHost: a.test\r\n\r\n", "400", "version" },
		{ "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "400", "not valid" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		cleanup_bench struct bench *b = judged(false);

		passes(b, &b->guest, BENCH_GET("/ok"));
		passes(b, &b->server, BENCH_OK);
		bench_say(b, &b->guest, cases[i].request);
		assert_string_equal(bench_heard(b, &b->server), "");

		const char *answer = bench_heard(b, &b->guest);

		assert_contains(answer, cases[i].status);
		assert_contains(answer, b->why.text);
		assert_contains(b->why.text, cases[i].reason);
		assert_null(strcasestr(answer, "QUERY"));
		assert_int_equal(b->denials, 1);
	}
}

static void without_such_rules_only_the_name_counts(void **state)
{
	cleanup_bench struct bench *b = bench_new("a.test", "a.test", 8080);

	(void)state;
	passes(b, &b->guest, WITH("POST", "/../x", "X-HTTP-Method-Override: DELETE\r\n"));
	passes(b, &b->guest, WITH("OPTIONS", "*", "X-Original-URL: /no\r\n"));
	bench_say(b, &b->guest, "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n");
	assert_string_equal(bench_heard(b, &b->server), "");
	assert_contains(b->why.text, "Host is not");
}

static void a_refusal_waits_its_turn(void **state)
{
	cleanup_bench struct bench *b = judged(true);

	(void)state;
	bench_say(b, &b->guest,
		  BENCH_GET("/ok/1") BENCH_GET("/ok/2")
			  WITH("HEAD", "/no", CHUNKED) "1\r\nx\r\n0\r\n\r\n" BENCH_GET("/ok/3"));
	bench_end(b, &b->guest);
	assert_string_equal(bench_heard(b, &b->server), BENCH_GET("/ok/1") BENCH_GET("/ok/2"));
	passes(b, &b->server, BENCH_OK);
	bench_say(b, &b->server, BENCH_OK);

	const char *heard = bench_heard(b, &b->guest);

	assert_ptr_equal(strstr(heard, BENCH_OK "HTTP/1.1 403 Forbidden\r\n"), heard);
	assert_string_equal(heard + strlen(heard) - 4, "\r\n\r\n");
	assert_string_equal(bench_heard(b, &b->server), BENCH_GET("/ok/3"));
	assert_true(bench_ended(&b->server));
	passes(b, &b->server, BENCH_OK);
}

static void a_refused_expect_ends_the_connection(void **state)
{
	cleanup_bench struct bench *b = judged(false);

	(void)state;
	bench_say(b, &b->guest,
		  WITH("PUT", "/no", "Expect: 100-continue\r\nContent-Length: 1\r\n"));
	assert_contains(bench_heard(b, &b->guest), "Connection: close");
	assert_true(bench_ended(&b->guest));
	bench_say(b, &b->guest, "x" BENCH_GET("/ok"));
	assert_false(bench_ended(&b->server));
	bench_end(b, &b->guest);
	assert_string_equal(bench_heard(b, &b->server), "");
	assert_true(bench_ended(&b->server));
}

static void chunks_are_framed_anew(void **state)
{
	cleanup_bench struct bench *b = judged(false);

	(void)state;
	passes(b, &b->guest, WITH("PUT", "/ok", CHUNKED));
	bench_say(b, &b->guest, "001;a=\"b\"\r\nx\r\n0\r\nHost: b.test\r\nSum: 1\r\n\r\n");
	assert_string_equal(bench_heard(b, &b->server), "1\r\nx\r\n0\r\nSum: 1\r\n\r\n");
	passes(b, &b->guest, WITH("PUT", "/ok", CHUNKED));
	bench_say(b, &b->guest, "1\nx\r\n0\r\n\r\n");
	assert_string_equal(bench_heard(b, &b->server), "");
	assert_int_equal(b->result, -EBADMSG);
	assert_int_equal(b->denials, 1);
}

static void a_head_has_a_limit(void **state)
{
	(void)state;
	for (int over = 0; over < 2; over++) {
		cleanup_bench struct bench *b = judged(false);
		cleanup_buf struct buf head = BUF_INIT(MIB);
		int room = (int)(HEAD_BYTES_MAX - strlen(BENCH_GET("/ok/")));

		line_put(&head, "GET /ok/%0*d HTTP/1.1\r\nHost: a.test\r\n", room + over, 0);
		bench_send(b, &b->guest, buf_span(&head));
		assert_int_equal(bench_take(b, &b->server).len, over ? 0 : head.len);
		if (over)
			assert_contains(bench_heard(b, &b->guest), "headers are over 64 KiB");
	}
}

static void trailers_have_a_limit(void **state)
{
	(void)state;
	for (int over = 0; over < 2; over++) {
		cleanup_buf struct buf in = BUF_INIT(MIB);
		int room = (int)(HEAD_BYTES_MAX - strlen("0\r\nSum: \r\n\r\n"));
		struct request q;
		struct error why;

		request_init(&q);
		line_put(&in, WITH("PUT", "/ok", CHUNKED) "0\r\nSum: %0*d\r\n", room + over, 0);

		int r = request_take_head(&q, &in, &why);

		while (r == 0 && in.len > 0)
			r = request_take_body(&q, &in, NULL, false, &why);
		assert_int_equal(r, over ? -EMSGSIZE : 0);
		assert_int_equal(q.complete, !over);
		if (over)
			assert_contains(why.text, "trailers are over 64 KiB");
		request_done(&q);
	}
}

static void only_a_101_to_an_offer_ends_the_judging(void **state)
{
	static const struct {
		const char *request, *sent, *reply;
		bool raw;
	} cases[] = {
		{ WEBSOCKET, WEBSOCKET, SWITCHING, true },
		{ WEBSOCKET, WEBSOCKET, BENCH_OK, false },
		{ BENCH_GET("/ok"), BENCH_GET("/ok"), SWITCHING, false },
		{ WITH("GET", "/ok", "Upgrade: h2c\r\nHTTP2-Settings: AA\r\n"), BENCH_GET("/ok"),
		  SWITCHING, false },
		{ WITH("GET", "/ok", "Upgrade: websocket, h2c\r\n"), BENCH_GET("/ok"), SWITCHING,
		  false },
	};

	(void)state;
	for (size_t i = 0; i < 2 * ARRAY_LEN(cases); i++) {
		cleanup_bench struct bench *b = bench_new(i % 2 ? "a.test" : "a.test/ok", "a.test",
							  80);
		const char *next = "GET /no HTTP/1.1\r\nHost: b.test\r\n\r\n";

		bench_say(b, &b->guest, cases[i / 2].request);
		bench_say(b, &b->guest, next);
		assert_string_equal(bench_heard(b, &b->server), cases[i / 2].sent);
		bench_say(b, &b->server, cases[i / 2].reply);
		assert_contains(bench_heard(b, &b->guest), cases[i / 2].reply);
		assert_string_equal(bench_heard(b, &b->server), cases[i / 2].raw ? next : "");
		if (cases[i / 2].raw)
			passes(b, &b->server, "\x81\x02hi");
	}
}

static void a_sloppy_reply_passes_and_requests_are_still_judged(void **state)
{
	cleanup_bench struct bench *b = judged(false);

	(void)state;
	passes(b, &b->guest, BENCH_GET("/ok"));
	passes(b, &b->server, "HTTP/1.1 200 OK\nBad Name: 1\nContent-Length: 0\n\n");
	passes(b, &b->guest, BENCH_GET("/ok"));
	bench_say(b, &b->guest, BENCH_GET("/no") BENCH_GET("/ok"));
	assert_string_equal(bench_heard(b, &b->server), "");
	assert_true(bench_ended(&b->server));
	passes(b, &b->server, BENCH_OK);
	assert_int_equal(b->denials, 1);
	assert_false(filter_still_allowed(b->filter, &b->why));
	bench_end(b, &b->server);
	assert_true(filter_still_allowed(b->filter, &b->why));
}

/* A request could have a secret put in it, which a tunnel might well send back. */
static void no_request_follows_an_offer_whose_answer_is_unclear(void **state)
{
	const char *sloppy = "HTTP/1.1 101 Go\nBad Name: 1\n\n";

	(void)state;
	for (int lost_before = 0; lost_before < 2; lost_before++) {
		cleanup_bench struct bench *b = judged(true);

		if (lost_before) {
			passes(b, &b->guest, BENCH_GET("/ok"));
			passes(b, &b->server, "HTTP/1.1 204 OK\nBad Name: 1\n\n");
		}
		passes(b, &b->guest, WEBSOCKET);
		passes(b, &b->server, lost_before ? SWITCHING : sloppy);
		bench_say(b, &b->guest, BENCH_GET("/ok"));
		assert_string_equal(bench_heard(b, &b->server), "");
		assert_true(bench_ended(&b->server));
	}
}

static void a_new_order_binds_an_upgrade_that_is_half_closed(void **state)
{
	cleanup_bench struct bench *b = judged(false);

	(void)state;
	passes(b, &b->guest, WEBSOCKET);
	passes(b, &b->server, SWITCHING);
	bench_end(b, &b->server);
	passes(b, &b->guest, "more");
	assert_true(filter_still_allowed(b->filter, &b->why));
	bench_allow(b, "a.test/other");
	assert_false(filter_still_allowed(b->filter, &b->why));
}

static void a_new_order_binds_what_is_under_way(void **state)
{
	static const struct {
		const char *request, *reply;
		bool under_way;
	} cases[] = {
		{ BENCH_GET("/ok"), BENCH_OK, false },
		{ BENCH_GET("/ok"), "HTTP/1.1 200 OK\r\n\r\ndata: 1\n\n", true },
		{ WITH("PUT", "/ok", CHUNKED), BENCH_OK, true },
		{ WEBSOCKET, SWITCHING, true },
	};
	struct error why;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		cleanup_bench struct bench *b = bench_new("a.test", "a.test", 80);

		passes(b, &b->guest, cases[i].request);
		passes(b, &b->server, cases[i].reply);
		bench_allow(b, "a.test/ok");
		assert_true(filter_still_allowed(b->filter, &why));
		bench_allow(b, "a.test/other");
		assert_int_equal(filter_still_allowed(b->filter, &why), !cases[i].under_way);
		if (cases[i].under_way)
			continue;
		bench_say(b, &b->guest, cases[i].request);
		assert_contains(bench_heard(b, &b->guest), " 403 ");
	}
}

static void a_party_that_does_not_read_holds_the_other_back(void **state)
{
	(void)state;
	for (int tls = 0; tls < 2; tls++) {
		cleanup_bench struct bench *b = judged(tls);
		cleanup_buf struct buf up = BUF_INIT(8 * MIB), down = BUF_INIT(8 * MIB);
		uint8_t piece[5000];

		random_fill(piece, sizeof(piece));
		line_put(&up, "PUT /ok HTTP/1.1\r\nHost: a.test\r\n" CHUNKED);
		line_put(&down, "HTTP/1.1 200 OK\r\n" CHUNKED);
		for (int left = 300; left-- > 0;) {
			chunk_put(&up, span_of(piece, sizeof(piece) - left), left == 0);
			chunk_put(&down, span_of(piece, sizeof(piece)), left == 0);
		}
		b->guest.stalled = b->server.stalled = true;
		bench_send(b, &b->guest, buf_span(&up));
		bench_send(b, &b->server, buf_span(&down));
		assert_true(filter_memory_bytes(b->filter) < MIB);
		assert_true(b->guest.wire.out.len > 0 && b->server.wire.out.len > 0);
		b->guest.stalled = b->server.stalled = false;
		bench_run(b);
		assert_true(span_equal(bench_take(b, &b->server), buf_span(&up)));
		assert_true(span_equal(bench_take(b, &b->guest), buf_span(&down)));
	}
}

static void a_long_pipeline_goes_on_as_replies_come(void **state)
{
	cleanup_bench struct bench *b = judged(false);

	(void)state;
	for (int i = 0; i <= TURNS_MAX; i++)
		bench_say(b, &b->guest, BENCH_GET("/ok"));
	assert_int_equal(bench_take(b, &b->server).len, TURNS_MAX * strlen(BENCH_GET("/ok")));
	passes(b, &b->server, BENCH_OK);
	assert_string_equal(bench_heard(b, &b->server), BENCH_GET("/ok"));
}

static void put_random(struct buf *out, const char *const *parts, size_t count)
{
	for (size_t left = 1 + random_below(6); left > 0; left--) {
		const char *part = parts[random_below(count)];

		buf_put(out, part, strlen(part));
	}
	for (size_t left = random_below(3); left > 0; left--)
		out->data[random_below(out->len)] = "\r\n \t:;0a/,?\xe9"[random_below(13)];
}

static void any_split_gives_the_same_and_nothing_refused_passes(void **state)
{
	static const char *const requests[] = {
		BENCH_GET("/ok"),
		BENCH_GET("/no"),
		BENCH_GET("http://a.test/ok/x"),
		WEBSOCKET,
		"GET /ok HTTP/1.1\r\nHost: b.test\r\n\r\n",
		WITH("PUT", "/ok", "Content-Length: 34\r\n") BENCH_GET("/no"),
		WITH("PUT", "/no", "Content-Length: 34\r\n") BENCH_GET("/ok"),
		WITH("PUT", "/ok", CHUNKED) "22;e=1\r\n" BENCH_GET("/no") "\r\n0\r\nA: b\r\n\r\n",
	};
	static const char *const replies[] = { BENCH_OK, "HTTP/1.1 100 Continue\r\n\r\n",
					       "HTTP/1.1 200 OK\r\n" CHUNKED "\r\n0\r\n\r\n" };

	(void)state;
	for (int i = 0; i < 1500; i++) {
		cleanup_buf struct buf guest = BUF_INIT(MIB), server = BUF_INIT(MIB);

		put_random(&guest, requests, ARRAY_LEN(requests));
		put_random(&server, replies, ARRAY_LEN(replies));
		bench_check_any(buf_span(&guest), buf_span(&server), i % 10);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_piece_passes_unchanged_and_at_once),
		cmocka_unit_test(refused_requests_reach_nobody),
		cmocka_unit_test(without_such_rules_only_the_name_counts),
		cmocka_unit_test(a_refusal_waits_its_turn),
		cmocka_unit_test(a_refused_expect_ends_the_connection),
		cmocka_unit_test(chunks_are_framed_anew),
		cmocka_unit_test(a_head_has_a_limit),
		cmocka_unit_test(trailers_have_a_limit),
		cmocka_unit_test(only_a_101_to_an_offer_ends_the_judging),
		cmocka_unit_test(a_sloppy_reply_passes_and_requests_are_still_judged),
		cmocka_unit_test(no_request_follows_an_offer_whose_answer_is_unclear),
		cmocka_unit_test(a_new_order_binds_an_upgrade_that_is_half_closed),
		cmocka_unit_test(a_new_order_binds_what_is_under_way),
		cmocka_unit_test(a_party_that_does_not_read_holds_the_other_back),
		cmocka_unit_test(a_long_pipeline_goes_on_as_replies_come),
		cmocka_unit_test(any_split_gives_the_same_and_nothing_refused_passes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
