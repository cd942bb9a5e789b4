#include "supervisor/gateway/json/json_queue.h"

#include "lib/util.h"

/* A multiple of three, so that pieces of base64 join without padding. */
#define PIECE_BYTES (12 * KIB)
/* A string up to this long costs less encoded at once than as a part of its own. */
#define SHORT_STRING_BYTES 256
#define VERBATIM_MAX (256 * MIB)

struct json_part {
	struct json_part *next;
	enum json_coding coding;
	struct buf bytes;
};

static void drop_first(struct json_queue *q)
{
	struct json_part *part = q->first;

	q->first = part->next;
	if (!q->first)
		q->last = NULL;
	q->held_bytes -= sizeof(*part) + part->bytes.capacity;
	buf_done(&part->bytes);
	free(part);
}

void json_queue_done(struct json_queue *q)
{
	while (q->first)
		drop_first(q);
	q->error = 0;
}

void json_queue_splice(struct json_queue *q, struct json_queue *from)
{
	if (from->first) {
		*(q->last ? &q->last->next : &q->first) = from->first;
		q->last = from->last;
	}
	q->held_bytes += from->held_bytes;
	q->error = q->error ?: from->error;
	*from = (struct json_queue){ 0 };
}

static void add_part(struct json_queue *q, struct buf *bytes, enum json_coding coding)
{
	struct json_part *part = malloc(sizeof(*part));

	if (!part) {
		q->error = -ENOMEM;
		return;
	}
	*part = (struct json_part){ .coding = coding, .bytes = *bytes };
	json_queue_splice(q, &(struct json_queue){ .first = part,
						   .last = part,
						   .held_bytes = sizeof(*part) + bytes->capacity });
	*bytes = BUF_INIT(bytes->max);
}

/* Appends the value's JSON without its first and last byte: its quotes or braces. */
static int put_inside(struct buf *out, json_t *taken)
{
	cleanup_json json_t *value = taken;
	size_t start = out->len;
	int r = value ? json_put(out, value) : -ENOMEM;

	if (r < 0)
		return r;
	out->len -= 2;
	memmove(out->data + start, out->data + start + 1, out->len - start);
	return 0;
}

static int encode(struct buf *out, struct span bytes, enum json_coding coding)
{
	if (coding == JSON_VERBATIM || bytes.len == 0)
		return buf_put(out, bytes.data, bytes.len);
	return put_inside(out,
			  coding == JSON_TEXT ? json_from_lossy(bytes) : json_from_base64(bytes));
}

/* Appends the inside of the value if there is one, or else the bytes, to a verbatim part. */
static void append(struct json_queue *q, json_t *value, struct span bytes, enum json_coding coding)
{
	if (!q->last || q->last->coding != JSON_VERBATIM)
		add_part(q, &BUF_INIT(VERBATIM_MAX), JSON_VERBATIM);
	if (q->error || !q->last) {
		json_decref(value);
		return;
	}

	struct buf *out = &q->last->bytes;

	q->held_bytes -= out->capacity;
	q->error = value ? put_inside(out, value) : encode(out, bytes, coding);
	q->held_bytes += out->capacity;
}

void json_queue_literal(struct json_queue *q, const char *text)
{
	append(q, NULL, span_text(text), JSON_VERBATIM);
}

void json_queue_members(struct json_queue *q, json_t *object)
{
	if (object)
		append(q, object, span_of(NULL, 0), JSON_VERBATIM);
	else
		q->error = -ENOMEM;
}

void json_queue_string(struct json_queue *q, struct buf *bytes, enum json_coding coding)
{
	json_queue_literal(q, "\"");
	if (bytes->len <= SHORT_STRING_BYTES)
		append(q, NULL, buf_span(bytes), coding);
	else
		add_part(q, bytes, coding);
	bytes->len = 0;
	json_queue_literal(q, "\"");
}

void json_queue_text(struct json_queue *q, const char *text)
{
	cleanup_buf struct buf copy = BUF_INIT(strlen(text));

	if (buf_put(&copy, text, strlen(text)) < 0)
		q->error = -ENOMEM;
	json_queue_string(q, &copy, JSON_TEXT);
}

int json_queue_take(struct json_queue *q, struct buf *out, size_t enough)
{
	while (!q->error && q->first && out->len < enough) {
		struct json_part *part = q->first;
		struct span piece = span_of(part->bytes.data, MIN(part->bytes.len, PIECE_BYTES));

		if (part->coding == JSON_TEXT && piece.len < part->bytes.len)
			piece.len = utf8_whole(piece);
		q->error = encode(out, piece, part->coding);
		buf_drop(&part->bytes, piece.len);
		if (part->bytes.len == 0)
			drop_first(q);
	}
	return q->error;
}
