/*
 * Every event runs step(), which does a bounded amount of work and ends in arm(). That derives
 * from the state alone what to wait for, and until when.
 */
#include "supervisor/gateway/conn.h"

#include <sys/socket.h>

#include "lib/clock.h"
#include "lib/list.h"
#include "supervisor/gateway/complaints.h"
#include "supervisor/gateway/connect.h"
#include "supervisor/gateway/limits.h"
#include "supervisor/gateway/watch.h"

#define RECORDS_PER_TURN 8
#define DISCARD_BYTES (256 * KIB)
#define PIECE_MAX (4 * MIB)
/* A connection that has been idle this long gives its buffers back. */
#define TRIM_MS 2000

enum conn_state {
	CONN_HANDSHAKE,
	CONN_IDLE,
	CONN_HEAD,     /* a request has begun */
	CONN_EXCHANGE, /* until the reply's last piece is queued */
	CONN_CLOSING,  /* sends what is queued, and drops input until the client closes too */
	CONN_BROKEN,   /* closes at the next step */
	CONN_CLOSED,
};

struct exchange {
	struct handler *handler;
	enum dialect dialect;
	enum http_framing framing;
	bool keep_alive, legacy, bodiless_reply;
	bool request_done;
	bool request_bad; /* the rest of it is dropped */
	bool untimed, paused, shielded;
	bool replying, by_lines, mid_line, wants_room;
};

struct conn {
	struct list node;
	struct watch watch;
	uv_timer_t timer;
	int open_handles;
	int fd;
	struct tls *tls;
	conn_route_fn *route;
	enum conn_state state;
	bool certified; /* its handshake succeeded */
	bool shut, trimmed;
	uint64_t since_ms;	   /* in this state */
	uint64_t read_ms, sent_ms; /* the last progress each way */
	struct buf in;		   /* plain text that is not parsed yet */
	struct http_parser parser;
	struct exchange x;
	struct peer peer;
	bool peer_valid;
	size_t memory;
};

/* The one that has been in its state for longest comes first. */
static struct list conns = { &conns, &conns };
static uint32_t conn_count;
static struct tls_config *config;

static void arm(struct conn *c);

uv_loop_t *conn_loop(const struct conn *c)
{
	return c->timer.loop;
}

static uint64_t now_ms(const struct conn *c)
{
	return uv_now(conn_loop(c));
}

static void enter(struct conn *c, enum conn_state state)
{
	if (c->state >= CONN_BROKEN)
		return;
	c->state = state;
	c->since_ms = now_ms(c);
	c->trimmed = false;
	list_remove(&c->node);
	list_append(&conns, &c->node);
}

static void on_closed(uv_handle_t *handle)
{
	struct conn *c = handle->data;

	if (--c->open_handles > 0)
		return;
	tls_free(c->tls);
	http_parser_done(&c->parser);
	buf_done(&c->in);
	free(c);
}

static void close_now(struct conn *c)
{
	c->state = CONN_CLOSED;
	if (c->x.handler)
		c->x.handler->abort(c->x.handler, NULL);
	list_remove(&c->node);
	conn_count--;
	memory_hold(&c->memory, 0);
	uv_close((uv_handle_t *)&c->watch.poll, on_closed);
	uv_close((uv_handle_t *)&c->timer, on_closed);
	close_fd(&c->fd);
}

bool conn_congested(const struct conn *c)
{
	return tls_unsent(c->tls) > 0;
}

static void flush(struct conn *c)
{
	size_t before = tls_unsent(c->tls);
	struct error err;

	if (tls_flush(c->tls, &err) < 0)
		enter(c, CONN_BROKEN);
	if (tls_unsent(c->tls) < before)
		c->sent_ms = now_ms(c);
	/* Closing outright with input unread would send a reset, which can overtake the reply. */
	if (c->state == CONN_CLOSING && !c->shut && !conn_congested(c)) {
		shutdown(c->fd, SHUT_WR);
		c->shut = true;
		c->since_ms = now_ms(c);
	}
}

