#include "supervisor/egress/request.h"

#include <ctype.h>
#include <strings.h>

#include "supervisor/egress/side.h"

/* Leaves room for the size of a chunk that was taken earlier. */
#define CHUNKS_SLICE_BYTES (SIDE_BACKLOG_BYTES - 32)

static struct request *request_of(llhttp_t *parser)
{
	return container_of(parser, struct request, parser);
}

/* What is kept here is written out again, where it must not end a line or a string. */
static int keep(struct buf *text, const char *at, size_t len)
{
	if (memchr(at, '\0', len) || memchr(at, '\r', len) || memchr(at, '\n', len))
		return -1;
	return buf_put(text, at, len) < 0 ? -1 : 0;
}

static struct buf *headers_of(llhttp_t *parser)
{
	struct request *q = request_of(parser);

	return q->has_head ? &q->trailers.headers : &q->head.headers;
}

static int on_target(llhttp_t *parser, const char *at, size_t len)
{
	return keep(&request_of(parser)->head.target, at, len);
}

static int on_target_end(llhttp_t *parser)
{
	request_of(parser)->has_target = true;
	return 0;
}

static int on_header(llhttp_t *parser, const char *at, size_t len)
{
	return keep(headers_of(parser), at, len);
}

static int on_header_end(llhttp_t *parser)
{
	struct buf *text = headers_of(parser);

	while (text->len > 0 &&
	       (text->data[text->len - 1] == ' ' || text->data[text->len - 1] == '\t'))
		text->len--;
	return buf_put(text, "", 1) < 0 ? -1 : 0;
}

static int on_head(llhttp_t *parser)
{
	struct request *q = request_of(parser);

	if (buf_put(&q->head.target, "", 1) < 0)
		return -1;
	/* llhttp would take an offer for the deed, and read no body. */
	parser->upgrade = 0;
	q->has_head = true;
	return HPE_PAUSED;
}

static int on_chunk(llhttp_t *parser)
{
	struct request *q = request_of(parser);

	q->left = parser->content_length;
	if (!q->out || !q->framed || q->left == 0)
		return 0;
	return line_put(q->out, "%llx", (unsigned long long)q->left) < 0 ? -1 : 0;
}

static int on_body(llhttp_t *parser, const char *at, size_t len)
{
	struct request *q = request_of(parser);

	q->overhead = 0;
	return q->out && buf_put(q->out, at, len) < 0 ? -1 : 0;
}

static int on_chunk_end(llhttp_t *parser)
{
	struct request *q = request_of(parser);

	return q->out && q->framed && q->left > 0 && buf_put(q->out, "\r\n", 2) < 0 ? -1 : 0;
}

static int on_end(llhttp_t *parser)
{
	request_of(parser)->complete = true;
	return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
	.on_url = on_target,
	.on_url_complete = on_target_end,
	.on_header_field = on_header,
	.on_header_field_complete = on_header_end,
	.on_header_value = on_header,
	.on_header_value_complete = on_header_end,
	.on_headers_complete = on_head,
	.on_chunk_header = on_chunk,
	.on_body = on_body,
	.on_chunk_complete = on_chunk_end,
	.on_message_complete = on_end,
};

void request_init(struct request *q)
{
	*q = (struct request){ .head = HEAD_INIT, .trailers = HEAD_INIT };
	llhttp_init(&q->parser, HTTP_REQUEST, &settings);
}

void request_done(struct request *q)
{
	head_done(&q->head);
	head_done(&q->trailers);
}

static int parse(struct request *q, struct buf *in, size_t most, struct error *err)
{
	size_t used = MIN(MIN(in->len, most), HEAD_BYTES_MAX - q->overhead);

	if (in->len == 0)
		return 0;
	if (used == 0)
		return fail(err, -EMSGSIZE, "a request's %s are over %llu KiB",
			    q->has_head ? "chunk extensions or trailers" : "line and headers",
			    HEAD_BYTES_MAX / KIB);
	q->overhead += used;

	llhttp_errno_t r = llhttp_execute(&q->parser, (const char *)in->data, used);

	if (r == HPE_PAUSED) {
		used = (const uint8_t *)llhttp_get_error_pos(&q->parser) - in->data;
		q->overhead = 0;
		llhttp_resume(&q->parser);
	} else if (r != HPE_OK) {
		return fail(err, -EBADMSG, "a request is not valid HTTP/1.1: %s",
			    llhttp_get_error_reason(&q->parser));
	}
	buf_drop(in, used);
	return 0;
}

/* curl leaves UTF-8 in a query as it is, which llhttp would refuse. No rule looks at a query. */
static int parse_target(struct request *q, struct buf *in, struct error *err)
{
	struct buf *target = &q->head.target;
	size_t most = MIN(in->len, HEAD_BYTES_MAX - q->overhead), len = 0;
	bool ascii = isascii(in->data[0]);

	while (len < most && !!isascii(in->data[len]) == ascii)
		len++;
	if (ascii || len == 0 || target->len == 0 || !memchr(target->data, '?', target->len))
		return parse(q, in, len, err);
	if (buf_put(target, in->data, len) < 0)
		return fail(err, -ENOMEM, "there is no memory for a request's target");
	buf_drop(in, len);
	q->overhead += len;
	return 0;
}

/* The server will go by the headers that we send, so they must say what llhttp has understood. */
static const char *fault_in_framing(const struct request *q)
{
	const struct head *h = &q->head;
	const char *length = head_get(h, "Content-Length");
	size_t codings = head_count(h, "Transfer-Encoding");

	if (codings + head_count(h, "Content-Length") > 1)
		return "it states its length twice";
	if (h->chunked != (codings > 0) ||
	    (h->chunked &&
	     (h->legacy || strcasecmp(head_get(h, "Transfer-Encoding"), "chunked") != 0)))
		return "Transfer-Encoding can only be chunked, in HTTP/1.1";
	if (length && length[strspn(length, "0123456789")])
		return "Content-Length is no number";
	/* Some servers would go round to a small one. */
	if (h->length > INT64_MAX)
		return "Content-Length is too large";
	return NULL;
}

int request_take_head(struct request *q, struct buf *in, struct error *err)
{
	struct head *h = &q->head;
	int r = 0;

	while (r == 0 && in->len > 0 && !q->has_head)
		r = q->has_target ? parse(q, in, HEAD_BYTES_MAX, err) : parse_target(q, in, err);
	if (r < 0 || !q->has_head)
		return r;
	h->method = llhttp_method_name(q->parser.method);
	h->legacy = q->parser.http_minor == 0;
	h->chunked = q->parser.flags & F_CHUNKED;
	h->length = q->left = q->parser.content_length;
	q->complete = !h->chunked && h->length == 0;

	const char *fault = q->parser.http_major == 1 ? fault_in_framing(q) :
							"its version is another";

	return fault ? fail(err, -EBADMSG, "a request is not valid HTTP/1.1: %s", fault) : 0;
}

int request_take_body(struct request *q, struct buf *in, struct buf *out, bool framed,
		      struct error *err)
{
	if (q->complete)
		return 0;
	if (q->head.chunked) {
		q->out = out;
		q->framed = framed;
		return parse(q, in, CHUNKS_SLICE_BYTES, err);
	}

	size_t len = MIN(MIN(in->len, SIDE_BACKLOG_BYTES), q->left);

	if (out && buf_put(out, in->data, len) < 0)
		return fail(err, -ENOMEM, "there is no memory for a request's body");
	buf_drop(in, len);
	q->left -= len;
	q->complete = q->left == 0;
	return 0;
}
