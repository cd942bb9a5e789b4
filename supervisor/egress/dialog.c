#include "supervisor/egress/dialog.h"

#include <stdio.h>

#include "lib/egress/link_msg.h"
#include "supervisor/egress/aws_refusal.h"
#include "supervisor/egress/inject.h"
#include "supervisor/egress/vet.h"

#define ANSWER_BYTES_MAX (8 * KIB)

void dialog_init(struct dialog *d, struct passage *passage, struct side *guest, struct side *server)
{
	*d = (struct dialog){ .passage = passage,
			      .guest = guest,
			      .server = server,
			      .body = BUF_INIT(INJECT_BODY_MAX + SIDE_BACKLOG_BYTES) };
	request_init(&d->request);
	turns_init(&d->turns);
}

void dialog_done(struct dialog *d)
{
	request_done(&d->request);
	buf_done(&d->body);
	turns_done(&d->turns);
}

/* Each step below returns 1 if anything moved, 0, or a negative errno. */

static int next_request(struct dialog *d)
{
	request_done(&d->request);
	request_init(&d->request);
	buf_done(&d->body);
	d->gathered = false;
	d->passage->requests++;
	d->stage = DIALOG_HEAD;
	return 1;
}

static bool lists(const struct head *h, const char *name, const char *item)
{
	return headers_list(buf_span(&h->headers), name, item);
}

/* Returns the headers that go with the body, or NULL if there is no memory. */
static const char *put_reason(struct buf *body, const struct head *h, int status,
			      const struct error *why)
{
	const char *headers = status == HTTP_STATUS_FORBIDDEN ? aws_refusal(h, why, body) : NULL;

	if (headers)
		return headers;
	return line_put(body, "kiln: %s", why->text) == 0 ? "Content-Type: text/plain\r\n" : NULL;
}

static int answer(struct dialog *d, int status, const char *phrase, const struct error *why)
{
	const struct head *h = &d->request.head;
	cleanup_buf struct buf text = BUF_INIT(ANSWER_BYTES_MAX);
	cleanup_buf struct buf body = BUF_INIT(ANSWER_BYTES_MAX);
	const char *headers = put_reason(&body, h, status, why);
	/* A client that waits for a 100 may send its body or not. */
	bool last = status != HTTP_STATUS_FORBIDDEN || h->legacy ||
		    lists(h, "Connection", "close") ||
		    (head_get(h, "Expect") && !d->request.complete);

	if (!headers)
		return -ENOMEM;

	int r = line_put(&text,
			 "HTTP/1.1 %d %s\r\n%sContent-Length: %zu\r\nCache-Control: no-store\r\n%s",
			 status, phrase, headers, body.len, last ? "Connection: close\r\n" : "");

	if (r == 0 && (!h->method || strcmp(h->method, "HEAD") != 0))
		r = buf_put(&text, body.data, body.len);
	buf_done(&d->body);
	d->stage = last ? DIALOG_DEAF : DIALOG_SKIPPING;
	return r ?: turns_answer(&d->turns, buf_span(&text), last) ?: 1;
}

static int refuse(struct dialog *d, int status, const char *phrase, const struct error *why)
{
	d->passage->denied(d->passage, why);
	return answer(d, status, phrase, why);
}

static int forbid(struct dialog *d, const struct error *why)
{
	return refuse(d, HTTP_STATUS_FORBIDDEN, "Forbidden", why);
}

static int refuse_unreadable(struct dialog *d, int code, const struct error *why)
{
	if (code == -EMSGSIZE)
		return refuse(d, HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE,
			      "Request Header Fields Too Large", why);
	return refuse(d, HTTP_STATUS_BAD_REQUEST, "Bad Request", why);
}

static int refuse_body(struct dialog *d)
{
	struct error why;

	fail(&why, 0, "a body that has to be signed as a whole is over %llu MiB",
	     INJECT_BODY_MAX / MIB);
	return refuse(d, HTTP_STATUS_PAYLOAD_TOO_LARGE, "Content Too Large", &why);
}

