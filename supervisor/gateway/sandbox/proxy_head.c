#include "supervisor/gateway/sandbox/proxy_head.h"

#include <stdio.h>
#include <strings.h>

#include "lib/sandbox.h"
#include "lib/text/http_text.h"
#include "supervisor/gateway/call/asker.h"

#define NUMBER_SIZE 21
#define PUT(out, ...) put_all(out, (const char *const[]){ __VA_ARGS__, NULL })

/* A last "-" stands for any rest. */
static const char *const never[] = {
	"Connection",	     "Keep-Alive",     "Proxy-", "TE",		 "Trailer", "Upgrade",
	"Transfer-Encoding", "Content-Length", "Kiln-",	 "E2b-Sandbox-", NULL,
};

static int put_all(struct buf *out, const char *const *texts)
{
	int r = 0;

	for (; r == 0 && *texts; texts++)
		r = buf_put(out, *texts, strlen(*texts));
	return r;
}

static bool within_limits(struct span headers)
{
	struct cursor rest = cursor_of(headers);
	size_t count = 0, listed_bytes = 0;
	const char *name, *value;

	for (; cursor_string(&rest, &name) == 0 && cursor_string(&rest, &value) == 0; count++)
		if (strcasecmp(name, "Connection") == 0)
			listed_bytes += strlen(value);
	return count <= PROXY_HEADERS_MAX && listed_bytes <= PROXY_CONNECTION_MAX;
}

int proxy_put_headers(struct buf *out, struct span headers, const char *const *also_not)
{
	const struct http_request message = { .headers = headers };
	struct cursor rest = cursor_of(headers);
	const char *name, *value;
	int r = within_limits(headers) ? 0 : -E2BIG;

	while (r == 0 && cursor_string(&rest, &name) == 0 && cursor_string(&rest, &value) == 0) {
		if (!header_is_among(name, never) && !header_is_among(name, also_not) &&
		    !http_lists(&message, "Connection", name))
			r = PUT(out, name, ": ", value, "\r\n");
	}
	return r;
}

int proxy_put_upgrade(struct buf *out, const char *protocol)
{
	return PUT(out, "Connection: Upgrade\r\nUpgrade: ", protocol, "\r\n");
}

const char *proxy_offer(const struct http_request *request)
{
	if (request->has_body || request->legacy || !http_lists(request, "Connection", "upgrade"))
		return NULL;
	return http_header(request, "Upgrade");
}

static int put_request_line(struct buf *out, const struct http_request *request, struct span path)
{
	/* The two are parts of one string, and touch unless it has a "?". */
	bool has_query = request->query.data != request->path.data + request->path.len;
	int r = PUT(out, request->method, path.len > 0 ? " " : " /") ?:
			buf_put(out, path.data, path.len);

	if (r == 0 && has_query)
		r = PUT(out, "?") ?: buf_put(out, request->query.data, request->query.len);
	return r ?: PUT(out, " HTTP/1.1\r\n");
}

static int put_masked_host(struct buf *out, const char *mask, uint16_t port)
{
	char number[NUMBER_SIZE];
	int r = PUT(out, "Host: ");

	snprintf(number, sizeof(number), "%u", port);
	for (const char *mark; r == 0 && (mark = strstr(mask, PORT_MARK));
	     mask = mark + strlen(PORT_MARK))
		r = buf_put(out, mask, mark - mask) ?: PUT(out, number);
	return r ?: PUT(out, mask, "\r\n");
}

static int put_host(struct buf *out, const struct http_request *request, uint16_t port,
		    const char *mask)
{
	const char *host = http_header(request, "Host");

	if (host && !mask[0])
		return PUT(out, "Host: ", host, "\r\n");

	int r = put_masked_host(out, mask[0] ? mask : "localhost:" PORT_MARK, port);

	if (r == 0 && host && !http_header(request, "X-Forwarded-Host"))
		r = PUT(out, "X-Forwarded-Host: ", host, "\r\n");
	return r;
}

static int put_framing(struct buf *out, const struct http_request *request)
{
	char number[NUMBER_SIZE];

	if (request->has_body && request->length == 0)
		return PUT(out, "Transfer-Encoding: chunked\r\n");
	snprintf(number, sizeof(number), "%llu", (unsigned long long)request->length);
	return http_header(request, "Content-Length") ?
		       PUT(out, "Content-Length: ", number, "\r\n") :
		       0;
}

int proxy_put_request(struct buf *out, const struct http_request *request, struct span path,
		      uint16_t port, const char *host_mask)
{
	bool has_our_token = looks_like_token(http_header(request, "X-Access-Token") ?: "");
	bool has_our_key = asker_key(request) && !http_header(request, CALLER_HEADER);
	/* The gateway has answered Expect itself. */
	const char *withheld[6] = { "Host", "Expect", "E2B-Traffic-Access-Token" };
	size_t count = 3;
	const char *offer = proxy_offer(request);
	int r;

	if (has_our_token)
		withheld[count++] = "X-Access-Token";
	if (has_our_key)
		withheld[count++] = KEY_HEADER;
	if ((r = put_request_line(out, request, path)) < 0 ||
	    (r = put_host(out, request, port, host_mask)) < 0 ||
	    (r = proxy_put_headers(out, request->headers, withheld)) < 0 ||
	    (r = put_framing(out, request)) < 0)
		return r;
	r = offer ? proxy_put_upgrade(out, offer) : PUT(out, "Connection: close\r\n");
	return r ?: PUT(out, "\r\n");
}
