/* What a connection receives: requests, which go to their routes, and bodies, to their handlers. */
#include "supervisor/gateway/conn/conn_state.h"

#define RECORDS_PER_TURN 8
#define DISCARD_BYTES (256 * KIB)

void conn_attach(struct conn *c, struct handler *h)
{
	c->x.handler = h;
	if (!c->x.request_done && !c->x.legacy &&
	    http_lists(&c->parser.request, "Expect", "100-continue")) {
		conn_queue(c, span_text(HTTP_CONTINUE));
		conn_flush(c);
	}
}

struct peer *conn_asker(struct conn *c)
{
	return &c->asker;
}

void conn_wipe_used(struct conn *c)
{
	size_t used = c->in.data - c->in.base;

	explicit_bzero(c->in.base, used);
	explicit_bzero(c->in.data + c->in.len, c->in.capacity - used - c->in.len);
}

void conn_pause_body(struct conn *c, bool paused)
{
	if (c->x.paused == paused)
		return;
	c->x.paused = paused;
	conn_arm(c);
}

void conn_refuse_request(struct conn *c, const struct problem *problem)
{
	c->x.request_bad = true;
	c->x.keep_alive = false;
	if (c->x.handler)
		c->x.handler->abort(c->x.handler, problem);
	else
		conn_send_problem(c, problem);
}

static void begin_exchange(struct conn *c)
{
	const struct http_request *request = &c->parser.request;
	struct problem problem;
	struct error err;

	conn_enter(c, CONN_EXCHANGE);
	c->read_ms = conn_now_ms(c);
	c->x = (struct exchange){
		.keep_alive = request->keep_alive,
		.legacy = request->legacy,
		.bodiless_reply = strcmp(request->method, "HEAD") == 0,
		.request_done = !request->has_body,
	};
	c->peer_valid = c->peer_valid || tls_peer(c->tls, &c->peer, &err) == 0;
	if (c->peer_valid) {
		c->asker = c->peer;
		c->route(c, request, &c->asker);
		return;
	}
	problem_set(&problem, PROBLEM_FORBIDDEN, "%s", err.text);
	conn_send_problem(c, &problem);
}

/* A pipelined request waits until the reply before it has left. */
static bool can_parse(const struct conn *c)
{
	if (c->in.len == 0 && !c->x.input_ended)
		return false;
	if (c->state == CONN_EXCHANGE)
		return !c->x.request_done && !c->x.paused && !c->x.request_bad;
	return (c->state == CONN_IDLE || c->state == CONN_HEAD) && !conn_congested(c);
}

bool conn_drops_input(const struct conn *c)
{
	return c->state == CONN_CLOSING || c->x.request_bad;
}

bool conn_can_read(const struct conn *c)
{
	return c->state < CONN_BROKEN &&
	       (conn_drops_input(c) || (c->in.len < TLS_RECORD_BYTES && !c->x.input_ended));
}

bool conn_input_waits(const struct conn *c)
{
	return c->state != CONN_HANDSHAKE && !conn_drops_input(c) &&
	       (can_parse(c) || (conn_can_read(c) && tls_pending(c->tls)));
}

static void pass_on(struct conn *c)
{
	struct span bytes = buf_span(&c->in);

	buf_drop(&c->in, bytes.len);
	c->x.request_done = c->x.input_ended;
	c->x.handler->body(c->x.handler, bytes, c->x.request_done);
}

static void parse(struct conn *c)
{
	struct problem problem;
	struct http_step step;

	if (http_parse(&c->parser, c->in.data, c->in.len, &step, &problem) < 0) {
		conn_refuse_request(c, &problem);
		return;
	}
	buf_drop(&c->in, step.used);
	if (step.head)
		begin_exchange(c);
	else if (c->state == CONN_IDLE && c->parser.started)
		conn_enter(c, CONN_HEAD);
	if (c->state != CONN_EXCHANGE || (step.body.len == 0 && !step.end))
		return;
	c->x.request_done = step.end;
	if (c->x.handler->body)
		c->x.handler->body(c->x.handler, step.body, step.end);
}

/* False if nothing more can be had for now. */
static bool read_record(struct conn *c)
{
	struct error err;
	ssize_t n = buf_reserve(&c->in, TLS_RECORD_BYTES);

	if (n == 0)
		n = tls_read(c->tls, c->in.data + c->in.len, TLS_RECORD_BYTES, &err);
	if (n > 0) {
		c->in.len += n;
		conn_note_progress(c, &c->read_ms);
	} else if (n == 0 && c->x.upgraded && tls_end_announced(c->tls)) {
		c->x.input_ended = true;
	} else if (n != -EAGAIN) {
		conn_enter(c, CONN_BROKEN);
	}
	return n > 0 || c->x.input_ended;
}

void conn_receive(struct conn *c, bool readable)
{
	static uint8_t bin[DISCARD_BYTES];

	if (conn_drops_input(c)) {
		ssize_t n = readable ? read(c->fd, bin, sizeof(bin)) : 1;

		if (n == 0 || (n < 0 && errno != EAGAIN))
			conn_enter(c, CONN_BROKEN);
		return;
	}
	for (int turn = 0; turn < RECORDS_PER_TURN && !conn_drops_input(c); turn++) {
		size_t before = c->in.len;

		if (!can_parse(c)) {
			if (!conn_can_read(c) || !(readable || tls_pending(c->tls)) ||
			    !read_record(c))
				return;
			/* After a short record, another read would most likely find nothing. */
			readable = c->in.len - before == TLS_RECORD_BYTES;
		}
		if (can_parse(c))
			(c->x.upgraded ? pass_on : parse)(c);
	}
}
