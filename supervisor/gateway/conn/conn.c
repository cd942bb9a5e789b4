/*
 * A connection's life, from its handshake on. Every event runs step(), which does a bounded amount of
 * work and ends in conn_arm(). That derives from the state alone what to wait for, and until when.
 */
#include "lib/clock.h"
#include "supervisor/gateway/complaints.h"
#include "supervisor/gateway/conn/conn_state.h"
#include "supervisor/gateway/limits.h"
#include "supervisor/gateway/spread.h"
#include "supervisor/gateway/tally.h"

/* The one that has been in its state for longest comes first. */
static struct list conns = { &conns, &conns };
static uint32_t conn_count;
static struct tls_config *config;
static uv_idle_t greeter;

uv_loop_t *conn_loop(const struct conn *c)
{
	return c->timer.loop;
}

uint64_t conn_now_ms(const struct conn *c)
{
	return uv_now(conn_loop(c));
}

void conn_enter(struct conn *c, enum conn_state state)
{
	if (c->state >= CONN_BROKEN)
		return;
	c->state = state;
	c->since_ms = conn_now_ms(c);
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

void conn_close_now(struct conn *c)
{
	c->state = CONN_CLOSED;
	if (c->x.handler)
		c->x.handler->abort(c->x.handler, NULL);
	list_remove(&c->node);
	crowd_leave(c);
	spread_note(--conn_count);
	memory_hold(&c->memory, 0);
	uv_close((uv_handle_t *)&c->watch.poll, on_closed);
	uv_close((uv_handle_t *)&c->timer, on_closed);
	close_fd(&c->fd);
}

void conn_shield_reply(struct conn *c)
{
	c->x.shielded = true;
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
		conn_refuse_request(c, &problem);
	else if (c->state < CONN_CLOSING)
		conn_close_gracefully(c);
	conn_flush(c);
	/* It gets no time to read a long reply. */
	if (c->state == CONN_EXCHANGE || conn_congested(c))
		conn_enter(c, CONN_BROKEN);
	return false;
}

static void let_in(struct conn *c)
{
	struct error err;

	c->peer_valid = tls_peer(c->tls, &c->peer, &err) == 0;
	if (crowd_admit_client(c))
		return;
	fail(&err, 0, "all %u connections are busy", limits.connections);
	complain(conn_now_ms(c), err.text);
	conn_enter(c, CONN_BROKEN);
}

static void shake_hands(struct conn *c)
{
	struct error err;
	int r = tls_handshake(c->tls, &err);

	if (r == 0) {
		conn_enter(c, CONN_IDLE);
		conn_note_progress(c, &c->read_ms);
		/* The trust may have changed since the handshake began. */
		c->certified = check_trust(c);
		if (c->certified)
			let_in(c);
	} else if (r == -EACCES || r == -EPROTO) {
		complain(conn_now_ms(c), err.text);
		tally_add(TALLY_HANDSHAKE);
		conn_enter(c, CONN_CLOSING);
		conn_flush(c);
	} else if (r != -EAGAIN) {
		conn_enter(c, CONN_BROKEN);
	}
}

/*
 * A client that has stopped sending counts as gone, whatever it left unread. After an upgrade its last
 * bytes matter, and once we have ended our half it has no reason to wait for us to read them.
 */
static void hang_up(struct conn *c)
{
	if (c->x.upgraded)
		c->x.hung_up = true;
	else if (c->state != CONN_HANDSHAKE && !conn_drops_input(c))
		conn_enter(c, CONN_BROKEN);
}

static void step(struct conn *c, int events);

/* A handshake costs far more than anything else, so each turn of the loop has one step of one. */
static void greet_next(uv_idle_t *idle)
{
	struct conn *c = crowd_next();

	if (!c) {
		uv_idle_stop(idle);
		return;
	}
	c->awaits_turn = false;
	if (c->state == CONN_HANDSHAKE)
		shake_hands(c);
	step(c, 0);
}

static void await_turn(struct conn *c)
{
	bool was_silent = !c->origin.has_spoken;

	c->origin.has_spoken = true;
	if (was_silent && !crowd_admit_stranger(c)) {
		conn_enter(c, CONN_BROKEN);
		return;
	}
	c->awaits_turn = true;
	crowd_line_up(c);
	uv_idle_start(&greeter, greet_next);
}

static void step(struct conn *c, int events)
{
	bool readable = events & UV_READABLE;

	if (events & UV_DISCONNECT)
		hang_up(c);
	if (events & UV_WRITABLE)
		conn_flush(c);
	if (c->state == CONN_HANDSHAKE && events)
		await_turn(c);
	if (c->state > CONN_HANDSHAKE && c->state < CONN_BROKEN)
		conn_receive(c, readable);
	if (c->state == CONN_EXCHANGE && c->x.wants_room && !conn_congested(c)) {
		c->x.wants_room = false;
		c->x.handler->room(c->x.handler);
	}
	conn_keep_time(c);
	if (c->state == CONN_BROKEN)
		conn_close_now(c);
	else
		conn_arm(c);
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

void conn_arm(struct conn *c)
{
	uint64_t due = conn_deadline(c);
	int events = c->x.hung_up ? 0 : UV_DISCONNECT;

	if (conn_can_read(c))
		events |= UV_READABLE;
	if (conn_congested(c) || c->x.wants_room)
		events |= UV_WRITABLE;
	watch_set(&c->watch, c->awaits_turn ? 0 : events, on_ready);
	memory_hold(&c->memory, tls_unsent_memory(c->tls));
	if (conn_input_waits(c) || c->state == CONN_BROKEN)
		due = 0;
	if (due == NEVER)
		uv_timer_stop(&c->timer);
	else
		uv_timer_start(&c->timer, on_timer, due - MIN(due, conn_now_ms(c)), 0);
}

static int conn_init(struct conn *c, uv_loop_t *loop, struct error *err)
{
	bool is_guest = conn_is_guest(c);

	if (!config && !is_guest)
		return fail(err, -ENOKEY, "the node has no certificate that it can use");
	if (!(is_guest ? crowd_admit_client(c) : crowd_admit_stranger(c)))
		return fail(err, -ENOMEM, "out of memory");

	int r = is_guest ? tls_new_plain(c->fd, &c->tls, err) :
			   tls_new(config, c->fd, NULL, &c->tls, err);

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
	spread_note(++conn_count);
	c->certified = c->peer_valid = is_guest;
	conn_enter(c, is_guest ? CONN_IDLE : CONN_HANDSHAKE);
	return 0;
}

void conn_trust(struct tls_config *new_config)
{
	config = new_config;
	/* One that changes its state moves to the end and is met again, which changes nothing. */
	list_for_each(struct conn, c, &conns)
		if (c->certified && !conn_is_guest(c) && c->state < CONN_BROKEN && !check_trust(c))
			conn_arm(c);
}

/* One of guest and from is NULL. */
static void open_for(const struct peer *guest, const struct sockaddr_storage *from, uv_loop_t *loop,
		     int fd, conn_route_fn *route)
{
	struct conn *c = calloc(1, sizeof(*c));
	struct error err = { "out of memory" };

	if (c) {
		c->fd = fd;
		c->route = route;
		if (guest)
			c->peer = *guest;
		else
			crowd_note_origin(c, from);
		if (conn_init(c, loop, &err) == 0) {
			conn_arm(c);
			return;
		}
		crowd_leave(c);
		tls_free(c->tls);
	}
	complain(uv_now(loop), err.text);
	free(c);
	close(fd);
}

void conn_init_all(uv_loop_t *loop)
{
	uv_idle_init(loop, &greeter);
}

void conn_open(uv_loop_t *loop, int fd, const struct sockaddr_storage *from, conn_route_fn *route)
{
	open_for(NULL, from, loop, fd, route);
}

void conn_open_guest(uv_loop_t *loop, int fd, const struct peer *guest, conn_route_fn *route)
{
	struct problem problem;
	int r = conn_admit_guest(&conns, guest, &problem);

	/* No client gives way to it. */
	if (r == 0 && crowd_is_full())
		r = problem_set(&problem, PROBLEM_OVERLOADED, "all %u connections are in use",
				limits.connections);
	if (r < 0)
		conn_turn_guest_away(fd, &problem);
	else
		open_for(guest, NULL, loop, fd, route);
}

void conn_close_all(void)
{
	while (!list_empty(&conns))
		conn_close_now(container_of(conns.next, struct conn, node));
	uv_close((uv_handle_t *)&greeter, NULL);
}
