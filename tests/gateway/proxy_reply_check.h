/* What must hold whatever a server says, for the property test and the fuzzer. A breach aborts. */
#pragma once

#include <assert.h>

#include "supervisor/gateway/sandbox/proxy_reply.h"
#include "tests/gateway/checks.h"

enum asked {
	ASKED_GET,
	ASKED_HEAD,
	ASKED_UPGRADE,
	ASKED_KINDS
};

struct parsed {
	int result;
	struct problem problem;
	struct proxy_reply reply;
	struct buf body;
};

#define cleanup_outcome __attribute__((cleanup(outcome_done)))

static inline void outcome_done(struct parsed *o)
{
	proxy_reply_done(&o->reply);
	buf_done(&o->body);
}

/* The server says this, in pieces of "step" bytes, and closes. */
static inline void hear_reply(struct parsed *o, enum asked asked, struct span said, size_t step)
{
	static const char offer[] = "Connection\0upgrade\0Upgrade\0x";
	struct http_request request = {
		.method = asked == ASKED_HEAD ? "HEAD" : "GET",
		.headers = span_of(offer, asked == ASKED_UPGRADE ? sizeof(offer) : 0),
	};
	struct span piece;

	*o = (struct parsed){ .body = BUF_INIT(said.len) };
	proxy_reply_init(&o->reply, &request);
	for (struct cursor rest = cursor_of(said); o->result == 0 && rest.left > 0;) {
		cursor_take(&rest, MIN(step, rest.left), &piece);
		o->result = proxy_reply_parse(&o->reply, piece, &o->body, &o->problem);
	}
	if (o->result == 0)
		o->result = proxy_reply_end(&o->reply, &o->problem);
}

static inline int stop_at_head(llhttp_t *llhttp)
{
	(void)llhttp;
	return HPE_PAUSED;
}

/* A strict client finds one head, which ends where ours does and has no framing but ours. */
static inline void check_passed_head(const struct http_reply *head)
{
	static const llhttp_settings_t settings = { .on_headers_complete = stop_at_head };
	cleanup_buf struct buf text = TEST_BUF;
	llhttp_t client;
	int r = http_put_head(&text, head, HTTP_BY_CLOSING, 0, true);

	assert(r == 0);
	for (size_t i = 1; i < text.len; i++)
		assert(text.data[i] && (text.data[i] == '\n') == (text.data[i - 1] == '\r'));
	llhttp_init(&client, HTTP_RESPONSE, &settings);
	r = llhttp_execute(&client, (const char *)text.data, text.len);
	assert(r == HPE_PAUSED);
	assert(llhttp_get_error_pos(&client) == (const char *)text.data + text.len);
	assert(client.status_code == head->status);
	assert(!(client.flags & (F_CONTENT_LENGTH | F_TRANSFER_ENCODING | F_CONNECTION_CLOSE)));
}

static inline void check_proxy_reply(enum asked asked, struct span said, size_t step)
{
	cleanup_outcome struct parsed whole = { 0 }, split = { 0 };
	const struct http_reply *head = &whole.reply.head;

	hear_reply(&whole, asked, said, SIZE_MAX);
	hear_reply(&split, asked, said, step);
	assert(whole.result == split.result);
	if (whole.result < 0) {
		assert(whole.problem.code == PROBLEM_PORT_FAILED);
		return;
	}
	assert(head->status == split.reply.head.status);
	assert(span_equal(head->headers, split.reply.head.headers));
	assert(span_equal(buf_span(&whole.body), buf_span(&split.body)));
	check_passed_head(head);
	check_passed_head(&split.reply.head);
	if (head->status < 200)
		assert(head->status == 101 && asked == ASKED_UPGRADE);
	else if (asked == ASKED_HEAD || !http_status_has_body(head->status))
		assert(whole.body.len == 0);
	else
		assert(!head->has_length || head->length == whole.body.len);
}
