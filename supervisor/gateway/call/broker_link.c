#include "supervisor/gateway/call/broker_link.h"

#include "lib/log.h"
#include "lib/policy/judge.h"
#include "supervisor/gateway/call/ask_form.h"
#include "supervisor/gateway/call/fate.h"
#include "supervisor/gateway/call/review.h"
#include "supervisor/gateway/limits.h"
#include "supervisor/gateway/routes.h"
#include "supervisor/gateway/watch.h"

#define CANCELS_MAX (64 * KIB)
#define OUTCOMES_BYTES_MAX (4 * MIB)
#define ASK_COUNT_MAX ((1ULL << ASK_COUNT_BITS) - 1)

struct unsent_outcome {
	struct list node;
	struct peer peer;
	size_t len;
	uint8_t body[];
};

static struct {
	int fd;
	struct watch *watch; /* NULL while there is no broker */
	uv_timer_t timer;
	uint64_t number; /* of the link */
	uint64_t asked;
	/* Both are oldest first, and all that were sent are older than all that were not. */
	struct list sent, unsent;
	struct buf cancels;   /* ids that the channel had no room for yet */
	struct list outcomes; /* likewise */
	size_t outcomes_bytes;
} broker;

static bool is_about_storage(const struct ask *ask)
{
	return ask->type == BROKER_ASK_STORAGE || ask->type == BROKER_ASK_TEMPLATE;
}

/* A use may wait for a save or a resume, and a create may be of a checkpoint. */
static uint32_t patience_ms(const struct ask *ask)
{
	bool may_wait_for_disk = is_about_storage(ask) || ask->type == BROKER_ASK_USE ||
				 ask->type == BROKER_ASK_CREATE ||
				 (ask->mounts && ask->mounts->count > 0);

	return may_wait_for_disk ? limits.storage_ms : limits.broker_ms;
}

static void on_ready(uv_poll_t *poll, int status, int events);
static void on_timer(uv_timer_t *timer);

static struct ask *oldest(void)
{
	struct list *asks = list_empty(&broker.sent) ? &broker.unsent : &broker.sent;

	return list_empty(asks) ? NULL : container_of(asks->next, struct ask, node);
}

static void forget(struct ask *ask)
{
	list_remove(&ask->node);
	ask->id = 0;
}

static int send_cancel(void)
{
	struct broker_msg m;

	m.type = BROKER_CANCEL;
	memcpy(&m.id, broker.cancels.data, sizeof(m.id));

	int r = channel_send(broker.fd, broker_msg_fields, &m, NULL);

	if (r == 0)
		buf_drop(&broker.cancels, sizeof(m.id));
	return r;
}

static void drop_outcome(struct unsent_outcome *o)
{
	broker.outcomes_bytes -= sizeof(*o) + o->len;
	list_remove(&o->node);
	free(o);
}

static int send_outcome(struct unsent_outcome *o)
{
	struct broker_msg m;

	m.type = BROKER_OUTCOME;
	m.id = broker.number << ASK_COUNT_BITS;
	m.peer = o->peer;
	m.body = span_of(o->body, o->len);

	int r = channel_send(broker.fd, broker_msg_fields, &m, NULL);

	if (r == 0)
		drop_outcome(o);
	return r;
}

static int send_ask(struct ask *ask)
{
	bool has_recipe = ask->type == BROKER_ASK_TEMPLATE &&
			  ask->library->action == TEMPLATE_BUILD_START;
	const struct channel_fds fds = { { ask->recipe }, has_recipe };
	struct broker_msg m;

	ask_word(ask, &m);

	int r = channel_send(broker.fd, broker_msg_fields, &m, &fds);

	if (r == 0) {
		ask->sent = true;
		list_remove(&ask->node);
		list_append(&broker.sent, &ask->node);
	}
	return r;
}