static int read_head(struct dialog *d)
{
	struct error why;

	if (d->guest->in.len == 0 || turns_are_full(&d->turns))
		return 0;

	int r = request_take_head(&d->request, &d->guest->in, &why);

	if (r < 0)
		return refuse_unreadable(d, r, &why);
	if (d->request.has_head)
		d->stage = DIALOG_HELD;
	return 1;
}

static int start_gathering(struct dialog *d)
{
	const struct head *h = &d->request.head;
	bool waits = lists(h, "Expect", "100-continue") && !h->legacy && !d->turns.lost;

	if (h->length > INJECT_BODY_MAX)
		return refuse_body(d);
	d->stage = DIALOG_GATHERING;
	if (!waits)
		return 1;
	return turns_answer(&d->turns, span_text("HTTP/1.1 100 Continue\r\n\r\n"), false) ?: 1;
}

/* The body is sent as it is held, whether or not a credential still wants it by then. */
static int frame_gathered(struct head *h, size_t len)
{
	char length[24];

	head_remove(h, "Expect");
	if (!h->chunked)
		return 0;
	h->chunked = false;
	h->length = len;
	head_remove(h, "Transfer-Encoding");
	snprintf(length, sizeof(length), "%zu", len);
	return head_set(h, "Content-Length", span_text(length));
}

static int gather(struct dialog *d)
{
	struct error why;

	if (turns_are_full(&d->turns) || (d->guest->in.len == 0 && !d->request.complete))
		return 0;

	int r = request_take_body(&d->request, &d->guest->in, &d->body, false, &why);

	if (r < 0)
		return refuse_unreadable(d, r, &why);
	if (d->body.len > INJECT_BODY_MAX)
		return refuse_body(d);
	if (!d->request.complete)
		return 1;
	d->gathered = true;
	d->stage = DIALOG_HELD;
	return frame_gathered(&d->request.head, d->body.len) ?: 1;
}

static int send_head(struct dialog *d, bool has_secret)
{
	struct head *h = &d->request.head;

	d->approved = turn_needs_approval(d->passage, h->method, head_path(h));

	int r = turns_expect(&d->turns, h, d->approved) ?: head_put(&d->server->out, h);

	buf_wipe(&h->headers);
	d->out_has_secret = has_secret;
	d->stage = DIALOG_SENDING;
	return r ?: 1;
}

/* Returns as consent_seek(). */
static int seek_consent(struct dialog *d, struct error *why)
{
	const struct head *h = &d->request.head;
	cleanup_buf struct buf secrets = BUF_INIT(QUESTION_SECRETS_MAX);
	int r = inject_foresee(d->passage, h, d->secure, &secrets, why);

	if (r < 0)
		return r;
	return d->passage->consent(d->passage, h->method, head_path(h), buf_span(&secrets), why);
}

static int decide(struct dialog *d)
{
	struct head *h = &d->request.head;
	struct span body = buf_span(&d->body);
	struct error why;

	/* A secret goes into an empty buffer, which then has no need to grow. */
	if (d->server->out.len >= (d->secure ? 1 : SIDE_BACKLOG_BYTES))
		return 0;
	if (!vet_request(d->passage, h, &why))
		return forbid(d, &why);
	if (d->fault)
		return answer(d, HTTP_STATUS_BAD_GATEWAY, "Bad Gateway", d->fault);
	if (d->server_is_due)
		return 0;
	/* Until its reply has ended, a server may be taking what follows for data, and echo it. */
	if (d->secure && d->turns.count > 0 && inject_is_for(d->passage))
		return 0;

	int r = seek_consent(d, &why);

	if (r == -EINPROGRESS)
		return 0;
	if (r == -EIO)
		return refuse(d, HTTP_STATUS_SERVICE_UNAVAILABLE, "Service Unavailable", &why);
	if (r < 0)
		return forbid(d, &why);

	enum injection outcome = inject(d->passage, h, d->secure, d->gathered ? &body : NULL, &why);

	switch (outcome) {
	case INJECT_REFUSED:
		return forbid(d, &why);
	case INJECT_WAITS:
		return 0;
	case INJECT_NEEDS_BODY:
		return start_gathering(d);
	default:
		return send_head(d, outcome == INJECT_DONE);
	}
}

