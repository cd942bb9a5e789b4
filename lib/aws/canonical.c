#include "lib/aws/canonical.h"

#include "lib/text/scan.h"
#include "lib/text/url.h"
#include "lib/util.h"

#define BLANKS " \t"

static uint8_t take_unescaped(struct cursor *c, bool plus_is_space)
{
	struct cursor rest;
	struct span digits;
	uint64_t byte = 0;

	cursor_uint(c, 1, &byte);
	rest = *c;
	if (byte != '%' || cursor_take(&rest, 2, &digits) < 0 || !isxdigit(digits.data[0]) ||
	    !isxdigit(digits.data[1]))
		return plus_is_space && byte == '+' ? ' ' : byte;
	*c = rest;
	return strtoul((char[]){ (char)digits.data[0], (char)digits.data[1], 0 }, NULL, 16);
}

/* Escapes exactly what must be, however the client chose to. */
static int put_escaped_once(struct buf *out, struct span text, bool plus_is_space)
{
	struct cursor rest = cursor_of(text);
	int r = 0;

	while (r == 0 && rest.left > 0) {
		uint8_t byte = take_unescaped(&rest, plus_is_space);

		r = byte == '/' ? buf_put(out, "%2F", 3) : url_encode(out, span_of(&byte, 1));
	}
	return r;
}

int canonical_path(struct buf *out, struct span path, bool s3)
{
	struct cursor rest = cursor_of(path);
	size_t start = out->len;
	int r = 0;

	cursor_skip(&rest, "/");
	while (r == 0 && rest.left > 0) {
		struct span segment = cursor_until(&rest, '/');

		if (s3) {
			r = buf_put(out, "/", 1) ?: put_escaped_once(out, segment, false);
		} else if (span_equal(segment, span_text(".."))) {
			if (out->len > start)
				out->len = (uint8_t *)memrchr(out->data, '/', out->len) - out->data;
		} else if (segment.len > 0 && !span_equal(segment, span_text("."))) {
			r = buf_put(out, "/", 1) ?: url_encode(out, segment);
		}
	}
	if (r == 0 && (out->len == start || path.data[path.len - 1] == '/'))
		r = buf_put(out, "/", 1);
	return r;
}

/* Each points at a name and then a value, as strings. */
static int compare_pairs(const void *left, const void *right)
{
	const char *a = *(const char *const *)left, *b = *(const char *const *)right;

	return strcmp(a, b) ?: strcmp(a + strlen(a) + 1, b + strlen(b) + 1);
}

int canonical_query(struct buf *out, struct span query)
{
	cleanup_buf struct buf escaped = BUF_INIT(out->max);
	struct cursor rest = cursor_of(query);
	struct span name, value;
	const char *text;
	size_t count = 0;
	int r = 0;

	for (; r == 0 && url_next_pair(&rest, &name, &value); count++) {
		r = put_escaped_once(&escaped, name, true) ?: buf_put(&escaped, "", 1);
		r = r ?: put_escaped_once(&escaped, value, true) ?: buf_put(&escaped, "", 1);
	}
	if (r < 0 || count == 0)
		return r;

	cleanup_free const char **pairs = calloc(count, sizeof(*pairs));

	if (!pairs)
		return -ENOMEM;
	rest = cursor_of(buf_span(&escaped));
	for (size_t i = 0; i < count; i++) {
		cursor_string(&rest, &pairs[i]);
		cursor_string(&rest, &text);
	}
	qsort(pairs, count, sizeof(*pairs), compare_pairs);
	for (size_t i = 0; r == 0 && i < count; i++) {
		size_t len = strlen(pairs[i]);

		text = pairs[i] + len + 1;
		r = buf_put(out, "&", i > 0) ?: buf_put(out, pairs[i], len);
		r = r ?: buf_put(out, "=", 1) ?: buf_put(out, text, strlen(text));
	}
	return r;
}

int canonical_value(struct buf *out, const char *value)
{
	int r = 0;

	for (value += strspn(value, BLANKS); r == 0 && *value;) {
		size_t len = strcspn(value, BLANKS);

		r = buf_put(out, value, len);
		value += len + strspn(value + len, BLANKS);
		r = r ?: buf_put(out, " ", *value != '\0');
	}
	return r;
}
