#include "supervisor/gateway/conn/http.h"
#include "tests/gateway/script.h"

#define CHUNKED "POST /c HTTP/1.1\r\nTransfer-Encoding: Chunked\r\n\r\n"

static const struct {
	const char *input, *trace;
} valid[] = {
	{ "GET /a?x=1 HTTP/1.1\r\nHost: h\r\nEmpty:\r\n\r\n", "GET /a[]" },
	{ "\r\nGET https://h:1/a/b?c HTTP/1.1\r\n\r\n", "GET /a/b[]" },
	{ "POST /a HTTP/1.1\r\ncontent-length: 2\r\n\r\nhiGET /b HTTP/1.1\r\n\r\n",
	  "POST /a[hi]GET /b[]" },
	{ "POST /a HTTP/1.1\r\nContent-Length: 0\r\n\r\n", "POST /a[]" },
	{ CHUNKED "1\r\na\r\n2;x=y\r\nbc\r\n0\r\nAccept: a/b\r\n\r\nGET / HTTP/1.1\r\n\r\n",
	  "POST /c[abc]GET /[]" },
	{ "GET / HTTP/1.1\r\nConnection: close\r\n\r\n", "close GET /[]" },
	{ "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", "close GET /[]" },
	{ "POST / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: h2c\r\nContent-Length: 1\r\n\r\nx",
	  "POST /[x]" },
	{ "GET / HTTP/1.1\r\nAccept: x\r\naccept: c/d;q=1 , A/B;q=0.5\r\n\r\n", "GET /+[]" },
	{ "GET / HTTP/1.1\r\nAccept: a/bc,,\r\nOther: a/b\r\n\r\n", "GET /[]" },
};

static void requests_are_framed_at_every_split(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(valid); i++) {
		for (size_t step = 1; step <= strlen(valid[i].input); step++) {
			cleanup_buf struct buf trace = TEST_BUF;

			assert_int_equal(trace_http(span_text(valid[i].input), step, &trace),
					 NO_PROBLEM);
			buf_put_string(&trace, "");
			assert_string_equal((char *)trace.data, valid[i].trace);
		}
	}
}

static void doubtful_framing_is_refused(void **state)
{
	static const char *const inputs[] = {
		"nonsense\r\n\r\n",
		"GET / HTTP/2.0\r\n\r\n",
		"GET /\r\n\r\n",
		"GET / HTTP/1.1\r\nA : b\r\n\r\n",
		"POST / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
		"POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n",
		"POST / HTTP/1.1\r\nContent-Length: 99999999999999999999\r\n\r\n",
		"POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
		"POST / HTTP/1.1\r\nTransfer-Encoding: gzip, chunked\r\n\r\n",
		"POST / HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n",
		(CHUNKED "x\r\n"),
		(CHUNKED "1\r\nab\r\n"),
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(inputs); i++) {
		cleanup_buf struct buf trace = TEST_BUF;

		assert_int_equal(trace_http(span_text(inputs[i]), 7, &trace), PROBLEM_BAD_HTTP);
	}
}

static enum problem_code padded(const char *start, size_t padding, const char *end)
{
	cleanup_buf struct buf input = TEST_BUF, trace = TEST_BUF;

	put_text(&input, start);
	put_repeated(&input, "a", padding);
	put_text(&input, end);
	return trace_http(buf_span(&input), 1000, &trace);
}

static void head_and_trailers_are_bounded(void **state)
{
	const char *start = "GET / HTTP/1.1\r\nA: ", *end = "\r\n\r\n";
	size_t room = HTTP_HEAD_MAX - strlen(start) - strlen(end);
	size_t trailer_room = HTTP_HEAD_MAX - strlen("0\r\nA: ") - strlen(end);

	(void)state;
	assert_int_equal(padded(start, room, end), NO_PROBLEM);
	assert_int_equal(padded(start, room + 1, end), PROBLEM_HEADERS_TOO_LARGE);
	assert_int_equal(padded("GET /", HTTP_HEAD_MAX, ""), PROBLEM_HEADERS_TOO_LARGE);
	assert_int_equal(padded(CHUNKED "0\r\nA: ", trailer_room, end), NO_PROBLEM);
	assert_int_equal(padded(CHUNKED "0\r\nA: ", trailer_room + 1, end),
			 PROBLEM_HEADERS_TOO_LARGE);
	/* With the chunk's first byte. */
	room = HTTP_HEAD_MAX - strlen("1;\r\nx");
	assert_int_equal(padded(CHUNKED "1;", room, "\r\nx"), NO_PROBLEM);
	assert_int_equal(padded(CHUNKED "1;", room + 1, "\r\nx"), PROBLEM_HEADERS_TOO_LARGE);
}

static void an_empty_piece_does_not_end_a_chunked_reply(void **state)
{
	cleanup_buf struct buf out = TEST_BUF;

	(void)state;
	http_put_body(&out, HTTP_BY_CHUNKS, span_text(""), false);
	http_put_body(&out, HTTP_BY_CHUNKS, span_text("0123456789"), true);
	buf_put_string(&out, "");
	assert_string_equal((char *)out.data, "a\r\n0123456789\r\n0\r\n\r\n");
}

static void a_build_that_was_taken_has_its_reason_phrase(void **state)
{
	cleanup_buf struct buf out = TEST_BUF;

	(void)state;
	http_put_head(&out, &(struct http_reply){ .status = 202 }, HTTP_BY_LENGTH, 0, true);
	buf_put_string(&out, "");
	assert_string_equal((char *)out.data, "HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n");
}

static void damaged_requests_parse_alike_at_any_split(void **state)
{
	(void)state;
	for (int round = 0; round < 5000; round++) {
		cleanup_buf struct buf input = TEST_BUF;

		for (uint32_t n = 1 + random_below(3); n > 0; n--)
			put_text(&input, valid[random_below(ARRAY_LEN(valid))].input);
		damage(&input);
		check_http(buf_span(&input), 1 + random_below(40));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(requests_are_framed_at_every_split),
		cmocka_unit_test(doubtful_framing_is_refused),
		cmocka_unit_test(head_and_trailers_are_bounded),
		cmocka_unit_test(an_empty_piece_does_not_end_a_chunked_reply),
		cmocka_unit_test(a_build_that_was_taken_has_its_reason_phrase),
		cmocka_unit_test(damaged_requests_parse_alike_at_any_split),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