static void queue(struct conn *c, struct span bytes)
{
	struct error err;

	if (!conn_congested(c))
		c->sent_ms = now_ms(c);
	if (tls_write(c->tls, bytes, &err) < 0)
		enter(c, CONN_BROKEN);
}

static void close_gracefully(struct conn *c)
{
	tls_end(c->tls);
	enter(c, CONN_CLOSING);
}

static int frame(struct exchange *x, struct buf *out, const struct http_reply *head,
		 struct span bytes, bool last)
{
	int r = 0;

	if (!x->replying) {
		x->replying = true;
		x->framing = x->legacy ? HTTP_BY_CLOSING : HTTP_BY_CHUNKS;
		x->by_lines = head->type && strcmp(head->type, HTTP_NDJSON) == 0;
		if (last || head->has_length)
			x->framing = HTTP_BY_LENGTH;
		if (last)
			x->keep_alive &= x->request_done;
		r = http_put_head(out, head, x->framing,
				  head->has_length ? head->length : bytes.len, x->keep_alive);
	}
	return r < 0 || x->bodiless_reply ? r : http_put_body(out, x->framing, bytes, last);
}

void conn_send(struct conn *c, const struct http_reply *head, struct span bytes, bool last)
{
	/* Joined here, so that a head or a chunk's size shares a record with what follows it. */
	static struct buf piece = { .max = PIECE_MAX };

	piece.len = 0;
	if (frame(&c->x, &piece, head, bytes, last) < 0)
		enter(c, CONN_BROKEN);
	else
		queue(c, buf_span(&piece));
	if (bytes.len > 0)
		c->x.mid_line = bytes.data[bytes.len - 1] != '\n';
	if (last) {
		if (c->x.keep_alive && c->x.request_done)
			enter(c, CONN_IDLE);
		else
			close_gracefully(c);
		c->x = (struct exchange){ 0 };
	}
	flush(c);
	arm(c);
}

void conn_cut(struct conn *c)
{
	c->x.handler = NULL;
	enter(c, CONN_BROKEN);
	arm(c);
}

static int put_line(struct buf *text, const json_t *value)
{
	return json_put(text, value) ?: buf_put(text, "\n", 1);
}

void conn_send_json(struct conn *c, const json_t *value)
{
	cleanup_buf struct buf text = BUF_INIT(PIECE_MAX);

	if (put_line(&text, value) < 0)
		conn_cut(c);
	else
		conn_send(c, &(struct http_reply){ .status = 200, .type = HTTP_JSON },
			  buf_span(&text), true);
}

void conn_send_problem(struct conn *c, const struct problem *problem)
{
	cleanup_buf struct buf text = BUF_INIT(PIECE_MAX);
	struct http_reply head = {
		.type = HTTP_JSON,
		.retry_after_s = problem->retry_after_s,
		.allow = problem->allow,
	};
	cleanup_json json_t *value = problem_json_in(c->x.dialect, problem, &head.status);
	int r = -ENOTSUP;

	if (c->x.dialect == DIALECT_STREAM && (head.status == 200 || c->x.replying)) {
		head.type = CONNECT_TYPE;
		r = connect_put_end(&text, value);
	} else if (!c->x.replying) {
		r = put_line(&text, value);
	} else if (c->x.dialect == DIALECT_V1 && c->x.by_lines && !c->x.mid_line) {
		r = json_object_set_new(value, "type", json_string("error")) ?:
									       put_line(&text, value);
	}
	if (r < 0)
		conn_cut(c);
	else
		conn_send(c, &head, buf_span(&text), true);
}

void conn_speak(struct conn *c, enum dialect dialect)
{
	c->x.dialect = dialect;
}

void conn_attach(struct conn *c, struct handler *h)
{
	c->x.handler = h;
	if (!c->x.request_done && !c->x.legacy &&
	    http_lists(&c->parser.request, "Expect", "100-continue")) {
		queue(c, span_text(HTTP_CONTINUE));
		flush(c);
	}
}

void conn_untime_body(struct conn *c)
{
	c->x.untimed = true;
}

void conn_shield_reply(struct conn *c)
{
	c->x.shielded = true;
}

