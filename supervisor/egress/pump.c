#include "supervisor/egress/pump.h"

#include <sys/socket.h>

#include "supervisor/egress/egress.h"

#define ROUNDS_PER_TURN 4
#define TRIM_AFTER_MS 1000
/* A paced connection books this part of a second at a time. */
#define SHARES_PER_S 16

static void denied(struct passage *passage, const struct error *why)
{
	struct pump *p = container_of(passage, struct pump, passage);
	const struct target *t = &passage->target;

	guest_say_why(&p->guest, RELAY_DENIED, why);
	if (!p->consent.refused && !p->request_consent.refused)
		egress_report(t->name[0] ? t->name : ip_text(&t->address).text, t->port, why->text);
	consent_done(&p->request_consent);
}

static int seek_for_request(struct passage *passage, const char *method, const char *path,
			    struct span secrets, struct error *why)
{
	struct pump *p = container_of(passage, struct pump, passage);
	struct link_question q = question_about(QUESTION_REQUEST, &passage->target, method, path);

	if (p->request != passage->requests)
		consent_done(&p->request_consent);
	p->request = passage->requests;
	q.secrets = secrets;
	return consent_seek(&p->request_consent, &q, p->task, why);
}

int pump_init(struct pump *p, int guest_fd, struct task *task, void (*check)(struct pump *pump))
{
	*p = (struct pump){
		.task = task,
		.passage = { .guest = SIDE_INIT,
			     .server = SIDE_INIT,
			     .denied = denied,
			     .consent = seek_for_request },
		.server.socket = WATCH_INIT,
		.check = check,
	};
	p->server.plain = &p->passage.server;
	return guest_init(&p->guest, guest_fd, &p->passage.guest, task);
}

static void drop_filter(struct pump *p)
{
	if (p->filter)
		filter_free(p->filter);
	p->filter = NULL;
	consent_done(&p->consent);
	consent_done(&p->request_consent);
	side_done(&p->passage.server);
	buf_done(&p->passage.guest.in);
}

void pump_done(struct pump *p)
{
	drop_filter(p);
	server_close(&p->server, false);
	guest_done(&p->guest);
	side_done(&p->passage.guest);
	room_done(&p->room);
}

void pump_part(struct pump *p)
{
	drop_filter(p);
	server_close(&p->server, false);
	p->passage.guest.out_ended = p->guest.end_said;
	p->moved_ms = loop_now_ms();
	p->phase = PUMP_PARTING;
}

void pump_cut(struct pump *p, const struct error *why)
{
	if (p->phase != PUMP_OPEN) {
		server_close(&p->server, false);
		return;
	}
	denied(&p->passage, why);
	p->passage.guest.out.len = p->guest.data_left;
	pump_part(p);
}

/* The guest is done with, and learns so at once. */
static void drain(struct pump *p)
{
	drop_filter(p);
	side_done(&p->passage.guest);
	shutdown(p->guest.socket.fd, SHUT_RDWR);
	p->moved_ms = loop_now_ms();
	p->phase = PUMP_DRAINING;
}

static void reset_both(struct pump *p)
{
	server_close(&p->server, false);
	drain(p);
}

int pump_start(struct pump *p, struct span early, struct error *why)
{
	static const struct relay_msg connected = { .type = RELAY_CONNECTED };
	int r = room_fit(&p->room);

	p->passage.order = egress.order;
	if (r == 0 && !p->inward && !(p->filter = filter_new(&p->passage)))
		r = -ENOMEM;
	if (r == 0)
		r = unframe(&p->guest.unframer, early, &p->passage.guest);
	if (r < 0)
		return fail(why, -EIO, "start to relay: %s", strerror(-r));
	guest_say(&p->guest, &connected);
	p->moved_ms = loop_now_ms();
	p->phase = PUMP_OPEN;
	return 0;
}

