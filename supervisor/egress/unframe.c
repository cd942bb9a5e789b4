#include "supervisor/egress/unframe.h"

#include <endian.h>

#include "lib/egress/relay_msg.h"

#define FIELD_BYTES sizeof(uint32_t)

/* Does what the head says, if enough of it is there. */
static int read_head(struct unframer *u, struct side *guest)
{
	struct cursor c = cursor_of(span_of(u->head, u->head_len));
	uint64_t frame_len, type, data_len;

	if (cursor_uint(&c, FIELD_BYTES, &frame_len) < 0 || cursor_uint(&c, FIELD_BYTES, &type) < 0)
		return 0;
	guest->in_ended = type == RELAY_END && frame_len == FIELD_BYTES;
	if (type != RELAY_DATA)
		return guest->in_ended ? 0 : -EBADMSG;
	if (cursor_uint(&c, FIELD_BYTES, &data_len) < 0)
		return 0;
	if (data_len > RELAY_DATA_MAX || frame_len != 2 * FIELD_BYTES + data_len)
		return -EBADMSG;
	u->head_len = 0;
	u->data_left = data_len;
	return 0;
}

int unframe(struct unframer *u, struct span bytes, struct side *guest)
{
	struct cursor c = cursor_of(bytes);
	struct span part;
	int r = 0;

	while (r == 0 && c.left > 0) {
		if (guest->in_ended)
			return -EBADMSG;
		if (u->data_left > 0) {
			cursor_take(&c, MIN(u->data_left, c.left), &part);
			u->data_left -= part.len;
			r = buf_put(&guest->in, part.data, part.len);
		} else {
			cursor_take(&c, MIN(FIELD_BYTES - u->head_len % FIELD_BYTES, c.left),
				    &part);
			memcpy(u->head + u->head_len, part.data, part.len);
			u->head_len += part.len;
			r = read_head(u, guest);
		}
	}
	return r;
}

int data_head_put(struct buf *out, size_t len)
{
	uint32_t head[] = { htole32(2 * FIELD_BYTES + len), htole32(RELAY_DATA), htole32(len) };

	return buf_put(out, head, sizeof(head));
}