void conn_pause_body(struct conn *c, bool paused)
{
	if (c->x.paused == paused)
		return;
	c->x.paused = paused;
	arm(c);
}

void conn_await_room(struct conn *c)
{
	c->x.wants_room = true;
	arm(c);
}

static void refuse_request(struct conn *c, const struct problem *problem)
{
	c->x.request_bad = true;
	c->x.keep_alive = false;
	if (c->x.handler)
		c->x.handler->abort(c->x.handler, problem);
	else
		conn_send_problem(c, problem);
}

/* Returns false if the client is no longer welcome. Its connection is then on its way out. */
static bool check_trust(struct conn *c)
{
	int r = config ? tls_recheck(c->tls, config) : -EACCES;
	struct problem problem;

	if (r == 0)
		return true;
	c->x.keep_alive = false;
	if (c->x.shielded)
		return false;
	if (r == -EKEYREVOKED)
		problem_set(&problem, PROBLEM_CERTIFICATE_REVOKED,
			    "the client certificate, or the CA that signed it, has been revoked");
	else
		problem_set(&problem, PROBLEM_CERTIFICATE_REVOKED,
			    "the node no longer trusts the CA that signed the client certificate");
	if (c->state == CONN_EXCHANGE)
		refuse_request(c, &problem);
	else if (c->state < CONN_CLOSING)
		close_gracefully(c);
	flush(c);
	/* It gets no time to read a long reply. */
	if (c->state == CONN_EXCHANGE || conn_congested(c))
		enter(c, CONN_BROKEN);
	return false;
}

static void begin_exchange(struct conn *c)
{
	const struct http_request *request = &c->parser.request;
	struct problem problem;
	struct error err;

	enter(c, CONN_EXCHANGE);
	c->read_ms = now_ms(c);
	c->x = (struct exchange){
		.keep_alive = request->keep_alive,
		.legacy = request->legacy,
		.bodiless_reply = strcmp(request->method, "HEAD") == 0,
		.request_done = !request->has_body,
	};
	c->peer_valid = c->peer_valid || tls_peer(c->tls, &c->peer, &err) == 0;
	if (c->peer_valid) {
		c->route(c, request, &c->peer);
		return;
	}
	problem_set(&problem, PROBLEM_FORBIDDEN, "%s", err.text);
	conn_send_problem(c, &problem);
}

/* A pipelined request waits until the reply before it has left. */
static bool can_parse(const struct conn *c)
{
	if (c->in.len == 0)
		return false;
	if (c->state == CONN_EXCHANGE)
		return !c->x.request_done && !c->x.paused && !c->x.request_bad;
	return (c->state == CONN_IDLE || c->state == CONN_HEAD) && !conn_congested(c);
}

static bool drops_input(const struct conn *c)
{
	return c->state == CONN_CLOSING || c->x.request_bad;
}

static bool can_read(const struct conn *c)
{
	return c->state < CONN_BROKEN && (c->in.len < TLS_RECORD_BYTES || drops_input(c));
}

static void parse(struct conn *c)
{
	struct problem problem;
	struct http_step step;

	if (http_parse(&c->parser, c->in.data, c->in.len, &step, &problem) < 0) {
		refuse_request(c, &problem);
		return;
	}
	buf_drop(&c->in, step.used);
	if (step.head)
		begin_exchange(c);
	else if (c->state == CONN_IDLE && c->parser.started)
		enter(c, CONN_HEAD);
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
		c->read_ms = now_ms(c);
	} else if (n != -EAGAIN) {
		enter(c, CONN_BROKEN);
	}
	return n > 0;
}

static void receive(struct conn *c, bool readable)
{
	static uint8_t bin[DISCARD_BYTES];

	if (drops_input(c)) {
		ssize_t n = readable ? read(c->fd, bin, sizeof(bin)) : 1;

		if (n == 0 || (n < 0 && errno != EAGAIN))
			enter(c, CONN_BROKEN);
		return;
	}
	for (int turn = 0; turn < RECORDS_PER_TURN && !drops_input(c); turn++) {
		size_t before = c->in.len;

		if (!can_parse(c)) {
			if (!can_read(c) || !(readable || tls_pending(c->tls)) || !read_record(c))
				return;
			/* After a short record, another read would most likely find nothing. */
			readable = c->in.len - before == TLS_RECORD_BYTES;
		}
		if (can_parse(c))
			parse(c);
	}
}

