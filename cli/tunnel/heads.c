#include "cli/tunnel/heads.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <strings.h>

#include "lib/text/json_bytes.h"
#include "lib/text/http_text.h"

#define OWN_BODY_MAX (8 * KIB)
#define CONNECT_END_FLAG 2

/* A name that ends in a dash stands for all that start so. */
static const char *const hop_headers[] = {
	"Connection",	     "Content-Length",
	"Keep-Alive",	     "Proxy-Authorization",
	"Proxy-Connection",  "Trailer",
	"Transfer-Encoding", "TE",
	"Upgrade",	     NULL,
};
static const char *const vouched_headers[] = {
	"Kiln-", "E2b-Sandbox-", "Forwarded", "X-Forwarded-", "X-Real-IP", "Host", NULL,
};
/* Of those, the ones that are the client's to say, as they grant nothing. */
static const char *const own_headers[] = { TASK_HEADER, "Kiln-Label", NULL };

static bool ends_here(const struct message *m, const char *name)
{
	return header_is_among(name, hop_headers) || message_lists(m, "Connection", name);
}

/* A server in a sandbox may have an X-API-Key of its own. It never sees one of ours. */
static bool is_withheld(const char *name, const char *value, const struct verdict *verdict,
			const struct rules *rules)
{
	if (strcasecmp(name, API_KEY_HEADER) != 0)
		return header_is_among(name, vouched_headers) &&
		       !header_is_among(name, own_headers);
	for (const char *at = value; (at = strcasestr(at, API_KEY_PREFIX)); at++) {
		struct api_key shown;

		snprintf(shown.text, sizeof(shown.text), "%.*s", (int)API_KEY_LEN, at);
		if (api_key_matches(&rules->key, shown.text))
			return true;
	}
	return verdict->to != TO_PORT || looks_like_key(value);
}

static int put_framing(struct buf *out, const struct message *m, enum framing framing, bool upgrade)
{
	int r = 0;

	if (framing == FRAMING_CHUNKS)
		r = line_put(out, "Transfer-Encoding: chunked");
	else if (m->has_length)
		r = line_put(out, "Content-Length: %llu", (unsigned long long)m->length);
	if (r == 0 && upgrade)
		r = line_put(out, "Connection: Upgrade\r\nUpgrade: %s",
			     message_header(m, "Upgrade") ?: "");
	return r;
}

static int put_vouched(struct buf *out, const struct message *request,
		       const struct verdict *verdict, const struct rules *rules,
		       const char *client_address)
{
	const char *host = message_header(request, "Host") ?: rules->domain;
	int r = line_put(out,
			 "Host: %s\r\nX-Forwarded-Host: %s\r\nX-Forwarded-Proto: %s\r\n"
			 "X-Forwarded-For: %s",
			 host, host, rules->secure ? "https" : "http", client_address);

	if (r == 0 && verdict->minted[0])
		r = line_put(out, CALLER_HEADER ": %s", verdict->minted);
	else if (r == 0 && verdict->caller != CALLER_HOLDER)
		r = line_put(out, CALLER_HEADER ": %s",
			     verdict->caller == CALLER_PREVIEW ? "preview" : "anonymous");
	if (r == 0 && rules->task && rules->task[0] && !message_header(request, TASK_HEADER))
		r = line_put(out, TASK_HEADER ": %s", rules->task);
	if (r == 0 && verdict->sandbox[0])
		r = line_put(out, "E2b-Sandbox-Id: %s\r\nE2b-Sandbox-Port: %u", verdict->sandbox,
			     verdict->port);
	return r;
}

int heads_put_request(struct buf *out, const struct message *request, const struct verdict *verdict,
		      const struct rules *rules, const char *client_address)
{
	if (verdict->to == TO_HEALTH)
		return line_put(out, "GET /v1/node HTTP/1.1\r\nHost: %s\r\n", rules->domain);

	struct cursor headers = cursor_of(buf_span(&request->headers));
	const char *name, *value;
	int r = line_put(out, "%s %s HTTP/1.1", request->method, message_line(request));

	r = r ?: put_vouched(out, request, verdict, rules, client_address);
	while (r == 0 && message_next(&headers, &name, &value)) {
		if (!ends_here(request, name) && !is_withheld(name, value, verdict, rules))
			r = line_put(out, "%s: %s", name, value);
	}
	r = r ?: put_framing(out, request, request->framing, verdict->upgrade);
	return r ?: buf_put(out, "\r\n", 2);
}

