#include "tests/gateway/upload_checks.h"

#include <assert.h>
#include <stdio.h>

#include "supervisor/gateway/conn/gzip.h"
#include "supervisor/gateway/conn/multipart.h"
#include "supervisor/gateway/file/file_headers.h"

static void put(struct buf *out, struct span bytes)
{
	int r = buf_put(out, bytes.data, bytes.len);

	assert(r == 0);
}

static struct span next_piece(struct cursor *rest, size_t step)
{
	struct span piece;

	cursor_take(rest, MIN(rest->left, step), &piece);
	return piece;
}

int trace_form(const char *type, struct span input, size_t step, struct buf *trace,
	       struct problem *problem)
{
	struct cursor rest = cursor_of(input);
	char label[2 * PATH_MAX];
	struct multipart m;
	struct span data;
	int r = multipart_init(&m, type, problem);

	while (r >= 0 && (r = multipart_next(&m, &data, problem)) >= 0) {
		if (r == MULTIPART_PART)
			put(trace, span_of(label, sprintf(label, "<%s|%s>", m.name, m.filename)));
		else if (r != MULTIPART_HUNGRY)
			put(trace, r == MULTIPART_DATA ? data : span_text("."));
		else if (rest.left == 0)
			break;
		else
			r = multipart_feed(&m, next_piece(&rest, step), problem);
	}
	r = r ?: multipart_finish(&m, problem);
	assert(r == 0 || problem->code != PROBLEM_OVERLOADED);
	multipart_done(&m);
	return r;
}

void check_form(struct span input, size_t step)
{
	cleanup_buf struct buf whole = BUF_INIT(GIB), pieces = BUF_INIT(GIB);
	struct problem problem;
	int first = trace_form(FORM_TYPE, input, MULTIPART_FEED_MAX, &whole, &problem);
	int second = trace_form(FORM_TYPE, input, step, &pieces, &problem);

	assert(first == second && span_equal(buf_span(&whole), buf_span(&pieces)));
}

int trace_gzip(struct span input, size_t step, struct buf *plain, struct problem *problem)
{
	cleanup_buf struct buf in = BUF_INIT(GIB);
	struct cursor rest = cursor_of(input);
	struct gzip gzip = { 0 };
	uint8_t out[1000];
	int n = 0;

	while (n == 0 && rest.left > 0) {
		put(&in, next_piece(&rest, step));
		while ((n = gzip_unpack(&gzip, &in, out, sizeof(out), problem)) > 0)
			put(plain, span_of(out, n));
		assert(n < 0 || in.len == 0);
	}
	gzip_done(&gzip);
	return n == 0 && !gzip.whole ? problem_invalid(problem, "cut short") : n;
}

void check_gzip(struct span input, size_t step)
{
	cleanup_buf struct buf whole = BUF_INIT(GIB), pieces = BUF_INIT(GIB);
	cleanup_buf struct buf packed = BUF_INIT(GIB), back = BUF_INIT(GIB);
	struct cursor rest = cursor_of(input);
	struct gzip gzip = { 0 };
	struct problem problem;
	int first = trace_gzip(input, SIZE_MAX, &whole, &problem);
	int r = trace_gzip(input, step, &pieces, &problem);

	assert(first == r && (r < 0 || span_equal(buf_span(&whole), buf_span(&pieces))));
	do {
		struct span piece = next_piece(&rest, step);

		r = gzip_pack(&gzip, piece, rest.left == 0, &packed);
	} while (r == 0 && rest.left > 0);
	gzip_done(&gzip);
	r = r ?: trace_gzip(buf_span(&packed), step, &back, &problem);
	assert(r == 0 && span_equal(buf_span(&back), input));
}

void check_file_headers(struct span input)
{
	cleanup_buf struct buf text = BUF_INIT(GIB), strings = BUF_INIT(ENTRY_METADATA_MAX);
	struct problem problem;
	struct multipart m;

	put(&text, input);
	put(&text, span_of("", 1));

	struct byte_range range = headers_range((const char *)text.data);

	assert(range.kind < RANGE_KINDS && range.first <= range.last);
	if (multipart_init(&m, (const char *)text.data, &problem) == 0)
		assert(strlen(m.delimiter) > 4);
	multipart_done(&m);
	if (headers_metadata(buf_span(&text), &strings, &problem) < 0)
		assert(problem.code == PROBLEM_INVALID_REQUEST);
	for (size_t i = 0; i < strings.len; i++)
		assert(!strings.data[i] || (strings.data[i] >= ' ' && strings.data[i] <= '~'));
}