static void shake_hands(struct conn *c)
{
	struct error err;
	int r = tls_handshake(c->tls, &err);

	if (r == 0) {
		enter(c, CONN_IDLE);
		/* The trust may have changed since the handshake began. */
		c->certified = check_trust(c);
	} else if (r == -EACCES || r == -EPROTO) {
		complain(now_ms(c), err.text);
		enter(c, CONN_CLOSING);
		flush(c);
	} else if (r != -EAGAIN) {
		enter(c, CONN_BROKEN);
	}
}

/*
 * The end of a stream waits behind its data, so a client that we are not reading can close unseen.
 * Its system answers anything that we send with a reset, which we do see.
 */
static bool needs_probe(const struct conn *c)
{
	return c->state == CONN_EXCHANGE && !can_read(c) && !conn_congested(c) && !c->x.legacy &&
	       (!c->x.replying ||
		(c->x.by_lines && !c->x.mid_line && c->x.framing == HTTP_BY_CHUNKS));
}

static void probe(struct conn *c)
{
	queue(c, span_text(c->x.replying ? "1\r\n \r\n" : HTTP_CONTINUE));
	flush(c);
}

static uint64_t probe_deadline(const struct conn *c)
{
	return needs_probe(c) ? MAX(c->read_ms, c->sent_ms) + limits.probe_ms : NEVER;
}

static uint64_t trim_deadline(const struct conn *c)
{
	return c->state == CONN_IDLE && !c->trimmed ? c->since_ms + TRIM_MS : NEVER;
}

static uint64_t state_deadline(const struct conn *c)
{
	if (c->state == CONN_HANDSHAKE)
		return c->since_ms + limits.handshake_ms;
	if (conn_congested(c))
		return c->sent_ms + limits.reader_ms;
	switch (c->state) {
	case CONN_IDLE:
		return MAX(c->since_ms, c->sent_ms) + limits.idle_ms;
	case CONN_HEAD:
		return c->since_ms + limits.head_ms;
	case CONN_EXCHANGE:
		if (c->x.request_done || c->x.request_bad || c->x.untimed)
			return NEVER;
		return MIN(c->since_ms + limits.body_ms, c->read_ms + limits.body_gap_ms);
	default:
		return c->since_ms + limits.linger_ms;
	}
}

static void expire(struct conn *c)
{
	struct problem problem;

	if (conn_congested(c) || c->state == CONN_HANDSHAKE || c->state >= CONN_CLOSING) {
		enter(c, CONN_BROKEN);
	} else if (c->state == CONN_IDLE) {
		close_gracefully(c);
		flush(c);
	} else if (c->state == CONN_HEAD) {
		problem_set(&problem, PROBLEM_REQUEST_TIMEOUT, "the headers took over %u ms",
			    limits.head_ms);
		refuse_request(c, &problem);
	} else {
		problem_set(&problem, PROBLEM_REQUEST_TIMEOUT,
			    "the body paused for over %u ms, or took over %u ms in all",
			    limits.body_gap_ms, limits.body_ms);
		refuse_request(c, &problem);
	}
}

static void keep_time(struct conn *c)
{
	if (now_ms(c) >= state_deadline(c))
		expire(c);
	if (now_ms(c) >= probe_deadline(c))
		probe(c);
	if (now_ms(c) >= trim_deadline(c)) {
		c->trimmed = true;
		tls_trim(c->tls);
		if (c->in.len == 0)
			buf_done(&c->in);
	}
}

