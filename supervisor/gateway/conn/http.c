#include "supervisor/gateway/conn/http.h"

#include <stdio.h>
#include <strings.h>

#include "lib/text/http_text.h"

static struct http_parser *parser_of(llhttp_t *llhttp)
{
	return container_of(llhttp, struct http_parser, llhttp);
}

static int on_begin(llhttp_t *llhttp)
{
	struct http_parser *p = parser_of(llhttp);

	p->started = true;
	p->text.len = 0;
	return 0;
}

/* The target, names and values become a row of strings. Trailers are dropped. */
static int on_text(llhttp_t *llhttp, const char *at, size_t len)
{
	struct http_parser *p = parser_of(llhttp);
	int r = p->in_body ? 0 : buf_put(&p->text, at, len);

	p->starved = r == -ENOMEM;
	return r < 0 ? -1 : 0;
}

static int on_text_end(llhttp_t *llhttp)
{
	return on_text(llhttp, "", 1);
}

static struct span path_of(const char *target)
{
	const char *scheme_end = target[0] == '/' ? NULL : strstr(target, "://");

	if (scheme_end)
		target = scheme_end + 3 + strcspn(scheme_end + 3, "/?#");
	return span_of(target, strcspn(target, "?#"));
}

static struct span query_of(const char *target)
{
	const char *query = target + strcspn(target, "?#");

	query += *query == '?';
	return span_of(query, strcspn(query, "#"));
}

static int on_head(llhttp_t *llhttp)
{
	struct http_parser *p = parser_of(llhttp);
	struct cursor text = cursor_of(buf_span(&p->text));
	const char *target = "";

	cursor_string(&text, &target);
	llhttp->upgrade = 0; /* an offer of another protocol is ignored */
	p->request = (struct http_request){
		.method = llhttp_method_name(llhttp->method),
		.path = path_of(target),
		.query = query_of(target),
		.headers = span_of(text.at, text.left),
		.length = llhttp->content_length,
		.has_body = llhttp->content_length > 0 || (llhttp->flags & F_CHUNKED),
		.keep_alive = llhttp->http_minor > 0 && llhttp_should_keep_alive(llhttp),
		.legacy = llhttp->http_minor == 0,
	};
	p->in_body = true;
	p->step->head = true;
	return p->request.has_body ? HPE_PAUSED : 0;
}

static int on_body(llhttp_t *llhttp, const char *at, size_t len)
{
	struct span *body = &parser_of(llhttp)->step->body;

	if (body->len == 0)
		body->data = (const uint8_t *)at;
	else
		memmove((uint8_t *)body->data + body->len, at, len);
	body->len += len;
	return 0;
}

static int on_end(llhttp_t *llhttp)
{
	parser_of(llhttp)->step->end = true;
	return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
	.on_message_begin = on_begin,
	.on_url = on_text,
	.on_url_complete = on_text_end,
	.on_header_field = on_text,
	.on_header_field_complete = on_text_end,
	.on_header_value = on_text,
	.on_header_value_complete = on_text_end,
	.on_headers_complete = on_head,
	.on_body = on_body,
	.on_message_complete = on_end,
};

void http_parser_init(struct http_parser *p)
{
	*p = (struct http_parser){ .text = BUF_INIT(HTTP_HEAD_MAX) };
	llhttp_init(&p->llhttp, HTTP_REQUEST, &settings);
}

void http_parser_done(struct http_parser *p)
{
	buf_done(&p->text);
}

bool http_plainly_coded(struct span headers, const llhttp_t *llhttp)
{
	struct cursor rest = cursor_of(headers);
	const char *coding;

	while ((coding = headers_next(&rest, "Transfer-Encoding")))
		if (!(llhttp->flags & F_CHUNKED) || strchr(coding, ',') ||
		    strncasecmp(coding, "chunked", strlen("chunked")) != 0)
			return false;
	return true;
}

static int check_head(const struct http_parser *p, struct problem *problem)
{
	if (p->llhttp.http_major != 1)
		return problem_set(problem, PROBLEM_BAD_HTTP, "only HTTP/1.1 and 1.0 are spoken");
	if (!http_plainly_coded(p->request.headers, &p->llhttp))
		return problem_set(problem, PROBLEM_BAD_HTTP,
				   "Transfer-Encoding can only be chunked");
	return 0;
}

