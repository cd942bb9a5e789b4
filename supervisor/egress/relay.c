#include "supervisor/egress/relay.h"

#include "supervisor/egress/egress.h"
#include "supervisor/egress/inward.h"
#include "supervisor/egress/pump.h"
#include "supervisor/egress/route.h"

/* Enough for the longest LOOK_UP or OPEN. */
#define FIRST_FRAME_MAX (HOST_NAME_SIZE + 32)
#define GRACE_STEP_MS 10
/* The vmm counts a stream out a moment before we do. */
#define RELAYS_MAX (2 * RELAY_STREAMS_MAX)
#define NO_HOST "(no valid name)"

enum phase {
	HEARING,
	JUDGING,
	PACING,
	ASKING, /* what has to be settled before even its name leaves the node */
	RESOLVING,
	CLEARING, /* the rest, with its addresses */
	CONNECTING,
	PUMPING
};

struct relay {
	struct list node;
	struct task task;
	enum phase phase;
	uint64_t until_ms;
	uint64_t order_serial; /* of the order that it was last judged by */
	bool counted;	       /* among the connections */
	bool connected;

	uint8_t first[FIRST_FRAME_MAX];
	size_t first_len, first_taken;
	struct relay_msg request;

	struct lookup lookup;
	struct route route;
	struct pump pump;
};

static struct list relays = { &relays, &relays };
static size_t relay_count, connection_count;

static void count_out(struct relay *r)
{
	connection_count -= r->counted;
	r->counted = false;
}

static void relay_free(struct relay *r)
{
	count_out(r);
	lookup_done(&r->lookup);
	route_done(&r->route);
	pump_done(&r->pump);
	task_done(&r->task);
	list_remove(&r->node);
	relay_count--;
	free(r);
}

static bool is_open(const struct relay *r)
{
	return r->request.type == RELAY_OPEN;
}

static struct target *target_of(struct relay *r)
{
	return &r->pump.passage.target;
}

/*
 * Each phase returns 0 when it is done, -EINPROGRESS, -EACCES for a refusal, -EPIPE to end the
 * stream without a word, -EXDEV from the first if it is for inward.h, or another negative errno for a failure.
 */

static int hear(struct relay *r)
{
	while (r->first_taken == 0) {
		int n = watch_read(&r->pump.guest.socket, r->first + r->first_len,
				   sizeof(r->first) - r->first_len);

		if (n == -EAGAIN && !task_reached(&r->task, r->until_ms))
			return -EINPROGRESS;
		if (n <= 0)
			return -EPIPE;
		r->first_len += n;
		n = frame_take(span_of(r->first, r->first_len), sizeof(r->first), relay_msg_fields,
			       &r->request);
		if (n < 0)
			return -EPIPE;
		r->first_taken = n;
	}
	if (!is_open(r) && r->request.type != RELAY_LOOK_UP)
		return -EPIPE;
	return inward_is_meant(&r->request) ? -EXDEV : 0;
}

static int read_target(const struct relay_msg *m, struct target *target, struct error *why)
{
	const char *host = m->type == RELAY_OPEN ? m->open.host : m->look_up.name;

	target->port = m->type == RELAY_OPEN ? m->open.port : 0;
	if (m->type == RELAY_OPEN && ip_parse(host, &target->address) == 0)
		target->address = ip_unmapped(&target->address);
	else if (host_name_parse(span_text(host), target->name, why) < 0)
		return -EACCES;
	if (m->type == RELAY_OPEN && target->port == 0)
		return fail(why, -EACCES, "there is no port 0");
	return 0;
}

static int judge(struct relay *r, struct error *why)
{
	uint64_t now_ms = loop_now_ms();

	if (!egress.order && !task_reached(&r->task, r->until_ms))
		return -EINPROGRESS;
	if (!egress.order)
		return fail(why, -EIO, "the node has not said yet what the sandbox may reach");
	r->order_serial = egress.order_serial;
	if (read_target(&r->request, target_of(r), why) < 0 || !dial_may_reach(target_of(r), why))
		return -EACCES;
	if (egress_bytes_left() == 0)
		return egress_spent(why);

	uint32_t per_s = egress.order->limits.opens_per_s;

	if (pace_when(&egress.opens, 1, per_s, now_ms) > now_ms + RELAY_PACE_WAIT_MS)
		return fail(why, -EACCES,
			    "the sandbox may start %u connections and look-ups a second %s", per_s,
			    LIMIT_SETTING("opens_per_second"));
	r->until_ms = pace_take(&egress.opens, 1, per_s, now_ms);
	return 0;
}