/* How many of the bytes that wait may go now. */
static size_t allowed(struct pump *p, enum way way, size_t waiting)
{
	struct allowance *a = &p->allowances[way];
	uint64_t per_s = waiting && !p->inward ? egress.order->limits.bytes_per_s : 0;

	if (!per_s)
		return waiting;
	if (a->bytes == 0 || a->per_s != per_s) {
		a->bytes = MIN(waiting, MAX(per_s / SHARES_PER_S, 1));
		a->per_s = per_s;
		a->from_ms = pace_take(way == WAY_UP ? &egress.bytes_up : &egress.bytes_down,
				       a->bytes, per_s, loop_now_ms());
	}
	if (task_reached(p->task, a->from_ms))
		return MIN(a->bytes, waiting);
	p->moved_ms = loop_now_ms(); /* it is we who hold it back */
	return 0;
}

static void spend(struct pump *p, enum way way, size_t len)
{
	p->allowances[way].bytes -= MIN(len, p->allowances[way].bytes);
	if (len > 0)
		room_moved(&p->room, way, len);
}

static bool send_down(struct pump *p)
{
	size_t waiting = p->passage.guest.out.len - p->guest.data_left, framed = 0;
	bool moved = guest_write(&p->guest, allowed(p, WAY_DOWN, waiting), &framed);

	spend(p, WAY_DOWN, framed);
	return moved;
}

static bool send_up(struct pump *p)
{
	struct buf *out = &server_wire(&p->server)->out;
	size_t before = out->len;
	uint64_t left = p->inward ? UINT64_MAX : egress_bytes_left();
	struct error why;

	if (before > 0 && !p->server.deaf && left == 0) {
		egress_spent(&why);
		pump_cut(p, &why);
		return true;
	}

	size_t len = MIN(MIN(before, room_piece(&p->room, WAY_UP)), left);
	size_t sent = server_write(&p->server, allowed(p, WAY_UP, len));

	egress.setup.ledger->bytes_out += p->inward ? 0 : sent;
	spend(p, WAY_UP, sent);
	return out->len != before;
}

/* Changes whenever the filter does anything that shows. */
static uint64_t fingerprint(const struct passage *passage)
{
	const struct side *g = &passage->guest, *s = &passage->server;

	return g->out.len + s->out.len + g->out_ended + s->out_ended - g->in.len - s->in.len;
}

static bool run_filter(struct pump *p)
{
	struct error err;
	int before = server_unveil(&p->server, &err);
	uint64_t print = fingerprint(&p->passage);

	if (before < 0 || filter_advance(p->filter) < 0) {
		pump_part(p);
		return true;
	}

	bool moved = print != fingerprint(&p->passage);
	int after = server_unveil(&p->server, &err);

	if (after < 0)
		pump_part(p);
	return moved || before || after;
}

static bool pass_unfiltered(struct pump *p)
{
	struct side *guest = &p->passage.guest, *server = &p->passage.server;
	int up = side_pass(guest, server), down = side_pass(server, guest);

	if (up < 0 || down < 0)
		pump_part(p);
	return up || down;
}

/* Nothing is read while what came before it waits to be written. Returns whether anything moved. */
static bool go_round(struct pump *p)
{
	size_t up = room_piece(&p->room, WAY_UP), down = room_piece(&p->room, WAY_DOWN);
	bool server_takes = !p->server.deaf && server_wire(&p->server)->out.len == 0;
	int heard = server_takes ? guest_read(&p->guest, up) : 0;

	if (heard < 0) {
		reset_both(p);
		return true;
	}
	if (heard)
		p->check(p);
	if (p->phase != PUMP_OPEN || p->frozen)
		return true;

	bool moved = heard;

	if (!p->guest.deaf && p->passage.guest.out.len == 0)
		moved |= server_read(&p->server, down);
	moved |= p->inward ? pass_unfiltered(p) : run_filter(p);
	if (p->phase == PUMP_OPEN)
		moved |= send_up(p);
	return send_down(p) || moved;
}

