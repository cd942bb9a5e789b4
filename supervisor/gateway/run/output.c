#include "supervisor/gateway/run/output.h"

#include <stdio.h>

#include "lib/util.h"

#define MARKER_SIZE 64

void output_init(struct output *o, uint64_t max_bytes, bool text)
{
	*o = (struct output){
		.text = text,
		.head_max = max_bytes - max_bytes / 2,
		.tail_max = max_bytes / 2,
		.tail = BUF_INIT(max_bytes / 2),
	};
}

void output_done(struct output *o)
{
	buf_done(&o->tail);
}

static int feed_head(struct output *o, struct span bytes, struct buf *out)
{
	size_t start = out->len;
	int r = buf_put(out, o->partial, o->partial_len) ?: buf_put(out, bytes.data, bytes.len);

	if (r < 0 || !o->text)
		return r;

	size_t whole = start + utf8_whole(span_of(out->data + start, out->len - start));

	o->partial_len = out->len - whole;
	memcpy(o->partial, out->data + whole, o->partial_len);
	out->len = whole;
	return 0;
}

static int feed_tail(struct output *o, struct span bytes)
{
	size_t kept = MIN(bytes.len, o->tail_max);

	if (kept > o->tail_max - o->tail.len)
		buf_drop(&o->tail, kept - (o->tail_max - o->tail.len));
	return buf_put(&o->tail, bytes.data + bytes.len - kept, kept);
}

int output_feed(struct output *o, struct span bytes, struct buf *out)
{
	size_t head = MIN(bytes.len, o->head_max - MIN(o->head_max, o->total_bytes));
	int r = 0;

	o->total_bytes += bytes.len;
	if (head > 0)
		r = feed_head(o, span_of(bytes.data, head), out);
	if (r == 0 && head < bytes.len)
		r = feed_tail(o, span_of(bytes.data + head, bytes.len - head));
	return r;
}

int output_end(struct output *o, struct buf *out)
{
	struct span between = span_of(o->partial, o->partial_len);
	char marker[MARKER_SIZE];

	o->omitted_bytes = o->total_bytes - MIN(o->total_bytes, o->head_max + o->tail_max);
	if (o->omitted_bytes > 0 && o->text) {
		size_t orphans = utf8_orphans(buf_span(&o->tail));

		buf_drop(&o->tail, orphans);
		o->omitted_bytes += o->partial_len + orphans;
		snprintf(marker, sizeof(marker), "\n[... %llu bytes omitted ...]\n",
			 (unsigned long long)o->omitted_bytes);
		between = span_text(marker);
	}

	int r = buf_put(out, between.data, between.len) ?: buf_put(out, o->tail.data, o->tail.len);

	buf_done(&o->tail);
	return r;
}