static int count_in(struct relay *r, struct error *why)
{
	struct pump *p = &r->pump;
	uint32_t limit = egress.order->limits.connections;

	if (connection_count >= limit && loop_now_ms() < r->until_ms + RELAY_GRACE_MS) {
		task_wake_at(&r->task, loop_now_ms() + GRACE_STEP_MS);
		return -EINPROGRESS;
	}
	if (connection_count >= limit)
		return fail(why, -EACCES, "the sandbox may have %u connections at once %s", limit,
			    LIMIT_SETTING("connections"));
	r->counted = true;
	connection_count++;
	return room_init(&p->room, &p->guest.socket, &p->server.socket, why);
}

static int await_turn(struct relay *r, struct error *why)
{
	if (!task_reached(&r->task, r->until_ms))
		return -EINPROGRESS;
	return is_open(r) ? count_in(r, why) : 0;
}

static void part(struct relay *r)
{
	lookup_done(&r->lookup);
	route_done(&r->route);
	pump_part(&r->pump);
	room_done(&r->pump.room);
	r->phase = PUMPING;
}

static int answer(struct relay *r, const struct relay_msg *m)
{
	guest_say(&r->pump.guest, m);
	part(r);
	return -EINPROGRESS;
}

static int ask(struct relay *r, struct error *why)
{
	const struct target *target = target_of(r);
	const struct link_question q = question_about(is_open(r) ? QUESTION_CONNECT :
								   QUESTION_LOOK_UP,
						      target, NULL, NULL);
	struct consent *consent = &r->pump.consent;
	bool lacks_approval = consent_lacks_approval(consent, &q);
	bool for_address = !is_open(r) && dns_is_address_type(r->request.look_up.record_type);
	int result = 0;

	/* The guest only ever gets a stand-in, and no resolver of its would wait for an approver. */
	if (for_address && lacks_approval)
		return answer(r, &(struct relay_msg){ .type = RELAY_FOUND });
	/* A type that is not relayed comes back empty, and no query leaves for it. */
	if (is_open(r) ? lacks_approval : dns_is_relayed_type(r->request.look_up.record_type))
		result = consent_seek(consent, &q, &r->task, why);

	if (result == 0 && target->name[0])
		lookup_start(&r->lookup, target->name,
			     is_open(r) ? ns_t_a : r->request.look_up.record_type, &r->task);
	else if (result == 0)
		r->lookup.addresses = (struct addresses){ .count = 1, .all = { target->address } };
	return result;
}

static int answer_look_up(struct relay *r, struct error *why)
{
	const struct lookup *l = &r->lookup;
	struct relay_msg m = { .type = RELAY_FOUND, .data = buf_span(&l->reply) };
	struct target target = *target_of(r);
	uint32_t next = 0;

	if (l->result == -ENOENT ||
	    (dns_is_address_type(r->request.look_up.record_type) && l->addresses.count == 0))
		m.type = RELAY_NO_NAME;
	if (l->addresses.count > 0 &&
	    !dial_pick(&l->addresses, &next, dial_may_reach, &target, why))
		return -EACCES;
	return answer(r, &m);
}

static int resolve(struct relay *r, struct error *why)
{
	const struct lookup *l = &r->lookup;
	struct pump *p = &r->pump;

	if (l->result == -EINPROGRESS)
		return -EINPROGRESS;
	if (!is_open(r) && (l->result == 0 || l->result == -ENOENT))
		return answer_look_up(r, why);
	if (l->result < 0)
		return fail(why, l->result, "%s", l->why.text);
	if (l->addresses.count == 0)
		return fail(why, -ENOENT, "the name has no address");
	route_init(&r->route, &p->passage, &p->server, &l->addresses, room_receive_bytes(&p->room),
		   &r->task);
	return 0;
}

/* It may get to any of the addresses that are allowed, so it needs what each of them does. */
static int clear(struct relay *r, struct error *why)
{
	struct target target = *target_of(r);
	uint32_t next = 0, labels = 0;
	struct error unused;

	if (!dial_pick(&r->lookup.addresses, &next, dial_may_reach, &target, why))
		return -EACCES;

	struct link_question q = question_about(QUESTION_CONNECT, &target, NULL, NULL);

	while (egress.order->authority.count > 0 &&
	       dial_pick(&r->lookup.addresses, &next, dial_may_reach, &target, &unused)) {
		struct link_question other = question_about(q.kind, &target, NULL, NULL);

		labels |= q.labels | other.labels;
		if (other.ruling.verdict > q.ruling.verdict)
			q = other;
	}
	q.labels |= labels;
	return consent_seek(&r->pump.consent, &q, &r->task, why);
}

