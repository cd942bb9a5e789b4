/* Forms, gzip, and the headers of a request for a file. */
#include <stdio.h>

#include "supervisor/gateway/conn/gzip.h"
#include "supervisor/gateway/conn/multipart.h"
#include "supervisor/gateway/file/file_headers.h"
#include "tests/gateway/script.h"
#include "tests/gateway/upload_checks.h"

#define STRINGS(literal) span_of(literal, sizeof(literal))

static struct problem problem;

/* The trace, or the problem's message. */
static const char *parsed(const char *type, const char *body)
{
	static struct buf trace = { .max = GIB };

	trace.len = 0;
	if (trace_form(type, span_text(body), 5, &trace, &problem) < 0)
		return problem.message;
	buf_put(&trace, "", 1);
	return (const char *)trace.data;
}

static const char *with_disposition(const char *parameters)
{
	static char body[3 * PATH_MAX];

	snprintf(body, sizeof(body), "--B\r\ncontent-disposition: form-data; %s\r\n\r\n\r\n--B--",
		 parameters);
	return parsed(FORM_TYPE, body);
}

static void filenames_are_read_as_each_client_writes_them(void **state)
{
	static const char *const cases[][2] = {
		{ "name=\"file\"; filename=\"/a b/c+%20;=é\"", "<file|/a b/c+%20;=é>." },
		{ "filename=\"%22%0A%0D%09%0a%\"; NAME=file", "<file|\"\n\r\t%0a%>." },
		{ "name=file; filename=\"a\\\\b\\c\\\"d\"", "<file|a\\b\\c\"d>." },
		{ "name=file; filename=\"ends\\\"", "<file|ends\\>." },
		{ "name=file; filename=\"httpx\\\\\"", "<file|httpx\\>." },
		{ "name=file; filename=x; filename*=utf-8''%C3%A9+%25", "<file|é+%>." },
		{ "name=\"; filename=no\"", "<; filename=no|>." },
	};
	char name[PATH_MAX + 32] = "filename=";

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		assert_string_equal(with_disposition(cases[i][0]), cases[i][1]);
	memset(name + strlen(name), 'x', PATH_MAX - 1);
	assert_int_equal(strlen(with_disposition(name)), PATH_MAX + 3);
	name[strlen(name)] = 'x';
	assert_contains(with_disposition(name), "over 4095 bytes");
	assert_contains(with_disposition("filename=\"open"), "bad Content-Disposition");
	assert_contains(with_disposition("filename*=UTF-8''%00"), "bad Content-Disposition");
}

static void bad_forms_are_refused_with_the_cause(void **state)
{
	cleanup_buf struct buf body = TEST_BUF;

	(void)state;
	assert_string_equal(parsed("a; x=y; Boundary=\"B b\"",
				   "pre\r\n--B b \r\n\r\nx\r\n--B b--\r\npost"),
			    "<|>x.");
	assert_contains(parsed("multipart/form-data", ""), "needs a boundary");
	assert_contains(parsed(FORM_TYPE, "--B\nA: b\n\nx\n--B--\n"), "after a CRLF");
	assert_contains(parsed(FORM_TYPE, "--Bx\r\n\r\n"), "neither CRLF");
	assert_contains(parsed(FORM_TYPE, "--B\r\nword\r\n\r\n"), "no colon");
	assert_contains(parsed(FORM_TYPE, "--B\r\nContent-Transfer-Encoding: base64\r\n\r\n"),
			"not supported");
	put_repeated(&body, "x", MULTIPART_MARGINS_MAX + 10);
	assert_int_equal(trace_form(FORM_TYPE, buf_span(&body), KIB, NULL, &problem), -EINVAL);
	assert_contains(problem.message, "in no part");
	memcpy(body.data, "--B\r\n", 5);
	assert_int_equal(trace_form(FORM_TYPE, buf_span(&body), KIB, NULL, &problem), -EINVAL);
	assert_contains(problem.message, "within 32768 bytes");
}

static void random_forms_come_back_and_no_truncation_passes(void **state)
{
	static const char *const near_misses[] = { "\r",   "\n",      "\r\n-", "\r\n--",
						   "x--B", "\r\n--C", "é" };

	(void)state;
	for (int round = 0; round < 300; round++) {
		cleanup_buf struct buf body = TEST_BUF, wanted = TEST_BUF, trace = TEST_BUF;

		for (uint32_t parts = random_below(4); parts > 0; parts--) {
			put_text(
				&body,
				"--B\r\nContent-Disposition: form-data; name=n; filename=f\r\n\r\n");
			put_text(&wanted, "<n|f>");
			for (uint32_t n = random_below(12); n > 0; n--) {
				const char *text =
					near_misses[random_below(ARRAY_LEN(near_misses))];

				put_text(&body, text);
				put_text(&wanted, text);
			}
			put_text(&body, "\r\n");
			put_text(&wanted, ".");
		}
		put_text(&body, "--B--");
		assert_int_equal(trace_form(FORM_TYPE, buf_span(&body), 1 + random_below(40),
					    &trace, &problem),
				 0);
		assert_true(span_equal(buf_span(&trace), buf_span(&wanted)));
		assert_int_equal(trace_form(FORM_TYPE, span_of(body.data, random_below(body.len)),
					    7, &trace, &problem),
				 -EINVAL);
		damage(&body);
		check_form(buf_span(&body), 1 + random_below(9));
	}
}

