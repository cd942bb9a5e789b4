/*
 * A sandbox's ports: one HTTP request to a server there, or a plain TCP connection. A request that the
 * server upgrades goes on as the second. Neither has a deadline, as both may be quiet for hours.
 */
#include <stdio.h>

#include "lib/msg/agent_port_msg.h"
#include "lib/text/json_strings.h"
#include "supervisor/gateway/call/call.h"
#include "supervisor/gateway/call/deeds.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/sandbox/proxy_head.h"
#include "supervisor/gateway/sandbox/proxy_reply.h"

#define PIECE_MAX (4 * AGENT_DATA_MAX)

struct port_call {
	struct call call;
	bool forward; /* there is no HTTP to the server at all */
	bool connected, upgraded;
	bool client_ended, server_ended; /* once it is upgraded */
	bool gathering;			 /* the body of a cell, which is judged whole */
	struct buf cell;
	struct span path;
	struct proxy_reply reply;
};

/* For bytes that are sent on at once. */
static struct buf *scratch(void)
{
	static struct buf bytes = { .max = PIECE_MAX };

	bytes.len = 0;
	return &bytes;
}

static void tell_bytes(struct call *c, struct span bytes)
{
	if (agent_put_data(&c->to_agent, AGENT_DATA, bytes) < 0)
		call_no_memory(c);
}

/* The query is left out of the audit log, as it may hold the server's own secrets. */
static void ask(struct port_call *p)
{
	struct call *c = &p->call;
	struct port_msg open = { PORT_OPEN, c->visit.number, .reset_if_cut = p->forward };
	char detail[USE_DETAIL_SIZE] = "tcp";

	if (c->visit.number == 0 || c->visit.number > UINT16_MAX)
		call_refuse(c, PROBLEM_INVALID_REQUEST, "the port must be from 1 to %d",
			    UINT16_MAX);
	if (!p->forward)
		snprintf(detail, sizeof(detail), "%s %.*s", c->visit.request->method,
			 (int)p->path.len, p->path.data);
	c->use.port = open.port;
	if (!looks_like_token(c->use.pass.access_token))
		c->use.pass.access_token[0] = '\0';
	call_use(c, USE_PORT, detail);
	call_tell_family(c, AGENT_PORT_MSG, port_msg_fields, &open);
}

static void begin_forward(struct call *c, json_t *body)
{
	static const char *const no_names[] = { NULL };
	const struct http_request *request = c->visit.request;
	struct port_call *p = (struct port_call *)c;
	struct problem problem;

	(void)body;
	p->forward = true;
	if (query_check(request->query, no_names, &problem) < 0)
		call_fail(c, &problem);
	else if (!proxy_offer(request) || !http_lists(request, "Upgrade", "tcp"))
		call_refuse(c, PROBLEM_INVALID_REQUEST,
			    "this needs \"Connection: Upgrade\", \"Upgrade: tcp\" and no body");
	else
		ask(p);
}

/* Any other request to that port is one of which the broker knows nothing. */
static bool is_small_cell(const struct visit *v)
{
	const struct http_request *request = v->request;

	return v->number == INTERPRETER_PORT && !proxy_offer(request) && request->query.len == 0 &&
	       (!request->has_body || (request->length > 0 && request->length <= DEED_CELL_MAX));
}

static void gather_cell(struct port_call *p, struct span bytes, bool last)
{
	struct call *c = &p->call;
	struct problem problem;

	if (buf_put(&p->cell, bytes.data, bytes.len) < 0)
		call_no_memory(c);
	if (!last)
		return;
	p->gathering = false;
	if (deed_of_cell(c->visit.request->method, p->path, buf_span(&p->cell), &c->deed,
			 &problem) < 0)
		call_fail(c, &problem);
	ask(p);
}

static void begin_proxy(struct call *c, json_t *body)
{
	const struct http_request *request = c->visit.request;
	struct port_call *p = (struct port_call *)c;

	(void)body;
	p->path = c->visit.dialect == DIALECT_V1 ? c->visit.rest : request->path;
	proxy_reply_init(&p->reply, request);
	p->cell = BUF_INIT(DEED_CELL_MAX);
	p->gathering = is_small_cell(&c->visit);
	/* The head goes first, and only the broker knows its Host. */
	c->body_held = !p->gathering;
	if (strcmp(request->method, "CONNECT") == 0)
		call_refuse(c, PROBLEM_NOT_SUPPORTED,
			    "CONNECT is not supported; forward the port instead");
	else if (!p->gathering)
		ask(p);
}

static void send_request(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct port_call *p = (struct port_call *)c;
	struct buf *head = scratch();
	int r = proxy_put_request(head, c->visit.request, p->path, c->use.port, answer->sandbox.host_mask) ?:
			buf_put(head, p->cell.data, p->cell.len);

	(void)fds;
	buf_done(&p->cell);
	c->body_held = false;
	if (r == -E2BIG)
		call_refuse(c, PROBLEM_HEADERS_TOO_LARGE,
			    "the request has over %d headers, or %d bytes in Connection",
			    PROXY_HEADERS_MAX, PROXY_CONNECTION_MAX);
	else if (r < 0)
		call_no_memory(c);
	else
		tell_bytes(c, buf_span(head));
}

