#include "supervisor/gateway/sandbox/proxy_head.h"
#include "tests/gateway/proxy_reply_check.h"
#include "tests/gateway/script.h"

#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED OK "Transfer-Encoding: chunked\r\n\r\n"

static const struct {
	const char *said;
	int status;
	const char *headers, *body;
} valid[] = {
	{ OK "A: b\r\nEmpty:\r\nContent-Length: 2\r\n\r\nhi", 200, "A: b\r\nEmpty: \r\n", "hi" },
	{ CHUNKED "1;x=y\r\nh\r\n1\r\ni\r\n0\r\nLate: 1\r\n\r\n", 200, "", "hi" },
	{ "HTTP/1.1 404\nA: \xc3\xa9\ncontent-length: 1\n\nx", 404, "A: \xc3\xa9\r\n", "x" },
	{ "HTTP/1.1 102 Wait\r\nA: b\r\n\r\nHTTP/1.0 304 Same\r\n\r\n", 304, "", "" },
	{ OK "Connection: upgrade\r\nUpgrade: h2\r\nContent-Length: 1\r\n\r\nx", 200, "", "x" },
	{ "HTTP/1.1 101 OK\r\nUpgrade: x\r\nContent-Length: 1\r\n\r\n", 101,
	  "Connection: Upgrade\r\nUpgrade: x\r\n", "" },
};

static void replies_are_read_at_every_split_and_no_part_passes_for_the_whole(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(valid); i++) {
		struct span said = span_text(valid[i].said);

		for (size_t n = 1; n <= said.len; n++) {
			cleanup_outcome struct parsed whole = { 0 }, part = { 0 };

			hear_reply(&whole, ASKED_UPGRADE, said, n);
			assert_int_equal(whole.result, 0);
			assert_int_equal(whole.reply.head.status, valid[i].status);
			assert_true(
				span_equal(whole.reply.head.headers, span_text(valid[i].headers)));
			assert_true(span_equal(buf_span(&whole.body), span_text(valid[i].body)));
			hear_reply(&part, ASKED_UPGRADE, span_of(said.data, n - 1), n);
			assert_int_equal(part.result, -EINVAL);
		}
	}
}

static void doubtful_replies_are_refused_with_the_cause(void **state)
{
	static const struct {
		const char *said, *words;
	} cases[] = {
		{ "", "before it had answered" },
		{ "\x15\x03\x03", "valid HTTP" },
		{ "HTTP/2.0 200 OK\r\n\r\n", "neither" },
		{ "HTTP/1.1 099 Low\r\n\r\n", "neither" },
		{ "HTTP/1.1 101 OK\r\nUpgrade: x\r\n\r\n", "unasked" },
		{ OK "A: b\rContent-Length: 1\r\n\r\n", "valid HTTP" },
		{ OK "Content-Length : 1\r\n\r\nx", "valid HTTP" },
		{ OK "Content-Length: 1\r\nContent-Length: 2\r\n\r\nxx", "valid HTTP" },
		{ OK "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
		  "valid HTTP" },
		{ OK "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", "other than chunked" },
		{ CHUNKED "1\r\nab\r\n", "valid HTTP" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		cleanup_outcome struct parsed o = { 0 };

		hear_reply(&o, ASKED_GET, span_text(cases[i].said), 7);
		assert_int_equal(o.result, -EINVAL);
		assert_contains(o.problem.message, cases[i].words);
	}
}

static void each_limit_is_exact(void **state)
{
	static const struct {
		const char *start, *piece;
		size_t times;
		const char *end, *words;
	} cases[] = {
		{ OK "A: ", "a", HTTP_HEAD_MAX - (sizeof(OK "A: \r\n\r\n") - 1), "\r\n\r\n",
		  "32768 bytes of headers" },
		{ OK, "A: b\r\n", PROXY_HEADERS_MAX, "\r\n", "256 headers" },
		{ "", HTTP_CONTINUE, PROXY_INTERIM_MAX, OK "\r\n", "1000 interim" },
		{ CHUNKED "0\r\nA: ", "a", HTTP_HEAD_MAX - (sizeof("0\r\nA: \r\n\r\n") - 1),
		  "\r\n\r\n", "or trailers" },
	};

	(void)state;
	for (size_t i = 0; i < 2 * ARRAY_LEN(cases); i++) {
		cleanup_outcome struct parsed o = { 0 };
		cleanup_buf struct buf said = TEST_BUF;

		put_text(&said, cases[i / 2].start);
		put_repeated(&said, cases[i / 2].piece, cases[i / 2].times + i % 2);
		put_text(&said, cases[i / 2].end);
		hear_reply(&o, ASKED_GET, buf_span(&said), 1000);
		assert_int_equal(o.result, i % 2 ? -EINVAL : 0);
		if (i % 2)
			assert_contains(o.problem.message, cases[i / 2].words);
	}
}

static void no_damage_gives_a_client_anything_but_one_reply(void **state)
{
	(void)state;
	for (int round = 0; round < 20000; round++) {
		cleanup_buf struct buf said = TEST_BUF;

		for (uint32_t n = 1 + random_below(2); n > 0; n--)
			put_text(&said, valid[random_below(ARRAY_LEN(valid))].said);
		damage(&said);
		check_proxy_reply(random_below(ASKED_KINDS), buf_span(&said), 1 + random_below(20));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(replies_are_read_at_every_split_and_no_part_passes_for_the_whole),
		cmocka_unit_test(doubtful_replies_are_refused_with_the_cause),
		cmocka_unit_test(each_limit_is_exact),
		cmocka_unit_test(no_damage_gives_a_client_anything_but_one_reply),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
