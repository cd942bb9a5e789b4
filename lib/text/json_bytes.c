#include "lib/text/json_bytes.h"

#include <mbedtls/base64.h>
#include <utf8proc.h>

#include "lib/util.h"

#define REPLACEMENT "\xef\xbf\xbd"

/* The length of the character at the start, or 0 if there is none. */
static size_t char_len(const uint8_t *bytes, size_t len)
{
	utf8proc_int32_t point;
	utf8proc_ssize_t n = utf8proc_iterate(bytes, (utf8proc_ssize_t)len, &point);

	return MAX(n, 0);
}

static size_t valid_len(const uint8_t *bytes, size_t len)
{
	size_t at = 0, n = 1;

	while (at < len && n > 0) {
		n = bytes[at] < 0x80 ? 1 : char_len(bytes + at, len - at);
		at += n;
	}
	return at;
}

int json_seed(struct error *err)
{
	uint32_t seed;

	if (getentropy(&seed, sizeof(seed)) < 0)
		return fail(err, -errno, "get random bytes: %m");
	json_object_seed(seed | 1); /* zero asks for the default */
	return 0;
}

bool utf8_valid(struct span bytes)
{
	return valid_len(bytes.data, bytes.len) == bytes.len;
}

static json_t *string_of(struct span text)
{
	return json_stringn_nocheck(text.len > 0 ? (const char *)text.data : "", text.len);
}

json_t *json_from_lossy(struct span bytes)
{
	cleanup_buf struct buf text = BUF_INIT(bytes.len * strlen(REPLACEMENT));

	for (size_t at = 0; at < bytes.len;) {
		size_t good = valid_len(bytes.data + at, bytes.len - at);

		if (good == bytes.len)
			return string_of(bytes);
		if (buf_put(&text, bytes.data + at, good) < 0)
			return NULL;
		at += good;
		if (at++ < bytes.len && buf_put(&text, REPLACEMENT, strlen(REPLACEMENT)) < 0)
			return NULL;
	}
	return string_of(buf_span(&text));
}

json_t *json_from_base64(struct span bytes)
{
	size_t size = ALIGN_UP(bytes.len, 3) / 3 * 4 + 1, len;
	cleanup_free uint8_t *text = malloc(size);

	if (!text || mbedtls_base64_encode(text, size, &len, bytes.data, bytes.len) != 0)
		return NULL;
	return string_of(span_of(text, len));
}

json_t *json_from_bytes(struct span bytes)
{
	if (utf8_valid(bytes))
		return string_of(bytes);
	return json_pack("{s:o}", "base64", json_from_base64(bytes));
}

int json_to_base64(const json_t *string, struct buf *out)
{
	if (!json_is_string(string))
		return -EINVAL;

	struct span text = json_span(string);
	size_t room = MIN(ALIGN_UP(text.len, 4) / 4 * 3, out->max - out->len), len;
	int r = buf_reserve(out, room);

	if (r < 0)
		return r;
	r = mbedtls_base64_decode(out->data + out->len, room, &len, text.data, text.len);
	if (r != 0)
		return r == MBEDTLS_ERR_BASE64_BUFFER_TOO_SMALL ? -EMSGSIZE : -EILSEQ;
	out->len += len;
	return 0;
}

int json_to_bytes(const json_t *value, struct buf *out)
{
	if (json_is_string(value))
		return buf_put(out, json_string_value(value), json_string_length(value));
	if (json_object_size(value) != 1)
		return -EINVAL;
	return json_to_base64(json_object_get(value, "base64"), out);
}

struct sink {
	struct buf *out;
	int error;
};

static int put_piece(const char *piece, size_t len, void *context)
{
	struct sink *sink = context;

	/* jansson does not look at the result for every piece. */
	if (sink->error == 0)
		sink->error = buf_put(sink->out, piece, len);
	return sink->error < 0 ? -1 : 0;
}

int json_put(struct buf *out, const json_t *value)
{
	/* Twelve digits keep a day in microseconds, and show 0.1 as 0.1. */
	size_t flags = JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(12);
	struct sink sink = { .out = out };
	size_t start = out->len;

	if (!value)
		return -EINVAL;
	if (json_dump_callback(value, put_piece, &sink, flags) == 0 && sink.error == 0)
		return 0;
	out->len = start;
	return sink.error < 0 ? sink.error : -ENOMEM;
}
