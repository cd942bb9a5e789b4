#include "lib/msg/output_msg.h"

void output_question_fields(struct wire *w, void *message)
{
	struct output_question *q = message;

	wire_count(w, &q->caller, CALLERS - 1);
	WIRE_TEXT(w, q->sandbox);
}

size_t frames_first_len(struct span frames)
{
	struct cursor c = cursor_of(frames);
	uint64_t len;

	return cursor_uint(&c, sizeof(uint32_t), &len) < 0 || len > c.left ? 0 :
									     sizeof(uint32_t) + len;
}

bool frames_keep_last(struct buf *frames, size_t max)
{
	for (size_t len; frames->len > max && (len = frames_first_len(buf_span(frames))) > 0;)
		buf_drop(frames, len);
	return frames->len <= max;
}

void frames_keep_whole(struct buf *frames)
{
	struct cursor rest = cursor_of(buf_span(frames));
	struct span frame;

	for (size_t len; (len = frames_first_len(span_of(rest.at, rest.left))) > 0;)
		cursor_take(&rest, len, &frame);
	frames->len -= rest.left;
}