int http_parse(struct http_parser *p, uint8_t *data, size_t len, struct http_step *step,
	       struct problem *problem)
{
	len = MIN(len, HTTP_HEAD_MAX - p->framing_bytes);
	*step = (struct http_step){ .used = len };
	p->step = step;

	llhttp_errno_t r = llhttp_execute(&p->llhttp, (const char *)data, len);

	p->step = NULL;
	if (r == HPE_PAUSED) {
		step->used = (const uint8_t *)llhttp_get_error_pos(&p->llhttp) - data;
		llhttp_resume(&p->llhttp);
	} else if (p->starved) {
		return problem_no_memory(problem);
	} else if (r != HPE_OK) {
		return problem_set(problem, PROBLEM_BAD_HTTP, "the request is not valid HTTP: %s",
				   llhttp_get_error_reason(&p->llhttp));
	}
	if (step->head && check_head(p, problem) < 0)
		return -EINVAL;

	bool progress = step->head || step->body.len > 0 || step->end;

	p->framing_bytes = progress ? 0 : p->framing_bytes + step->used;
	if (p->framing_bytes == HTTP_HEAD_MAX)
		return problem_set(problem, PROBLEM_HEADERS_TOO_LARGE, "%s are over %llu bytes",
				   p->in_body ? "the chunk extensions or trailers" :
						"the request line and headers",
				   HTTP_HEAD_MAX);
	if (step->end) {
		p->started = p->in_body = false;
		llhttp_reset(&p->llhttp);
	}
	return 0;
}

const char *http_header(const struct http_request *request, const char *name)
{
	struct cursor headers = cursor_of(request->headers);

	return headers_next(&headers, name);
}

bool http_lists(const struct http_request *request, const char *name, const char *item)
{
	return headers_list(request->headers, name, item);
}

static const char *reason_of(int status)
{
	static const struct {
		int status;
		const char *text;
	} reasons[] = {
		{ 101, "Switching Protocols" },
		{ 200, "OK" },
		{ 201, "Created" },
		{ 202, "Accepted" },
		{ 204, "No Content" },
		{ 206, "Partial Content" },
		{ 400, "Bad Request" },
		{ 401, "Unauthorized" },
		{ 403, "Forbidden" },
		{ 404, "Not Found" },
		{ 405, "Method Not Allowed" },
		{ 408, "Request Timeout" },
		{ 409, "Conflict" },
		{ 413, "Content Too Large" },
		{ 416, "Range Not Satisfiable" },
		{ 429, "Too Many Requests" },
		{ 431, "Request Header Fields Too Large" },
		{ 500, "Internal Server Error" },
		{ 501, "Not Implemented" },
		{ 502, "Bad Gateway" },
		{ 503, "Service Unavailable" },
		{ 504, "Gateway Timeout" },
		{ 507, "Insufficient Storage" },
	};

	for (size_t i = 0; i < ARRAY_LEN(reasons); i++)
		if (reasons[i].status == status)
			return reasons[i].text;
	return "";
}

int http_put_head(struct buf *out, const struct http_reply *reply, enum http_framing framing,
		  size_t length, bool keep_alive)
{
	int r = line_put(out, "HTTP/1.1 %d %s", reply->status,
			 reply->reason ?: reason_of(reply->status));

	if (r == 0 && reply->type)
		r = line_put(out, "Content-Type: %s", reply->type);
	if (r == 0 && framing == HTTP_BY_LENGTH && http_status_has_body(reply->status))
		r = line_put(out, "Content-Length: %zu", length);
	if (r == 0 && framing == HTTP_BY_CHUNKS)
		r = line_put(out, "Transfer-Encoding: chunked");
	if (r == 0 && reply->retry_after_s > 0)
		r = line_put(out, "Retry-After: %u", reply->retry_after_s);
	if (r == 0 && reply->allow)
		r = line_put(out, "Allow: %s", reply->allow);
	if (r == 0)
		r = buf_put(out, reply->headers.data, reply->headers.len);
	if (r == 0 && !keep_alive)
		r = line_put(out, "Connection: close");
	return r ?: buf_put(out, "\r\n", 2);
}

int http_put_body(struct buf *out, enum http_framing framing, struct span bytes, bool last)
{
	return framing == HTTP_BY_CHUNKS ? chunk_put(out, bytes, last) :
					   buf_put(out, bytes.data, bytes.len);
}