static void step(struct conn *c, int events)
{
	bool readable = events & UV_READABLE;

	/* A client that has stopped sending counts as gone, whatever it left unread. */
	if ((events & UV_DISCONNECT) && c->state != CONN_HANDSHAKE && !drops_input(c))
		enter(c, CONN_BROKEN);
	if (events & UV_WRITABLE)
		flush(c);
	if (c->state == CONN_HANDSHAKE) {
		shake_hands(c);
		readable = false;
	}
	if (c->state > CONN_HANDSHAKE && c->state < CONN_BROKEN)
		receive(c, readable);
	if (c->state == CONN_EXCHANGE && c->x.wants_room && !conn_congested(c)) {
		c->x.wants_room = false;
		c->x.handler->room(c->x.handler);
	}
	keep_time(c);
	if (c->state == CONN_BROKEN)
		close_now(c);
	else
		arm(c);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
	struct conn *c = poll->data;

	step(c, watch_events(&c->watch, status, events));
}

/* Input may have come while the loop was busy elsewhere, and must not count as late. */
static void on_timer(uv_timer_t *timer)
{
	step(timer->data, UV_READABLE | UV_WRITABLE);
}

static void arm(struct conn *c)
{
	uint64_t due = MIN(state_deadline(c), MIN(probe_deadline(c), trim_deadline(c)));
	bool pending = c->state != CONN_HANDSHAKE && !drops_input(c) &&
		       (can_parse(c) || (can_read(c) && tls_pending(c->tls)));
	int events = UV_DISCONNECT;

	if (can_read(c))
		events |= UV_READABLE;
	if (conn_congested(c) || c->x.wants_room)
		events |= UV_WRITABLE;
	watch_set(&c->watch, events, on_ready);
	memory_hold(&c->memory, tls_unsent(c->tls));
	if (pending || c->state == CONN_BROKEN)
		due = 0;
	if (due == NEVER)
		uv_timer_stop(&c->timer);
	else
		uv_timer_start(&c->timer, on_timer, due - MIN(due, now_ms(c)), 0);
}

/*
 * Closes the connection that has waited longest with no request in progress. Strangers go first,
 * or a flood of them would push out every client that keeps its connection open.
 */
static bool evict(void)
{
	struct conn *victim = NULL;

	list_for_each(struct conn, c, &conns) {
		bool spare = c->state != CONN_EXCHANGE && !conn_congested(c);

		if (victim ? victim->certified && !c->certified : spare || !c->certified)
			victim = c;
	}
	if (victim)
		close_now(victim);
	return victim;
}

static int conn_init(struct conn *c, uv_loop_t *loop, struct error *err)
{
	if (!config)
		return fail(err, -ENOKEY, "the node has no certificate that it can use");
	if (conn_count >= limits.connections && !evict())
		return fail(err, -EMFILE, "all %u connections are busy", limits.connections);

	int r = tls_new(config, c->fd, NULL, &c->tls, err);

	if (r < 0)
		return r;
	r = uv_poll_init(loop, &c->watch.poll, c->fd);
	if (r < 0)
		return fail(err, r, "watch its socket: %s", uv_strerror(r));
	uv_timer_init(loop, &c->timer);
	c->watch.poll.data = c->timer.data = c;
	c->open_handles = 2;
	c->in = BUF_INIT(2 * (size_t)TLS_RECORD_BYTES);
	http_parser_init(&c->parser);
	list_init(&c->node);
	conn_count++;
	enter(c, CONN_HANDSHAKE);
	return 0;
}

void conn_trust(struct tls_config *new_config)
{
	config = new_config;
	/* One that changes its state moves to the end and is met again, which changes nothing. */
	list_for_each(struct conn, c, &conns)
		if (c->certified && c->state < CONN_BROKEN && !check_trust(c))
			arm(c);
}

void conn_open(uv_loop_t *loop, int fd, conn_route_fn *route)
{
	struct conn *c = calloc(1, sizeof(*c));
	struct error err = { "out of memory" };

	if (c) {
		c->fd = fd;
		c->route = route;
		if (conn_init(c, loop, &err) == 0) {
			arm(c);
			return;
		}
		tls_free(c->tls);
	}
	complain(uv_now(loop), err.text);
	free(c);
	close(fd);
}

void conn_close_all(void)
{
	while (!list_empty(&conns))
		close_now(container_of(conns.next, struct conn, node));
}