static int connect_up(struct relay *r, struct error *why)
{
	struct span early = span_of(r->first + r->first_taken, r->first_len - r->first_taken);
	int result = route_advance(&r->route, why);

	if (result < 0)
		return result;
	/* The order may have changed since the address was dialled. */
	if (!route_is_allowed(&r->route, why))
		return -EACCES;
	result = pump_start(&r->pump, early, why);
	r->connected = result == 0;
	r->pump.frozen = r->connected; /* until judge_again() finds that its consent still holds */
	return result;
}

static int step(struct relay *r, struct error *why)
{
	if (r->phase != HEARING)
		egress_hear();
	if (r->pump.guest.socket.hung_up || egress.ended)
		return -EPIPE;
	if (r->phase > JUDGING && r->order_serial != egress.order_serial) {
		r->order_serial = egress.order_serial;
		if (!dial_may_reach(target_of(r), why))
			return -EACCES;
	}
	switch (r->phase) {
	case HEARING:
		return hear(r);
	case JUDGING:
		return judge(r, why);
	case PACING:
		return await_turn(r, why);
	case ASKING:
		return ask(r, why);
	case RESOLVING:
		return resolve(r, why);
	case CLEARING:
		return clear(r, why);
	default:
		return connect_up(r, why);
	}
}

static void refuse(struct relay *r, int result, const struct error *why)
{
	const struct target *t = target_of(r);
	struct ip_text address = ip_text(&t->address);
	const char *host = t->name[0] ? t->name : t->address.family ? address.text : NO_HOST;

	if (result == -EACCES && !r->pump.consent.refused)
		egress_report(host, t->port, why->text);
	if (result != -EPIPE)
		guest_say_why(&r->pump.guest, result == -EACCES ? RELAY_DENIED : RELAY_FAILED, why);
	egress_count_waste();
	part(r);
}

static void freeze_or_thaw(struct relay *r)
{
	struct pump *p = &r->pump;
	const struct link_question q = question_about(QUESTION_GO_ON, target_of(r), NULL, NULL);
	struct error why;
	int result = consent_seek(&p->consent, &q, &r->task, &why);

	p->frozen = result == -EINPROGRESS;
	if (result < 0 && !p->frozen)
		pump_cut(p, &why);
}

static void judge_again(struct relay *r)
{
	struct pump *p = &r->pump;
	bool is_new = r->order_serial != egress.order_serial;
	struct error why;

	if (!r->connected || !(is_new || p->frozen))
		return;
	r->order_serial = egress.order_serial;
	p->passage.order = egress.order;
	if (!is_new || (route_is_allowed(&r->route, &why) &&
			(!p->filter || filter_still_allowed(p->filter, &why)))) {
		if (p->phase == PUMP_OPEN)
			freeze_or_thaw(r);
		return;
	}
	fail(&why, 0, "cut, because the sandbox's network was changed: %s", why.text);
	pump_cut(p, &why);
}

static void check(struct pump *pump)
{
	egress_hear();
	if (egress.ended)
		pump_part(pump);
	else
		judge_again(container_of(pump, struct relay, pump));
}

static void run(struct task *task)
{
	struct relay *r = container_of(task, struct relay, task);
	struct error why;
	int result = 0;

	while (r->phase != PUMPING && (result = step(r, &why)) == 0)
		r->phase++;
	if (r->phase == HEARING && result == -EXDEV) {
		if (inward_start(watch_release(&r->pump.guest.socket), &r->request,
				 span_of(r->first + r->first_taken,
					 r->first_len - r->first_taken)) < 0)
			egress_count_waste();
		relay_free(r);
		return;
	}
	if (result < 0 && result != -EINPROGRESS)
		refuse(r, result, &why);
	if (r->phase != PUMPING)
		return;
	judge_again(r);
	pump_advance(&r->pump);
	if (r->pump.server.socket.fd < 0)
		count_out(r);
	if (r->pump.phase == PUMP_OVER)
		relay_free(r);
}

int relay_start(int fd)
{
	struct relay *r = relay_count < RELAYS_MAX ? calloc(1, sizeof(*r)) : NULL;

	if (!r) {
		close(fd);
		return -ENOMEM;
	}
	relay_count++;
	list_append(&relays, &r->node);
	task_init(&r->task, run);
	r->until_ms = loop_now_ms() + RELAY_WAIT_MS;
	task_wake(&r->task);

	int result = pump_init(&r->pump, fd, &r->task, check);

	if (result < 0)
		relay_free(r);
	return result;
}

void relays_wake(void)
{
	list_for_each(struct relay, r, &relays)
		task_wake(&r->task);
}

void relays_end(void)
{
	list_for_each(struct relay, r, &relays)
		relay_free(r);
}
