#include "supervisor/gateway/conn/connect.h"

#include <endian.h>

#include "lib/util.h"

#define FLAG_END 2

static int put_frame(struct buf *out, uint8_t flag, const json_t *value)
{
	const uint8_t head[CONNECT_HEAD_BYTES] = { flag };
	size_t start = out->len;
	int r = buf_put(out, head, sizeof(head)) ?: json_put(out, value);

	if (r < 0) {
		out->len = start;
		return r;
	}

	uint32_t len = htobe32(out->len - start - sizeof(head));

	memcpy(out->data + start + 1, &len, sizeof(len));
	return 0;
}

int connect_put(struct buf *out, const json_t *message)
{
	return put_frame(out, 0, message);
}

int connect_put_end(struct buf *out, const json_t *error)
{
	cleanup_json json_t *end = json_pack("{s:O*}", "error", error);

	return put_frame(out, FLAG_END, end);
}

int connect_take(struct span in, size_t max, struct span *message, struct problem *problem)
{
	struct cursor c = cursor_of(in);
	uint64_t flag, swapped;

	if (cursor_uint(&c, 1, &flag) < 0 || cursor_uint(&c, sizeof(uint32_t), &swapped) < 0)
		return 0;

	uint32_t len = __builtin_bswap32(swapped);

	if (flag != 0)
		return problem_invalid(problem,
				       "a frame has the flags %u; only plain JSON is taken",
				       (unsigned)flag);
	if (len > max)
		return problem_set(problem, PROBLEM_TOO_LARGE, "a message is over %zu bytes", max);
	return cursor_take(&c, len, message) < 0 ? 0 : (int)(CONNECT_HEAD_BYTES + len);
}
