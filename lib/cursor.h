/* The one way to read bytes that came from a guest, a client, another process or the disk. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Bytes that someone else owns. */
struct span {
	const uint8_t *data;
	size_t len;
};

struct cursor {
	const uint8_t *at;
	size_t left;
};

static inline struct span span_of(const void *data, size_t len)
{
	return (struct span){ .data = data, .len = len };
}

/* The text without its terminator. */
static inline struct span span_text(const char *text)
{
	return span_of(text, strlen(text));
}

static inline bool span_equal(struct span a, struct span b)
{
	return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

static inline struct cursor cursor_of(struct span bytes)
{
	return (struct cursor){ .at = bytes.data, .left = bytes.len };
}

/* The big-endian number in two bytes that are known to be there. */
static inline uint16_t be16_at(const uint8_t *bytes)
{
	return bytes[0] << 8 | bytes[1];
}

/* Each returns 0, or -EBADMSG with nothing taken when the input is too short. */

/* *out borrows the cursor's buffer. */
int cursor_take(struct cursor *c, size_t len, struct span *out);
/* A little-endian number of size bytes, at most 8. */
int cursor_uint(struct cursor *c, size_t size, uint64_t *out);
/* A big-endian one, as networks have them, of at most 4. */
int cursor_be(struct cursor *c, size_t size, uint32_t *out);
/* Text up to and including a NUL. *out borrows the cursor's buffer. */
int cursor_string(struct cursor *c, const char **out);

/* Whether a string is one of these, which are as cursor_string() takes them. */
bool strings_have(struct span strings, struct span string);
