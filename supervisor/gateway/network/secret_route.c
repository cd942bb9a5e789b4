/* Stored secrets, in both APIs. A list may take several of the broker's pages. */
#include "lib/clock.h"
#include "supervisor/gateway/call/call.h"
#include "supervisor/gateway/network/secret_json.h"
#include "supervisor/gateway/network/secret_request.h"

/* The largest of everything, with each byte of the value and the metadata escaped. */
#define BODY_MAX (192 * KIB)

struct secret_call {
	struct call call;
	struct buf body;
	struct secret_form form;
	json_t *found;
};

static void begin(struct call *c, json_t *body)
{
	struct secret_call *s = (struct secret_call *)c;
	const struct http_request *request = c->visit.request;

	(void)body;
	s->body = BUF_INIT(BODY_MAX);
	s->found = json_array();
	/* All at once, as a buffer that grows leaves copies behind. */
	if (!s->found ||
	    buf_reserve(&s->body,
			request->has_body ? MIN(request->length ?: BODY_MAX, BODY_MAX) : 0) < 0)
		call_no_memory(c);
	c->kind_bytes = s->body.capacity;
}

static void take_body(struct call *c, struct span bytes, bool last)
{
	struct secret_call *s = (struct secret_call *)c;
	int r = buf_put(&s->body, bytes.data, bytes.len);
	struct problem problem;

	conn_wipe_used(c->visit.conn);
	if (r == -ENOMEM)
		call_no_memory(c);
	else if (r < 0)
		call_refuse(c, PROBLEM_TOO_LARGE, "the request is over %llu bytes", BODY_MAX);
	if (r < 0 || !last)
		return;

	const struct secret_source source = {
		.dialect = c->visit.dialect,
		.action = c->visit.variant,
		.name = c->visit.rest,
		.query = c->visit.request->query,
		.body = buf_span(&s->body),
		.now_ms = realtime_ms(),
	};

	if (secret_form_read(&s->form, &source, &problem) < 0)
		call_fail(c, &problem);
	c->ask.type = BROKER_ASK_SECRET;
	c->ask.secret = &s->form.request;
	call_ask(c);
}

static bool take_page(struct secret_call *s, struct span records)
{
	struct secret_request *q = &s->form.request;
	struct secret secret;

	for (struct wire page = { .in = cursor_of(records) }; page.in.left > 0;) {
		secret_fields(&page, &secret);
		if (page.error || json_array_size(s->found) == SECRET_LIST_DEFAULT ||
		    json_array_append_new(s->found,
					  s->call.visit.dialect == DIALECT_V1 ?
						  secret_json(&secret) :
						  e2b_secret_json(&secret,
								  s->form.with_placeholder)) < 0)
			return false;
		memcpy(q->name, secret.name, sizeof(q->name));
		q->limit -= q->limit > 0;
	}
	s->call.kind_bytes += 4 * records.len;
	return true;
}

static void reply_list(struct secret_call *s, const char *next)
{
	if (s->call.visit.dialect == DIALECT_V1)
		call_reply(&s->call, 200,
			   json_pack("{s:O,s:s?}", "secrets", s->found, "next", next));
	else
		call_reply_page(&s->call, json_incref(s->found), next);
}

static void granted(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct secret_call *s = (struct secret_call *)c;
	const struct secret_request *q = &s->form.request;
	bool more = answer->page.more && answer->page.records.len > 0;

	(void)fds;
	if (!take_page(s, answer->page.records))
		call_refuse(c, PROBLEM_OVERLOADED, "the broker's answer cannot be passed on");
	else if (q->action == SECRET_DELETE)
		call_reply_empty(c);
	else if (q->action != SECRET_LIST)
		call_reply(c, q->action == SECRET_CREATE ? 201 : 200,
			   json_incref(json_array_get(s->found, 0)));
	else if (more && q->limit > 0)
		call_ask(c);
	else
		reply_list(s, more ? q->name : NULL);
}

static void done(struct call *c)
{
	struct secret_call *s = (struct secret_call *)c;

	buf_wipe(&s->body);
	secret_form_done(&s->form);
	json_decref(s->found);
}

static void route_secret(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct secret_call),
		.begin = begin,
		.body = take_body,
		.granted = granted,
		.done = done,
	};

	call_start(v, &kind);
}

const struct route secret_routes[] = {
	{ "GET", "/v1/secrets", route_secret, DIALECT_V1, SECRET_LIST },
	{ "GET", "/v1/secrets/{name}", route_secret, DIALECT_V1, SECRET_GET },
	{ "PUT", "/v1/secrets/{name}", route_secret, DIALECT_V1, SECRET_PUT },
	{ "DELETE", "/v1/secrets/{name}", route_secret, DIALECT_V1, SECRET_DELETE },
	{ "GET", "/secrets", route_secret, DIALECT_E2B, SECRET_LIST },
	{ "POST", "/secrets", route_secret, DIALECT_E2B, SECRET_CREATE },
	{ "GET", "/secrets/{name}", route_secret, DIALECT_E2B, SECRET_GET },
	{ "POST", "/secrets/{name}", route_secret, DIALECT_E2B, SECRET_UPDATE },
	{ "DELETE", "/secrets/{name}", route_secret, DIALECT_E2B, SECRET_DELETE },
	{ 0 },
};
