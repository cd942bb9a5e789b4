#include "supervisor/egress/head.h"

#include <ctype.h>
#include <strings.h>

void head_done(struct head *h)
{
	buf_wipe(&h->headers);
	buf_done(&h->target);
	*h = HEAD_INIT;
}

const char *head_path(const struct head *h)
{
	const char *target = head_target(h);
	const char *slashes = target[0] == '/' ? NULL : strstr(target, "://");

	return slashes ? slashes + 3 + strcspn(slashes + 3, "/?") : target;
}

bool head_next(struct cursor *headers, const char **name, const char **value)
{
	return cursor_string(headers, name) == 0 && cursor_string(headers, value) == 0;
}

const char *head_get(const struct head *h, const char *name)
{
	struct cursor headers = cursor_of(buf_span(&h->headers));

	return headers_next(&headers, name);
}

size_t head_count(const struct head *h, const char *name)
{
	struct cursor headers = cursor_of(buf_span(&h->headers));
	size_t count = 0;

	while (headers_next(&headers, name))
		count++;
	return count;
}

static int folded(char c)
{
	return isalnum((unsigned char)c) ? tolower((unsigned char)c) : '-';
}

bool header_is_alike(const char *name, const char *other)
{
	while (*name && *other && folded(*name) == folded(*other)) {
		name++;
		other++;
	}
	return !*name && !*other;
}

size_t head_count_alike(const struct head *h, const char *name)
{
	struct cursor rest = cursor_of(buf_span(&h->headers));
	const char *found, *value;
	size_t count = 0;

	while (head_next(&rest, &found, &value))
		count += header_is_alike(found, name);
	return count;
}

static int put_header(struct buf *headers, const char *name, struct span value)
{
	int r = buf_put_string(headers, name) ?: buf_put(headers, value.data, value.len);

	return r ?: buf_put(headers, "", 1);
}

int head_set(struct head *h, const char *name, struct span value)
{
	for (size_t i = 0; i < value.len; i++)
		if ((value.data[i] < ' ' && value.data[i] != '\t') || value.data[i] == '\x7f')
			return -EILSEQ;

	struct cursor rest = cursor_of(buf_span(&h->headers));
	struct buf made = BUF_INIT(HEAD_FILLED_MAX);
	const char *found, *old;
	bool placed = false;
	/* All at once, for a buffer that grows leaves a copy behind. */
	int r = buf_reserve(&made, h->headers.len + strlen(name) + value.len + 2);

	while (r == 0 && head_next(&rest, &found, &old)) {
		if (!header_is_alike(found, name)) {
			r = put_header(&made, found, span_text(old));
		} else if (!placed && strcasecmp(found, name) == 0) {
			r = put_header(&made, found, value);
			placed = true;
		}
	}
	if (r == 0 && !placed)
		r = put_header(&made, name, value);
	buf_wipe(r < 0 ? &made : &h->headers);
	if (r == 0)
		h->headers = made;
	return r;
}

void head_remove(struct head *h, const char *name)
{
	struct cursor rest = cursor_of(buf_span(&h->headers));
	const char *found, *value;
	size_t kept = 0;

	while (head_next(&rest, &found, &value)) {
		size_t len = rest.at - (const uint8_t *)found;

		if (header_is_alike(found, name))
			continue;
		memmove(h->headers.data + kept, found, len);
		kept += len;
	}
	h->headers.len = kept;
}

static int put_both(struct buf *out, const char *first, const char *second)
{
	return buf_put(out, first, strlen(first)) ?: buf_put(out, second, strlen(second));
}

int head_put_headers(struct buf *out, const struct head *h)
{
	struct cursor rest = cursor_of(buf_span(&h->headers));
	const char *name, *value;
	int r = 0;

	while (r == 0 && head_next(&rest, &name, &value))
		r = put_both(out, name, ": ") ?: put_both(out, value, "\r\n");
	return r ?: buf_put(out, "\r\n", 2);
}

int head_put(struct buf *out, const struct head *h)
{
	const char *version = h->legacy ? " HTTP/1.0\r\n" : " HTTP/1.1\r\n";
	size_t len = strlen(h->method) + h->target.len + strlen(version) + h->headers.len + 2;
	struct cursor rest = cursor_of(buf_span(&h->headers));
	const char *name, *value;

	while (head_next(&rest, &name, &value))
		len += 2;

	int r = buf_reserve(out, len);

	r = r ?: put_both(out, h->method, " ");
	r = r ?: put_both(out, head_target(h), version);
	return r ?: head_put_headers(out, h);
}
