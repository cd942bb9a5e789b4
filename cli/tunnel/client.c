/* Every event runs run(), which derives from the state alone what to wait for, and until when. */
#include "cli/tunnel/client.h"

#include "cli/terminal/text.h"
#include "cli/tunnel/exchange.h"
#include "cli/tunnel/limits.h"
#include "cli/tunnel/request_log.h"
#include "cli/tunnel/splice.h"
#include "lib/ip.h"

#define COMPLAINT_GAP_MS (10 * 1000ULL)

enum client_state {
	CLIENT_IDLE,
	CLIENT_HEAD, /* a request has begun */
	CLIENT_EXCHANGE,
	CLIENT_RAW,
	CLIENT_CLOSING, /* drops input until the client closes too, or a reset could overtake the reply */
	CLIENT_CUTTING, /* resets, once what is queued has been sent */
};

struct client {
	struct list node;
	struct task task;
	struct leg *leg; /* NULL once it is over */
	enum client_state state;
	uint64_t since_ms;
	bool served, known, preview;
	struct ip_text address;
	struct message request;
	struct exchange x;
};

static const struct rules *rules;
static const struct tunnel_credential *server;
static bool logging;
/* The one that has been in its state for longest comes first. */
static struct list clients = { &clients, &clients };
static uint32_t client_count, preview_count;
static void (*drained)(void);

static void enter(struct client *c, enum client_state state)
{
	c->state = state;
	c->since_ms = task_now_ms();
	list_remove(&c->node);
	list_append(&clients, &c->node);
}

static bool is_busy(const struct client *c)
{
	return c->state == CLIENT_EXCHANGE || c->state == CLIENT_RAW;
}

static void end_exchange(struct client *c)
{
	if (logging)
		request_log(&c->x);
	exchange_done(&c->x);
	preview_count -= c->preview;
	c->preview = false;
	c->served = true;
	message_restart(&c->request);
}

static void client_free(struct client *c)
{
	if (is_busy(c)) {
		end_exchange(c);
		leg_reset(&c->leg);
	}
	leg_close(&c->leg);
	message_done(&c->request);
	list_remove(&c->node);
	task_free(&c->task, c);
	if (--client_count == 0 && drained)
		drained();
}

static void start_exchange(struct client *c, const struct refusal *refusal)
{
	struct refusal crowded;

	c->x = (struct exchange){ .rules = rules,
				  .client = c->leg,
				  .address = c->address.text,
				  .request = &c->request,
				  .last = drained || refusal };
	enter(c, CLIENT_EXCHANGE);
	if (refusal) {
		exchange_refuse(&c->x, refusal);
		return;
	}
	exchange_begin(&c->x);
	c->known |= c->x.verdict.caller == CALLER_HOLDER;
	c->preview = c->x.verdict.caller == CALLER_PREVIEW;
	preview_count += c->preview;
	if (c->preview && preview_count > tunnel_limits.clients / 2 && !c->x.outcome) {
		refuse(&crowded, 503, "overloaded",
		       "the tunnel already carries %u preview requests", tunnel_limits.clients / 2);
		exchange_refuse(&c->x, &crowded);
	}
}

/* A pipelined request waits until the reply before it has left. */
static bool move_head(struct client *c)
{
	struct error err;

	if (leg_unsent(c->leg) > 0)
		return false;
	if (c->leg->in.len == 0) {
		if (c->leg->ended || (drained && c->state == CLIENT_IDLE))
			leg_close(&c->leg);
		return false;
	}

	int r = message_parse(&c->request, &c->leg->in, &err);

	if (r < 0) {
		struct refusal refusal = exchange_bad_request(r, &err);

		start_exchange(c, &refusal);
	} else if (c->request.has_head) {
		start_exchange(c, NULL);
	} else if (c->state == CLIENT_IDLE) {
		enter(c, CLIENT_HEAD);
	}
	return true;
}

static bool move_exchange(struct client *c)
{
	struct exchange *x = &c->x;

	/* As at the node, a client that has stopped sending counts as gone. */
	if (!x->outcome && (c->leg->hung_up || c->leg->ended)) {
		leg_reset(&c->leg);
		return false;
	}
	c->known |= x->token_worked;
	if (!x->outcome)
		return exchange_move(x);
	if (x->outcome == EXCHANGE_UPGRADED) {
		enter(c, CLIENT_RAW);
		return true;
	}
	end_exchange(c);
	if (x->outcome == EXCHANGE_CLOSE)
		leg_finish(c->leg);
	enter(c, x->outcome == EXCHANGE_KEEP  ? CLIENT_IDLE :
		 x->outcome == EXCHANGE_CLOSE ? CLIENT_CLOSING :
						CLIENT_CUTTING);
	return true;
}