int heads_put_reply(struct buf *out, const struct message *reply, enum framing framing,
		    bool keep_alive)
{
	struct cursor headers = cursor_of(buf_span(&reply->headers));
	bool upgrade = reply->status == HTTP_STATUS_SWITCHING_PROTOCOLS;
	const char *name, *value;
	int r = line_put(out, REPLY_START "%03d %s", reply->status, message_line(reply));

	while (r == 0 && message_next(&headers, &name, &value)) {
		if (!ends_here(reply, name))
			r = line_put(out, "%s: %s", name, value);
	}
	r = r ?: put_framing(out, reply, framing, upgrade);
	if (r == 0 && !keep_alive && !upgrade)
		r = line_put(out, "Connection: close");
	return r ?: buf_put(out, "\r\n", 2);
}

int heads_put_body(struct buf *out, enum framing framing, struct span bytes, bool last)
{
	return framing == FRAMING_CHUNKS ? chunk_put(out, bytes, last) :
					   buf_put(out, bytes.data, bytes.len);
}

static json_t *own_json(const struct refusal *refusal, enum wording wording)
{
	if (!refusal)
		return json_pack("{s:s}", "status", "ok");

	json_t *message = json_from_lossy(span_text(refusal->why.text));
	/* Of a call that may have been acted on, the SDKs ask /health whether its sandbox lives. */
	const char *rpc_code = refusal->status >= 500 ? "unavailable" : "invalid_argument";

	switch (wording) {
	case WORDING_V1:
		return json_pack("{s:s,s:o}", "code", refusal->code, "message", message);
	case WORDING_UNARY:
		return json_pack("{s:s,s:o}", "code", rpc_code, "message", message);
	case WORDING_STREAM:
		return json_pack("{s:{s:s,s:o}}", "error", "code", rpc_code, "message", message);
	default:
		return json_pack("{s:i,s:s,s:o}", "code", refusal->status, "error_code",
				 refusal->code, "message", message);
	}
}

int heads_put_own(struct buf *out, const struct refusal *refusal, enum wording wording,
		  bool with_body, bool keep_alive)
{
	cleanup_json json_t *value = own_json(refusal, wording);
	cleanup_buf struct buf body = BUF_INIT(OWN_BODY_MAX);
	bool framed = wording == WORDING_STREAM;
	int status = refusal && !framed ? refusal->status : HTTP_STATUS_OK;
	int r = json_put(&body, value) ?: buf_put(&body, "\n", 1);
	uint8_t frame[1 + sizeof(uint32_t)] = { CONNECT_END_FLAG };
	size_t frame_len = framed ? sizeof(frame) : 0;

	memcpy(frame + 1, &(uint32_t){ htonl(body.len) }, sizeof(uint32_t));
	r = r	  ?:
		    line_put(out,
			     REPLY_START "%d %s\r\nContent-Type: application/%s\r\n"
					 "Content-Length: %zu\r\nCache-Control: no-store\r\n%s%s",
			     status, llhttp_status_name(status), framed ? "connect+json" : "json",
			     frame_len + body.len,
			     status == HTTP_STATUS_SERVICE_UNAVAILABLE ? "Retry-After: 1\r\n" : "",
			     keep_alive ? "" : "Connection: close\r\n");
	if (r < 0 || !with_body)
		return r;
	return buf_put(out, frame, frame_len) ?: buf_put(out, body.data, body.len);
}

/* xterm.js writes styles into the page. */
int heads_put_page(struct buf *out, const struct asset *page, bool keep_alive)
{
	return line_put(out,
			REPLY_START
			"200 OK\r\nContent-Type: %s; charset=utf-8\r\nContent-Length: %td\r\n"
			"Content-Security-Policy: default-src 'none'; script-src 'self'; "
			"connect-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; "
			"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
			"require-trusted-types-for 'script'\r\n"
			"Cross-Origin-Opener-Policy: same-origin\r\n"
			"Cross-Origin-Resource-Policy: same-origin\r\n"
			"X-Content-Type-Options: nosniff\r\nCache-Control: no-store\r\n%s",
			page->type, page->end - page->start,
			keep_alive ? "" : "Connection: close\r\n");
}