static void gzip_members_are_joined_and_must_be_whole(void **state)
{
	(void)state;
	for (int round = 0; round < 60; round++) {
		cleanup_buf struct buf text = TEST_BUF, packed = TEST_BUF, plain = TEST_BUF;

		put_random_text(&text, random_below(2000), true);
		for (int member = 0; member < 2; member++) {
			struct gzip gzip = { 0 };

			assert_int_equal(gzip_pack(&gzip, buf_span(&text), true, &packed), 0);
			gzip_done(&gzip);
		}
		assert_int_equal(
			trace_gzip(buf_span(&packed), 1 + random_below(99), &plain, &problem), 0);
		assert_int_equal(plain.len, 2 * text.len);
		assert_int_equal(trace_gzip(span_of(packed.data, packed.len - 1), 99, &plain,
					    &problem),
				 -EINVAL);
		packed.data[packed.len - 5] ^= 1;
		assert_int_equal(trace_gzip(buf_span(&packed), 99, &plain, &problem), -EINVAL);
		assert_contains(problem.message, "data check");
		damage(&packed);
		check_gzip(buf_span(&packed), 1 + random_below(99));
	}
}

static void only_one_range_of_bytes_counts(void **state)
{
	static const char *const none[] = { "",		 "bytes=",	  "bytes=-",  "bytes=5",
					    "bytes=2-1", "bytes=1-2,4-5", "lines=1-2" };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(none); i++)
		assert_int_equal(headers_range(none[i]).kind, RANGE_NONE);
	assert_int_equal(headers_range("Bytes=3-").first, 3);
	assert_int_equal(headers_range("bytes=3-99999999999999999999999").last, UINT64_MAX);
	assert_int_equal(headers_range("bytes=-4").kind, RANGE_TAIL);
	for (int round = 0; round < 2000; round++) {
		cleanup_buf struct buf text = TEST_BUF;
		struct span samples[] = { STRINGS("bytes=10-20"),
					  STRINGS("X-Metadata-a\0b\0X-Metadata-c\0d"),
					  STRINGS("a; b=\"c\\\"\"; boundary=\"d\"") };

		buf_put(&text, samples[round % 3].data, samples[round % 3].len);
		damage(&text);
		check_file_headers(buf_span(&text));
	}
}

static void metadata_are_lowered_and_bounded(void **state)
{
	cleanup_buf struct buf strings = TEST_BUF;

	(void)state;
	assert_int_equal(
		headers_metadata(STRINGS("Host\0h\0x-METADATA-Who\0Me"), &strings, &problem), 0);
	assert_true(span_equal(buf_span(&strings), STRINGS("who\0Me")));
	assert_int_equal(headers_metadata(STRINGS("X-Metadata-WHO\0"), &strings, &problem),
			 -EINVAL);
	assert_contains(problem.message, "twice");
	assert_int_equal(headers_metadata(STRINGS("X-Metadata-a\0é"), &strings, &problem), -EINVAL);
	for (int extra = 0; extra < 2; extra++) {
		cleanup_buf struct buf headers = TEST_BUF;

		strings.len = 0;
		buf_put_string(&headers, "X-Metadata-k");
		put_repeated(&headers, "v",
			     FILE_METADATA_MAX - strlen(METADATA_PREFIX "k") + extra);
		buf_put_string(&headers, "");
		assert_int_equal(headers_metadata(buf_span(&headers), &strings, &problem),
				 extra ? -EINVAL : 0);
	}
}

static void bytes_around_the_parts_are_bounded_together(void **state)
{
	(void)state;
	for (int past = 0; past < 2; past++) {
		cleanup_buf struct buf body = TEST_BUF, trace = TEST_BUF;

		/* The line end before the first boundary counts, and so do the dashes after the last. */
		put_repeated(&body, "x", 32 * KIB - 2);
		put_text(&body, "\r\n--B\r\n\r\ndata\r\n--B--");
		put_repeated(&body, "x", 32 * KIB - 2 + past);
		assert_int_equal(trace_form(FORM_TYPE, buf_span(&body), KIB, &trace, &problem),
				 past ? -EINVAL : 0);
	}
	assert_contains(problem.message, "over 65536 bytes of the body are in no part");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(filenames_are_read_as_each_client_writes_them),
		cmocka_unit_test(bad_forms_are_refused_with_the_cause),
		cmocka_unit_test(random_forms_come_back_and_no_truncation_passes),
		cmocka_unit_test(gzip_members_are_joined_and_must_be_whole),
		cmocka_unit_test(only_one_range_of_bytes_counts),
		cmocka_unit_test(metadata_are_lowered_and_bounded),
		cmocka_unit_test(bytes_around_the_parts_are_bounded_together),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
