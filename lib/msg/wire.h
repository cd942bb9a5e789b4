/*
 * Binary messages and stored records. One function lists a message's fields, and serves both to
 * write and to read it, so that the two cannot disagree. Numbers are little-endian. The first
 * error sticks, and later fields are then left alone.
 */
#pragma once

#include <stdbool.h>

#include "lib/buf.h"

struct wire {
	struct buf *out; /* NULL when reading */
	struct cursor in;
	int error;
};

typedef void wire_fn(struct wire *w, void *message);

/* Appends the message to out. Returns 0, or -EMSGSIZE, -EBADMSG or -ENOMEM with out unchanged. */
int wire_encode(wire_fn *fields, const void *message, struct buf *out);

/*
 * Reads a message that fills bytes exactly. Returns 0, -EBADMSG, or -EMSGSIZE for a field past its
 * bound. Spans in the message borrow bytes. After a failure the message means nothing.
 */
int wire_decode(wire_fn *fields, void *message, struct span bytes);

void wire_u8(struct wire *w, uint8_t *value);
void wire_u16(struct wire *w, uint16_t *value);
void wire_u32(struct wire *w, uint32_t *value);
void wire_u64(struct wire *w, uint64_t *value);
void wire_bool(struct wire *w, bool *value);
/* A number from 0 to max: a count, an index or an enumeration. Never left above max. */
void wire_count(struct wire *w, uint32_t *value, uint32_t max);
/* A 64-bit number, which is refused if it is above max. */
void wire_bounded(struct wire *w, uint64_t *value, uint64_t max);
/* Exactly len bytes. */
void wire_bytes(struct wire *w, void *data, size_t len);
/* A 32-bit length, at most max, and that many bytes. */
void wire_span(struct wire *w, struct span *span, size_t max);
/* A span that holds whole NUL-terminated strings; walk it with cursor_string(). */
void wire_strings(struct wire *w, struct span *strings, size_t max);
/* A string that fits in size bytes with its terminator. Copied. */
void wire_text(struct wire *w, char *text, size_t size);
/* Makes the message bad unless ok. */
void wire_check(struct wire *w, bool ok);

#define WIRE_TEXT(w, array) wire_text(w, array, sizeof(array))
#define WIRE_OBJECT(w, object) wire_bytes(w, &(object), sizeof(object))
