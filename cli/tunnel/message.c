#include "cli/tunnel/message.h"

#include <strings.h>

#include "lib/text/http_text.h"

#define MESSAGE_HEADERS_MAX 512
#define BODY_MAX (1 * MIB)

static struct message *message_of(llhttp_t *parser)
{
	return container_of(parser, struct message, parser);
}

static int on_begin(llhttp_t *parser)
{
	message_of(parser)->started = true;
	return 0;
}

/* What is kept here is written out again, where it must not end a line or a string. */
static int keep(struct buf *text, const char *at, size_t len)
{
	if (memchr(at, '\0', len) || memchr(at, '\r', len) || memchr(at, '\n', len))
		return -1;
	return buf_put(text, at, len) < 0 ? -1 : 0;
}

static int on_line(llhttp_t *parser, const char *at, size_t len)
{
	return keep(&message_of(parser)->line, at, len);
}

/* Trailers are dropped. */
static int on_header(llhttp_t *parser, const char *at, size_t len)
{
	struct message *m = message_of(parser);

	return m->has_head ? 0 : keep(&m->headers, at, len);
}

static int on_header_end(llhttp_t *parser)
{
	struct message *m = message_of(parser);
	struct buf *text = &m->headers;

	if (m->has_head)
		return 0;
	while (text->len > 0 &&
	       (text->data[text->len - 1] == ' ' || text->data[text->len - 1] == '\t'))
		text->len--;
	return buf_put(text, "", 1) < 0 ? -1 : 0;
}

static size_t count_headers(const struct message *m)
{
	struct cursor headers = cursor_of(buf_span(&m->headers));
	const char *name, *value;
	size_t count = 0;

	while (message_next(&headers, &name, &value))
		count++;
	return count;
}

static const char *fault_in_head(const struct message *m)
{
	size_t codings = message_count(m, "Transfer-Encoding");

	if (count_headers(m) > MESSAGE_HEADERS_MAX)
		return "it has over 512 headers";
	if (m->parser.http_major != 1)
		return "only HTTP/1.1 and 1.0 are spoken";
	if (codings > 0 && (codings > 1 || m->legacy || !(m->parser.flags & F_CHUNKED) ||
			    strcasecmp(message_header(m, "Transfer-Encoding"), "chunked") != 0))
		return "Transfer-Encoding can only be chunked, in HTTP/1.1";
	return NULL;
}

static enum framing framing_of(const struct message *m)
{
	bool reply = m->parser.type == HTTP_RESPONSE;

	if (reply && (m->answers_head || m->status < HTTP_STATUS_OK ||
		      m->status == HTTP_STATUS_NO_CONTENT || m->status == HTTP_STATUS_NOT_MODIFIED))
		return FRAMING_NONE;
	if (m->parser.flags & F_CHUNKED)
		return FRAMING_CHUNKS;
	if (m->has_length)
		return m->length > 0 ? FRAMING_LENGTH : FRAMING_NONE;
	return reply ? FRAMING_CLOSE : FRAMING_NONE;
}

static int on_head(llhttp_t *parser)
{
	struct message *m = message_of(parser);

	m->legacy = parser->http_minor == 0;
	if (buf_put(&m->line, "", 1) < 0 || fault_in_head(m))
		return -1;
	/* llhttp would take an offer for the deed, and read no body. */
	parser->upgrade = 0;
	m->has_head = true;
	m->method = parser->type == HTTP_REQUEST ? llhttp_method_name(parser->method) : NULL;
	m->status = parser->status_code;
	m->has_length = parser->flags & F_CONTENT_LENGTH;
	m->length = parser->content_length;
	m->framing = framing_of(m);
	m->keep_alive = !m->legacy && !(parser->flags & F_CONNECTION_CLOSE) &&
			m->framing != FRAMING_CLOSE;
	/* To llhttp, 1 means that there is no body. */
	return m->framing == FRAMING_NONE;
}

static int on_body(llhttp_t *parser, const char *at, size_t len)
{
	return buf_put(&message_of(parser)->body, at, len) < 0 ? -1 : 0;
}

static int on_end(llhttp_t *parser)
{
	message_of(parser)->complete = true;
	return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
	.on_message_begin = on_begin,
	.on_url = on_line,
	.on_status = on_line,
	.on_header_field = on_header,
	.on_header_field_complete = on_header_end,
	.on_header_value = on_header,
	.on_header_value_complete = on_header_end,
	.on_headers_complete = on_head,
	.on_body = on_body,
	.on_message_complete = on_end,
};

void message_init(struct message *m, llhttp_type_t type)
{
	*m = (struct message){ .line = BUF_INIT(MESSAGE_HEAD_MAX + 1),
			       .headers = BUF_INIT(MESSAGE_HEAD_MAX + 1),
			       .body = BUF_INIT(BODY_MAX) };
	llhttp_init(&m->parser, type, &settings);
}

void message_done(struct message *m)
{
	buf_done(&m->line);
	buf_done(&m->headers);
	buf_done(&m->body);
}

void message_restart(struct message *m)
{
	message_done(m);
	message_init(m, m->parser.type);
}

int message_parse(struct message *m, struct buf *in, struct error *err)
{
	while (in->len > 0 && !m->complete) {
		size_t used = MIN(in->len, MESSAGE_HEAD_MAX - m->overhead), before = m->body.len;
		bool had_head = m->has_head;

		if (used == 0)
			return fail(err, -EMSGSIZE, "%s are over %llu KiB",
				    had_head ? "its chunk extensions or trailers" : "its headers",
				    MESSAGE_HEAD_MAX / KIB);

		llhttp_errno_t r = llhttp_execute(&m->parser, (const char *)in->data, used);

		if (r == HPE_PAUSED)
			used = (const uint8_t *)llhttp_get_error_pos(&m->parser) - in->data;
		else if (r != HPE_OK)
			return fail(err, -EBADMSG, "%s",
				    (r == HPE_CB_HEADERS_COMPLETE ? fault_in_head(m) : NULL) ?:
					    llhttp_get_error_reason(&m->parser));
		buf_drop(in, used);
		m->overhead = m->has_head != had_head || m->body.len > before ? 0 :
										m->overhead + used;
	}
	return 0;
}

bool message_next(struct cursor *headers, const char **name, const char **value)
{
	return cursor_string(headers, name) == 0 && cursor_string(headers, value) == 0;
}

const char *message_header(const struct message *m, const char *name)
{
	struct cursor headers = cursor_of(buf_span(&m->headers));

	return headers_next(&headers, name);
}

size_t message_count(const struct message *m, const char *name)
{
	struct cursor headers = cursor_of(buf_span(&m->headers));
	size_t count = 0;

	while (headers_next(&headers, name))
		count++;
	return count;
}

bool message_lists(const struct message *m, const char *name, const char *item)
{
	return headers_list(buf_span(&m->headers), name, item);
}
