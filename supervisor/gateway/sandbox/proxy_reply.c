#include "supervisor/gateway/sandbox/proxy_reply.h"

#include "supervisor/gateway/sandbox/proxy_head.h"

#define bad_reply(problem, ...) \
	problem_set(problem, PROBLEM_PORT_FAILED, "the server in the sandbox " __VA_ARGS__)

static struct proxy_reply *reply_of(llhttp_t *llhttp)
{
	return container_of(llhttp, struct proxy_reply, llhttp);
}

static int on_reason(llhttp_t *llhttp, const char *at, size_t len)
{
	char *reason = reply_of(llhttp)->reason;
	size_t used = strlen(reason);

	for (size_t i = 0; i < len && used < PROXY_REASON_SIZE - 1; i++)
		if (at[i] >= ' ' && at[i] <= '~')
			reason[used++] = at[i];
	reason[used] = '\0';
	return 0;
}

/* Names and values become a row of strings. Trailers are dropped. */
static int on_text(llhttp_t *llhttp, const char *at, size_t len)
{
	struct proxy_reply *r = reply_of(llhttp);

	return r->stage == PROXY_HEAD && buf_put(&r->text, at, len) < 0 ? -1 : 0;
}

static int on_text_end(llhttp_t *llhttp)
{
	return on_text(llhttp, "", 1);
}

static int on_body(llhttp_t *llhttp, const char *at, size_t len)
{
	return buf_put(reply_of(llhttp)->body, at, len) < 0 ? -1 : 0;
}

static int stop(llhttp_t *llhttp)
{
	(void)llhttp;
	return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
	.on_status = on_reason,
	.on_header_field = on_text,
	.on_header_field_complete = on_text_end,
	.on_header_value = on_text,
	.on_header_value_complete = on_text_end,
	.on_headers_complete = stop,
	.on_body = on_body,
	.on_message_complete = stop,
};

void proxy_reply_init(struct proxy_reply *r, const struct http_request *request)
{
	*r = (struct proxy_reply){
		.to_head = strcmp(request->method, "HEAD") == 0,
		.may_upgrade = proxy_offer(request) != NULL,
		.text = BUF_INIT(HTTP_HEAD_MAX),
		.lines = BUF_INIT(2 * HTTP_HEAD_MAX),
	};
	llhttp_init(&r->llhttp, HTTP_RESPONSE, &settings);
	/* Hand-written servers end lines so, and browsers take it. The client never sees these lines. */
	llhttp_set_lenient_optional_cr_before_lf(&r->llhttp, 1);
}

void proxy_reply_done(struct proxy_reply *r)
{
	buf_done(&r->text);
	buf_done(&r->lines);
	r->head.headers = span_of(NULL, 0);
}

static int take_final_head(struct proxy_reply *r, struct problem *problem)
{
	static const char *const none[] = { NULL };
	const struct http_request message = { .headers = buf_span(&r->text) };
	const char *protocol = http_header(&message, "Upgrade");
	int status = r->llhttp.status_code;
	bool has_length = r->llhttp.flags & F_CONTENT_LENGTH;

	if (status == 101 && !(r->may_upgrade && protocol))
		return bad_reply(problem, "changed protocols unasked, or did not say to which");
	if (!http_plainly_coded(message.headers, &r->llhttp))
		return bad_reply(problem, "used a Transfer-Encoding other than chunked");

	int result = proxy_put_headers(&r->lines, message.headers, none);

	if (result == 0 && status == 101)
		result = proxy_put_upgrade(&r->lines, protocol);
	if (result == -E2BIG)
		return bad_reply(problem, "sent over %d headers, or %d bytes in Connection",
				 PROXY_HEADERS_MAX, PROXY_CONNECTION_MAX);
	if (result < 0)
		return problem_no_memory(problem);
	r->head = (struct http_reply){
		.status = status,
		.reason = r->reason,
		.headers = buf_span(&r->lines),
		.has_length = has_length,
		.length = r->llhttp.content_length,
	};
	r->llhttp.upgrade = 0; /* any other reply only advertises one */
	if (status == 101)
		r->stage = PROXY_UPGRADED;
	else if (r->to_head || !http_status_has_body(status) || (has_length && !r->head.length))
		r->stage = PROXY_COMPLETE;
	else
		r->stage = PROXY_BODY;
	return 0;
}

static int take_head(struct proxy_reply *r, struct problem *problem)
{
	int status = r->llhttp.status_code;

	if (r->llhttp.http_major != 1 || status < 100)
		return bad_reply(problem, "speaks neither HTTP/1.1 nor 1.0");
	if (status >= 200 || status == 101)
		return take_final_head(r, problem);
	if (++r->interim > PROXY_INTERIM_MAX)
		return bad_reply(problem, "sent over %d interim replies", PROXY_INTERIM_MAX);
	llhttp_reset(&r->llhttp);
	r->text.len = 0;
	r->reason[0] = '\0';
	return 0;
}

static int parse_some(struct proxy_reply *r, struct cursor *rest, struct problem *problem)
{
	size_t len = MIN(rest->left, HTTP_HEAD_MAX - r->framing_bytes), body_before = r->body->len;
	llhttp_errno_t result = llhttp_execute(&r->llhttp, (const char *)rest->at, len);
	struct span used;

	if (result == HPE_PAUSED) {
		len = (const uint8_t *)llhttp_get_error_pos(&r->llhttp) - rest->at;
		llhttp_resume(&r->llhttp);
	} else if (result != HPE_OK) {
		return bad_reply(problem, "did not send valid HTTP: %s",
				 llhttp_get_error_reason(&r->llhttp));
	}
	cursor_take(rest, len, &used);
	r->framing_bytes += len;
	if (result == HPE_PAUSED || r->body->len > body_before)
		r->framing_bytes = 0;
	if (r->framing_bytes == HTTP_HEAD_MAX)
		return bad_reply(problem, "sent over %llu bytes of %s", HTTP_HEAD_MAX,
				 r->stage == PROXY_HEAD ? "headers" :
							  "chunk extensions or trailers");
	if (result == HPE_PAUSED && r->stage == PROXY_HEAD)
		return take_head(r, problem);
	if (result == HPE_PAUSED)
		r->stage = PROXY_COMPLETE;
	return 0;
}

int proxy_reply_parse(struct proxy_reply *r, struct span bytes, struct buf *body,
		      struct problem *problem)
{
	struct cursor rest = cursor_of(bytes);
	int result = 0;

	r->body = body;
	while (result == 0 && rest.left > 0 && r->stage <= PROXY_BODY)
		result = parse_some(r, &rest, problem);
	r->body = NULL;
	if (result == 0 && r->stage == PROXY_UPGRADED && buf_put(body, rest.at, rest.left) < 0)
		return problem_no_memory(problem);
	return result;
}

int proxy_reply_end(struct proxy_reply *r, struct problem *problem)
{
	if (r->stage == PROXY_HEAD ||
	    (r->stage == PROXY_BODY && (r->llhttp.flags & (F_CONTENT_LENGTH | F_CHUNKED))))
		return bad_reply(problem, "closed the connection before it had answered");
	r->stage = PROXY_COMPLETE;
	return 0;
}