static int send_gathered(struct dialog *d)
{
	size_t len = MIN(d->body.len, SIDE_BACKLOG_BYTES);

	if (len == 0)
		return next_request(d);
	if (buf_put(&d->server->out, d->body.data, len) < 0)
		return -ENOMEM;
	buf_drop(&d->body, len);
	return 1;
}

static int send_body(struct dialog *d)
{
	struct request *q = &d->request;
	struct buf *out = &d->server->out;
	struct error why;

	if (d->out_has_secret || out->len >= SIDE_BACKLOG_BYTES)
		return 0;
	if (d->gathered)
		return send_gathered(d);
	if (!q->complete && d->guest->in.len == 0)
		return 0;

	int r = request_take_body(q, &d->guest->in, out, true, &why);

	if (r < 0) {
		d->passage->denied(d->passage, &why);
		return r;
	}
	if (!q->complete)
		return 1;
	if (q->head.chunked) {
		vet_trailers(d->passage, &q->trailers);
		r = line_put(out, "0") ?: head_put_headers(out, &q->trailers);
	}
	return r ?: next_request(d);
}

static int skip_body(struct dialog *d)
{
	struct error why;

	if (d->request.complete)
		return next_request(d);
	if (d->guest->in.len == 0)
		return 0;
	return request_take_body(&d->request, &d->guest->in, NULL, false, &why) ?: 1;
}

static int drop_all(struct dialog *d)
{
	size_t len = d->guest->in.len;

	buf_drop(&d->guest->in, len);
	return len > 0;
}

static int advance_requests(struct dialog *d)
{
	static int (*const steps[])(struct dialog *) = {
		[DIALOG_HEAD] = read_head,     [DIALOG_HELD] = decide,
		[DIALOG_GATHERING] = gather,   [DIALOG_SENDING] = send_body,
		[DIALOG_SKIPPING] = skip_body, [DIALOG_DEAF] = drop_all,
	};

	if (d->out_has_secret && d->server->out.len == 0) {
		buf_wipe(&d->server->out);
		d->out_has_secret = false;
	}
	if (d->turns.upgraded && d->stage == DIALOG_HEAD)
		return side_pass(d->guest, d->server);
	if (d->turns.owes)
		d->stage = DIALOG_DEAF;

	int r = steps[d->stage](d);
	bool holds = d->stage == DIALOG_HELD || (d->stage != DIALOG_DEAF && d->request.complete);
	bool ended = d->guest->in_ended && d->guest->in.len == 0 && !holds;

	if (r != 0 || d->server->out_ended || !(ended || d->turns.owes))
		return r;
	d->server->out_ended = true;
	return 1;
}

int dialog_advance(struct dialog *d)
{
	for (int moved = 0;; moved = 1) {
		/* Requests first, so that a refusal takes its turn before the server's end does. */
		int r = advance_requests(d) ?: turns_advance(&d->turns, d->server, d->guest);

		if (r <= 0)
			return r ?: moved;
	}
}

bool dialog_still_allowed(const struct dialog *d, struct error *why)
{
	const struct head *h = &d->request.head;
	const struct passage *p = d->passage;

	/* A server may have answered a request that is still being sent. */
	if (d->stage == DIALOG_SENDING &&
	    !turn_still_allowed(p, h->method, head_path(h), d->approved, why))
		return false;
	return (d->guest->out_ended && !d->turns.upgraded) ||
	       turns_still_allowed(&d->turns, p, why);
}

size_t dialog_memory_bytes(const struct dialog *d)
{
	const struct request *q = &d->request;
	/* A long body's spare capacity is pages that were never touched. */
	size_t body = d->body.base ? (size_t)(d->body.data - d->body.base) + d->body.len : 0;

	return q->head.target.capacity + q->head.headers.capacity + q->trailers.headers.capacity +
	       body + d->turns.bytes;
}
