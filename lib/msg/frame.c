#include "lib/msg/frame.h"

#include <errno.h>

#include "lib/little_endian.h"

#define LENGTH_BYTES sizeof(uint32_t)

int frame_put(struct buf *out, wire_fn *fields, const void *message)
{
	size_t start = out->len;
	uint32_t len = 0;
	int r = buf_put(out, &len, LENGTH_BYTES);

	if (r == 0)
		r = wire_encode(fields, message, out);
	if (r < 0) {
		out->len = start;
		return r;
	}
	len = LITTLE_ENDIAN_OF(32, out->len - start - LENGTH_BYTES);
	memcpy(out->data + start, &len, LENGTH_BYTES);
	return 0;
}

int frame_take(struct span in, size_t max, wire_fn *fields, void *message)
{
	struct cursor c = cursor_of(in);
	struct span body;
	uint64_t len;

	if (cursor_uint(&c, LENGTH_BYTES, &len) < 0)
		return 0;
	if (len > max - LENGTH_BYTES)
		return -EMSGSIZE;
	if (cursor_take(&c, len, &body) < 0)
		return 0;

	int r = wire_decode(fields, message, body);

	return r < 0 ? r : (int)(LENGTH_BYTES + len);
}