/* A broker that has gone is noticed by reading, so every failure here just means "later". */
static void send_waiting(void)
{
	int r = 0;

	if (!broker.watch)
		return;
	while (r == 0 && broker.cancels.len > 0)
		r = send_cancel();
	list_for_each(struct unsent_outcome, o, &broker.outcomes)
		r = r ?: send_outcome(o);
	while (r == 0 && !list_empty(&broker.unsent))
		r = send_ask(container_of(broker.unsent.next, struct ask, node));
	watch_set(broker.watch, UV_READABLE | (r < 0 ? UV_WRITABLE : 0), on_ready);
}

static void free_watch(uv_handle_t *handle)
{
	free(container_of(handle, struct watch, poll));
}

static void disconnect(void)
{
	struct problem problem;

	if (!broker.watch)
		return;
	uv_close((uv_handle_t *)&broker.watch->poll, free_watch);
	broker.watch = NULL;
	close_fd(&broker.fd);
	buf_done(&broker.cancels);
	for (struct ask *ask; (ask = oldest());) {
		problem_set(&problem, PROBLEM_NOT_READY, "the node's broker restarted; %s",
			    is_about_storage(ask) ? "this was either done whole or not at all" :
						    "nothing was run");
		forget(ask);
		ask->refused(ask, &problem);
	}
	fates_lose_broker();
}

static struct ask *find(uint64_t id)
{
	for (struct list *node = broker.sent.next; node != &broker.sent; node = node->next)
		if (container_of(node, struct ask, node)->id == id)
			return container_of(node, struct ask, node);
	return NULL;
}

static void hold(struct ask *ask, const struct broker_msg *m)
{
	ask->deadline_ms = uv_now(broker.timer.loop) + patience_ms(ask) +
			   MIN(m->held.left_ms, APPROVAL_TIMEOUT_MAX_MS);
	if (ask->held)
		ask->held(ask, m);
}

static void deliver(struct ask *ask, const struct broker_msg *m, struct channel_fds *fds)
{
	struct problem problem;

	forget(ask);
	if (ask_is_answered_by(ask, m, fds->count)) {
		ask->answered(ask, m, fds);
		return;
	}
	problem_of_refusal(&problem, m);
	ask->refused(ask, &problem);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
	cleanup_fds struct channel_fds fds = { .count = 0 };
	struct broker_msg m;
	int r = -EAGAIN;

	if (watch_events(container_of(poll, struct watch, poll), status, events) & UV_READABLE)
		r = channel_receive(broker.fd, broker_msg_fields, &m, &fds);

	/* An answer with no asker crossed a cancellation. Closing its lease ends the sandbox. */
	struct ask *ask = r == 0 ? find(m.id) : NULL;

	if (ask && m.type == BROKER_HELD)
		hold(ask, &m);
	else if (ask)
		deliver(ask, &m, &fds);
	else if (r == 0 && m.type == BROKER_GUEST && m.peer.guest[0] && fds.count == 1)
		conn_open_guest(poll->loop, take_fd(&fds.fd[0]), &m.peer, route_request);
	else if (r == 0 && m.type == BROKER_REVIEW)
		reviews_start(m.peer.tenant);
	else if (r == 0 && m.type == BROKER_ENDED)
		fates_hear(m.ended.sandbox, m.ended.why);
	else if (r == -EPIPE)
		disconnect();
	else if (r < 0 && r != -EAGAIN)
		log_line("read from the broker: %s", strerror(-r));
	send_waiting();
}

/* The timer may be early, as it is not put off when an ask is answered. */
static void wake_for(const struct ask *ask)
{
	uint64_t now = uv_now(broker.timer.loop), wait_ms = MAX(ask->deadline_ms, now) - now;

	if (!uv_is_active((uv_handle_t *)&broker.timer) ||
	    wait_ms < uv_timer_get_due_in(&broker.timer))
		uv_timer_start(&broker.timer, on_timer, wait_ms, 0);
}

