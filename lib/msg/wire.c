#include "lib/msg/wire.h"

#include <errno.h>

#include "lib/little_endian.h"

int wire_encode(wire_fn *fields, const void *message, struct buf *out)
{
	struct wire w = { .out = out };
	size_t before = out->len;

	fields(&w, (void *)message); /* only read, since w.out is set */
	if (w.error)
		out->len = before;
	return w.error;
}

int wire_decode(wire_fn *fields, void *message, struct span bytes)
{
	struct wire w = { .in = cursor_of(bytes) };

	fields(&w, message);
	wire_check(&w, w.in.left == 0);
	return w.error;
}

static void refuse(struct wire *w, int code)
{
	if (!w->error)
		w->error = code;
}

void wire_check(struct wire *w, bool ok)
{
	if (!ok)
		refuse(w, -EBADMSG);
}

/* Writes *value or reads into it. True if it was read, so that the caller has it to store. */
static bool number(struct wire *w, size_t size, uint64_t *value)
{
	if (w->error)
		return false;
	if (w->out) {
		uint64_t little = LITTLE_ENDIAN_OF(64, *value);

		w->error = buf_put(w->out, &little, size);
		return false;
	}
	w->error = cursor_uint(&w->in, size, value);
	return !w->error;
}

void wire_u8(struct wire *w, uint8_t *value)
{
	uint64_t wide = w->out ? *value : 0;

	if (number(w, sizeof(*value), &wide))
		*value = wide;
}

void wire_u16(struct wire *w, uint16_t *value)
{
	uint64_t wide = w->out ? *value : 0;

	if (number(w, sizeof(*value), &wide))
		*value = wide;
}

void wire_u32(struct wire *w, uint32_t *value)
{
	uint64_t wide = w->out ? *value : 0;

	if (number(w, sizeof(*value), &wide))
		*value = wide;
}

void wire_u64(struct wire *w, uint64_t *value)
{
	number(w, sizeof(*value), value);
}

void wire_bool(struct wire *w, bool *value)
{
	uint64_t wide = w->out ? *value : 0;

	if (number(w, 1, &wide)) {
		wire_check(w, wide <= 1);
		*value = wide == 1;
	}
}

void wire_bounded(struct wire *w, uint64_t *value, uint64_t max)
{
	wire_u64(w, value);
	wire_check(w, w->error || *value <= max);
}

void wire_count(struct wire *w, uint32_t *value, uint32_t max)
{
	uint32_t copy = w->out ? *value : 0;

	wire_u32(w, &copy);
	if (copy > max)
		refuse(w, -EMSGSIZE);
	/* Loops and switches go by this value even after an error. */
	if (!w->out || copy > max)
		*value = w->error ? 0 : copy;
}

void wire_bytes(struct wire *w, void *data, size_t len)
{
	struct span bytes;

	if (w->error)
		return;
	w->error = w->out ? buf_put(w->out, data, len) : cursor_take(&w->in, len, &bytes);
	if (!w->out && !w->error && len > 0)
		memcpy(data, bytes.data, len);
}

void wire_span(struct wire *w, struct span *span, size_t max)
{
	uint64_t len = w->out ? span->len : 0;

	number(w, sizeof(uint32_t), &len);
	if (len > max)
		refuse(w, -EMSGSIZE);
	if (!w->error)
		w->error = w->out ? buf_put(w->out, span->data, len) :
				    cursor_take(&w->in, len, span);
}

void wire_strings(struct wire *w, struct span *strings, size_t max)
{
	wire_span(w, strings, max);
	if (!w->error)
		wire_check(w, strings->len == 0 || strings->data[strings->len - 1] == '\0');
}

void wire_text(struct wire *w, char *text, size_t size)
{
	struct span bytes = span_of(text, w->out ? strnlen(text, size) : 0);

	wire_span(w, &bytes, size - 1);
	if (w->out)
		return;
	text[0] = '\0';
	if (w->error)
		return;
	wire_check(w, !memchr(bytes.data, '\0', bytes.len));
	memcpy(text, bytes.data, bytes.len);
	text[bytes.len] = '\0';
}