/* Once nothing more can move: whether that is the end. */
static void settle(struct pump *p)
{
	const struct server *s = &p->server;
	const struct guest *g = &p->guest;
	bool down_over = g->deaf || (guest_has_all(g) && (g->end_said || (s->silent && s->reset)));
	/* The filter keeps the guest's end back for a reply that nobody is there to read. */
	bool abandoned = g->deaf && g->side->in_ended && server_wire(&p->server)->out.len == 0;

	if (down_over && s->shut && !s->deaf) {
		drain(p);
	} else if ((down_over && s->deaf) || abandoned) {
		reset_both(p);
	} else if (g->deaf || (s->deaf && g->socket.readable && !g->side->in_ended)) {
		if (task_reached(p->task, p->moved_ms + PUMP_STUCK_MS))
			reset_both(p);
	}
}

static void trim(struct buf *b)
{
	if (b->len == 0)
		buf_done(b);
}

static size_t side_bytes(struct side *side, bool trimmed)
{
	if (trimmed) {
		trim(&side->in);
		trim(&side->out);
	}
	return side->in.capacity + side->out.capacity;
}

static int book_memory(struct pump *p, struct error *why)
{
	bool trimmed = room_is_scarce() || task_reached(p->task, p->moved_ms + TRIM_AFTER_MS);

	if (trimmed && p->filter)
		filter_trim(p->filter);

	size_t bytes = side_bytes(&p->passage.guest, trimmed) +
		       side_bytes(&p->passage.server, trimmed) +
		       side_bytes(&p->server.veiled, trimmed) + p->guest.head.capacity +
		       p->guest.notes.capacity + (p->filter ? filter_memory_bytes(p->filter) : 0) +
		       (p->server.veil ? veil_memory_bytes(p->server.veil) : 0);

	return p->room.width[WAY_UP] ? room_set_heap(&p->room, bytes, why) : 0;
}

/* What a guest that has gone left unsent is never sent. */
static void stay_frozen(struct pump *p)
{
	if (p->guest.socket.hung_up)
		reset_both(p);
}

static void relay_bytes(struct pump *p)
{
	bool moved = true;
	struct error why;

	for (int i = 0; i < ROUNDS_PER_TURN && moved && p->phase == PUMP_OPEN && !p->frozen; i++)
		if ((moved = go_round(p)))
			p->moved_ms = loop_now_ms();
	if (p->phase != PUMP_OPEN)
		return;
	if (book_memory(p, &why) < 0)
		pump_cut(p, &why);
	else if (p->frozen)
		stay_frozen(p);
	else if (moved)
		task_wake(p->task);
	else
		settle(p);
}

static void part(struct pump *p)
{
	while (send_down(p))
		p->moved_ms = loop_now_ms();
	if (guest_has_all(&p->guest) || task_reached(p->task, p->moved_ms + PUMP_STUCK_MS))
		drain(p);
}

static void await_drained(struct pump *p)
{
	size_t held = watch_held_bytes(&p->server.socket);
	struct error unused;

	if (held != p->held_bytes)
		p->moved_ms = loop_now_ms();
	p->held_bytes = held;
	/* A socket that has been reset goes on counting the bytes that it has thrown away. */
	if (held == 0 || server_has_closed(&p->server))
		server_close(&p->server, true);
	else if (task_reached(p->task, p->moved_ms + PUMP_ORPHAN_MS))
		server_close(&p->server, false);
	if (p->server.socket.fd < 0 &&
	    (!p->room.width[WAY_UP] || watch_held_bytes(&p->guest.socket) == 0))
		p->phase = PUMP_OVER;
	else
		book_memory(p, &unused);
}

void pump_advance(struct pump *p)
{
	if (p->phase == PUMP_OPEN)
		relay_bytes(p);
	if (p->phase == PUMP_PARTING)
		part(p);
	if (p->phase == PUMP_DRAINING)
		await_drained(p);
}