static struct ask *soonest_due(struct list *asks, struct ask *soonest)
{
	list_for_each(struct ask, ask, asks)
		if (!soonest || ask->deadline_ms < soonest->deadline_ms)
			soonest = ask;
	return soonest;
}

static void on_timer(uv_timer_t *timer)
{
	struct problem problem;
	struct ask *ask;

	while ((ask = soonest_due(&broker.unsent, soonest_due(&broker.sent, NULL))) &&
	       ask->deadline_ms <= uv_now(timer->loop)) {
		problem_set(&problem, PROBLEM_NOT_READY,
			    "the node's broker did not answer within %u ms", patience_ms(ask));
		ask_cancel(ask);
		ask->refused(ask, &problem);
	}
	if (ask)
		wake_for(ask);
}

int ask_start(struct ask *ask, struct problem *problem)
{
	if (!broker.watch)
		return problem_set(problem, PROBLEM_NOT_READY, "the node's broker is starting");
	if (ask_check_size(ask, problem) < 0)
		return -EINVAL;
	ask->id = broker.number << ASK_COUNT_BITS | (broker.asked++ % ASK_COUNT_MAX + 1);
	ask->deadline_ms = uv_now(broker.timer.loop) + patience_ms(ask);
	ask->sent = false;
	list_append(&broker.unsent, &ask->node);
	send_waiting();
	wake_for(ask);
	return 0;
}

void ask_cancel(struct ask *ask)
{
	if (ask->id == 0)
		return;
	/* If this is lost, the broker answers in the end, and that answer is dropped. */
	if (ask->sent)
		buf_put(&broker.cancels, &ask->id, sizeof(ask->id));
	forget(ask);
	send_waiting();
}

void ask_retract(uint64_t id)
{
	/* If this is lost, the broker gives up waiting in the end. */
	if (broker.watch)
		buf_put(&broker.cancels, &id, sizeof(id));
	send_waiting();
}

/* One that is lost leaves its operation's record without a result. */
void broker_link_tell_outcome(const struct peer *peer, struct span body)
{
	size_t bytes = sizeof(struct unsent_outcome) + body.len;
	struct unsent_outcome *o = bytes <= OUTCOMES_BYTES_MAX - broker.outcomes_bytes ?
					   malloc(bytes) :
					   NULL;

	if (!o)
		return;
	o->peer = *peer;
	o->len = body.len;
	memcpy(o->body, body.data, body.len);
	list_append(&broker.outcomes, &o->node);
	broker.outcomes_bytes += bytes;
	send_waiting();
}

int broker_link_tell_tally(struct span body)
{
	struct broker_msg m;

	m.type = BROKER_TALLY;
	m.id = broker.number << ASK_COUNT_BITS;
	m.body = body;
	return broker.watch ? channel_send(broker.fd, broker_msg_fields, &m, NULL) : -ENOTCONN;
}

void broker_link_replace(int fd, uint32_t number)
{
	struct watch *watch = calloc(1, sizeof(*watch));

	disconnect();

	int r = watch ? uv_poll_init(broker.timer.loop, &watch->poll, fd) : UV_ENOMEM;

	if (r < 0) {
		log_line("watch the broker's channel: %s", uv_strerror(r));
		free(watch);
		close(fd);
		return;
	}
	broker.fd = fd;
	broker.number = number;
	broker.watch = watch;
	reviews_resume();
	send_waiting();
}

void broker_link_init(uv_loop_t *loop)
{
	broker.fd = -1;
	broker.cancels = BUF_INIT(CANCELS_MAX);
	list_init(&broker.sent);
	list_init(&broker.unsent);
	list_init(&broker.outcomes);
	uv_timer_init(loop, &broker.timer);
}

void broker_link_done(void)
{
	disconnect();
	list_for_each(struct unsent_outcome, o, &broker.outcomes)
		drop_outcome(o);
	uv_close((uv_handle_t *)&broker.timer, NULL);
}