/* Those who visit a port without an SDK know a sandbox that has gone by these very words. */
static void on_refused(struct call *c, const struct problem *problem)
{
	if (c->visit.dialect == DIALECT_V1 || problem->code != PROBLEM_SANDBOX_NOT_FOUND)
		call_fail(c, problem);
	else
		call_reply(c, 502,
			   json_pack("{s:i,s:s,s:s,s:o}", "code", 502, "error_code",
				     "sandbox_not_found", "message", "The sandbox was not found",
				     "sandboxId", text_json(c->use.pass.sandbox)));
}

/* A request's end is no half-close: many servers would take that for the client going away. */
static void on_body(struct call *c, struct span bytes, bool last)
{
	const struct http_request *request = c->visit.request;
	struct port_call *p = (struct port_call *)c;
	struct buf *chunk = scratch();

	if (p->gathering)
		gather_cell(p, bytes, last);
	else if (!request->has_body || request->length > 0)
		tell_bytes(c, bytes);
	else if (http_put_body(chunk, HTTP_BY_CHUNKS, bytes, last) < 0)
		call_no_memory(c);
	else
		tell_bytes(c, buf_span(chunk));
	if (last && p->upgraded) {
		p->client_ended = true;
		call_tell(c, &(struct agent_msg){ .type = AGENT_END });
	}
}

static void upgrade(struct port_call *p, const struct http_reply *head)
{
	p->upgraded = true;
	conn_upgrade(p->call.visit.conn, head);
}

static void pass_reply(struct port_call *p, struct span body)
{
	struct proxy_reply *r = &p->reply;
	bool last = r->stage == PROXY_COMPLETE;

	if (r->stage == PROXY_HEAD) {
		p->call.kind_bytes = r->text.capacity;
		return;
	}
	if (r->stage == PROXY_UPGRADED)
		upgrade(p, &r->head);
	/* In one piece it would be given a length, which is not that of the body that it stands for. */
	if (r->to_head)
		call_send(&p->call, &r->head, span_of(NULL, 0), false);
	call_send(&p->call, &r->head, body, last);
	proxy_reply_done(r);
	p->call.kind_bytes = 0;
}

static void hear_bytes(struct port_call *p, struct span bytes)
{
	struct buf *body = scratch();
	struct problem problem;

	if (p->upgraded)
		call_send(&p->call, NULL, bytes, false);
	else if (proxy_reply_parse(&p->reply, bytes, body, &problem) < 0)
		call_fail(&p->call, &problem);
	else
		pass_reply(p, buf_span(body));
}

static void hear_end(struct port_call *p)
{
	struct problem problem;

	p->server_ended = true;
	if (p->upgraded)
		conn_half_close(p->call.visit.conn);
	else if (proxy_reply_end(&p->reply, &problem) < 0)
		call_fail(&p->call, &problem);
	else
		pass_reply(p, span_of(NULL, 0));
}

static void hear_news(struct port_call *p, enum port_msg_type type)
{
	struct http_reply head = {
		.status = 101,
		.headers = span_text("Connection: Upgrade\r\nUpgrade: tcp\r\n"),
	};

	if (type == PORT_RESET)
		call_refuse(&p->call, PROBLEM_PORT_FAILED,
			    "the server in the sandbox reset the connection");
	else if (type != PORT_CONNECTED || p->connected)
		call_broken(&p->call);
	else if (p->forward)
		upgrade(p, &head);
	p->connected = true;
}

static void on_heard(struct call *c, const struct agent_msg *m)
{
	struct port_call *p = (struct port_call *)c;
	bool flowing = p->connected && !p->server_ended;
	struct port_msg news;

	if (m->type == AGENT_DATA && flowing)
		hear_bytes(p, m->data);
	else if (m->type == AGENT_END && flowing)
		hear_end(p);
	else if (m->type == AGENT_DONE && p->client_ended && p->server_ended)
		call_send(c, NULL, span_of(NULL, 0), true);
	else if (call_hear_family(c, m, AGENT_PORT_MSG, port_msg_fields, &news))
		hear_news(p, news.type);
}

static void on_done(struct call *c)
{
	struct port_call *p = (struct port_call *)c;

	buf_done(&p->cell);
	proxy_reply_done(&p->reply);
}

void route_port(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct port_call),
		.untimed = true,
		.begin = begin_proxy,
		.body = on_body,
		.granted = send_request,
		.refused = on_refused,
		.heard = on_heard,
		.done = on_done,
	};

	call_start(v, &kind);
}

static void route_forward(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct port_call),
		.untimed = true,
		.begin = begin_forward,
		.body = on_body,
		.heard = on_heard,
	};

	call_start(v, &kind);
}

const struct route port_routes[] = {
	{ NULL, "/v1/sandboxes/{id}/ports/{port}*", route_port, .dialect = DIALECT_V1 },
	{ "GET", "/v1/sandboxes/{id}/forward/{port}", route_forward, .dialect = DIALECT_V1 },
	{ 0 },
};