static bool move(struct client *c)
{
	bool moved = leg_move(c->leg);

	moved |= leg_move(c->x.node);
	switch (c->state) {
	case CLIENT_IDLE:
	case CLIENT_HEAD:
		return move_head(c) || moved;
	case CLIENT_EXCHANGE:
		return move_exchange(c) || moved;
	case CLIENT_RAW:
		moved |= splice_move(c->leg, c->x.node);
		return !splice_ended(&c->leg, &c->x.node) && moved;
	case CLIENT_CLOSING:
		buf_drop(&c->leg->in, c->leg->in.len);
		if (c->leg->ended && leg_unsent(c->leg) == 0 && (c->leg->finished || c->leg->error))
			leg_close(&c->leg);
		return moved;
	default:
		if (leg_unsent(c->leg) == 0)
			leg_reset(&c->leg);
		return moved;
	}
}

static uint64_t deadline_ms(const struct client *c)
{
	uint64_t wait_ms = c->known ? tunnel_limits.patience_ms : tunnel_limits.stranger_ms;
	const struct leg *leg = c->leg;

	if (c->state == CLIENT_RAW)
		return NEVER;
	if (leg_unsent(leg) > 0 && !leg->shaking)
		return leg->sent_ms + tunnel_limits.patience_ms;
	if (c->state == CLIENT_EXCHANGE)
		return NEVER;
	if (c->state == CLIENT_HEAD)
		return c->since_ms + tunnel_limits.stranger_ms;

	uint64_t since_ms = leg->shaking ? c->since_ms : MAX(c->since_ms, leg->sent_ms);

	/* Longer than the SDKs keep a connection, or a request could cross our close. */
	if (c->state == CLIENT_IDLE)
		return since_ms + (c->served ? tunnel_limits.patience_ms : wait_ms);
	/* Some clients read the reply only once they have sent all of their upload. */
	return MIN(since_ms + wait_ms, MAX(since_ms, leg->read_ms) + tunnel_limits.stranger_ms);
}

static void expire(struct client *c)
{
	struct refusal refusal;

	if (leg_unsent(c->leg) > 0) {
		leg_reset(&c->leg);
	} else if (c->state == CLIENT_HEAD) {
		refuse(&refusal, 408, "request_timeout", "the headers took over %u ms",
		       tunnel_limits.stranger_ms);
		start_exchange(c, &refusal);
	} else {
		leg_close(&c->leg);
	}
}

static void run(struct task *task)
{
	struct client *c = container_of(task, struct client, task);
	bool moved = true;

	for (int round = 0; round < TASK_ROUNDS && moved && c->leg; round++)
		moved = move(c);
	if (c->leg && task_now_ms() >= deadline_ms(c)) {
		expire(c);
		moved = true;
	}
	if (!c->leg) {
		client_free(c);
		return;
	}
	if (c->state == CLIENT_IDLE && !moved)
		leg_trim(c->leg);
	leg_watch(c->leg);
	leg_watch(c->x.node);

	uint64_t due_ms = c->state == CLIENT_EXCHANGE ? exchange_due_ms(&c->x) : NEVER;

	task_due(task, moved ? 0 : MIN(due_ms, deadline_ms(c)));
}

/* The stranger that has waited longest and is getting no reply; or else someone who is idle. */
static bool evict(void)
{
	struct client *victim = NULL;

	list_for_each(struct client, c, &clients) {
		bool spare = c->known ? !is_busy(c) && leg_unsent(c->leg) == 0 :
					!is_busy(c) || !c->x.status;

		if (spare && (!victim || (victim->known && !c->known)))
			victim = c;
	}
	if (victim)
		client_free(victim);
	return victim;
}

static void complain(const char *why)
{
	static uint64_t next_ms;

	if (task_now_ms() < next_ms)
		return;
	next_ms = task_now_ms() + COMPLAINT_GAP_MS;
	say("refused a connection: %s", why);
}

void clients_accept(int fd, const char *address)
{
	struct error err = { "out of memory" };
	struct client *c = NULL;

	if (client_count >= tunnel_limits.clients && !evict())
		fail(&err, 0, "all %u are busy", tunnel_limits.clients);
	else
		c = calloc(1, sizeof(*c));
	if (!c)
		close(fd);
	if (!c || leg_new(fd, server->config, NULL, &c->task, &c->leg, &err) < 0) {
		complain(err.text);
		free(c);
		return;
	}
	snprintf(c->address.text, sizeof(c->address.text), "%s", address);
	message_init(&c->request, HTTP_REQUEST);
	task_init(&c->task, run);
	task_due(&c->task, 0);
	list_init(&c->node);
	client_count++;
	enter(c, CLIENT_IDLE);
}

void clients_open(const struct rules *new_rules, const struct tunnel_credential *new_server,
		  bool log_requests)
{
	rules = new_rules;
	server = new_server;
	logging = log_requests;
}

void clients_drain(void (*done)(void))
{
	drained = done;
	list_for_each(struct client, c, &clients) {
		c->x.last = true;
		task_due(&c->task, 0);
	}
	if (client_count == 0)
		done();
}
