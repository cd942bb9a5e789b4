#include "supervisor/egress/inward.h"

#include "supervisor/egress/dns.h"
#include "supervisor/egress/egress.h"
#include "supervisor/egress/pump.h"
#include "supervisor/egress/relay.h"

/* The broker drops an answer that the link has no room for, and one that restarts gives none. */
#define ASK_AGAIN_MS 500
#define INWARDS_MAX RELAY_STREAMS_MAX

struct inward {
	struct list node;
	struct task task;
	uint64_t from_ms;
	struct pump pump; /* unused while it waits */
	size_t early_len;
	uint8_t early[];
};

/* Only the first that waits asks, so that the link's small buffer holds the answer. */
static struct list waiting = { &waiting, &waiting }, served = { &served, &served };
static size_t count;
static uint64_t ask_from_ms;
static struct pace opens;

static struct inward *first_waiting(void)
{
	return list_empty(&waiting) ? NULL : container_of(waiting.next, struct inward, node);
}

static void stop_waiting(struct inward *in)
{
	list_remove(&in->node);
	list_append(&served, &in->node);
	task_wake(&in->task);
	if (first_waiting())
		task_wake(&first_waiting()->task);
}

static void inward_free(struct inward *in)
{
	pump_done(&in->pump);
	task_done(&in->task);
	list_remove(&in->node);
	count--;
	free(in);
}

static void answer(struct inward *in, const struct relay_msg *m)
{
	guest_say(&in->pump.guest, m);
	pump_part(&in->pump);
	room_done(&in->pump.room);
	stop_waiting(in);
}

static void turn_down(struct inward *in, enum relay_msg_type type, const char *why)
{
	struct relay_msg m = { .type = type };

	strncpy(m.why, why, sizeof(m.why) - 1);
	egress_count_waste();
	answer(in, &m);
}

static void await_answer(struct inward *in)
{
	static const struct link_msg call = { .type = LINK_CALL };

	if (in->pump.guest.socket.hung_up ||
	    task_reached(&in->task, in->from_ms + INWARD_WAIT_MS)) {
		turn_down(in, RELAY_FAILED, "the node's broker did not answer");
	} else if (in == first_waiting() &&
		   task_reached(&in->task, MAX(in->from_ms, ask_from_ms))) {
		egress_tell(&call);
		ask_from_ms = loop_now_ms() + ASK_AGAIN_MS;
		task_wake_at(&in->task, ask_from_ms);
	}
}

static void run(struct task *task)
{
	struct inward *in = container_of(task, struct inward, task);

	if (in->pump.phase == PUMP_UNUSED)
		await_answer(in);
	pump_advance(&in->pump);
	if (in->pump.phase == PUMP_OVER)
		inward_free(in);
}

static int join(struct inward *in, int fd, struct error *why)
{
	struct pump *p = &in->pump;
	int r = server_start_local(&p->server, fd, &p->passage.server, &in->task);

	if (r < 0)
		return fail(why, r, "watch the stream to the gateway: %s", strerror(-r));
	return room_init(&p->room, &p->guest.socket, &p->server.socket, why) ?:
		       pump_start(p, span_of(in->early, in->early_len), why);
}

void inward_answered(const struct link_msg *m, int fd)
{
	struct inward *in = first_waiting();
	cleanup_close int stream = fd;
	struct error why;

	ask_from_ms = 0;
	if (!in)
		return;
	if (stream < 0)
		turn_down(in, m->called.denied ? RELAY_DENIED : RELAY_FAILED, m->called.why);
	else if (join(in, take_fd(&stream), &why) < 0)
		turn_down(in, RELAY_FAILED, why.text);
	else
		stop_waiting(in);
}

bool inward_is_meant(const struct relay_msg *first)
{
	const char *host = first->type == RELAY_OPEN ? first->open.host : first->look_up.name;
	char name[HOST_NAME_SIZE];
	struct error unused;

	return host_name_parse(span_text(host), name, &unused) == 0 &&
	       strcmp(name, INWARD_HOST) == 0;
}

/* The name is there for every sandbox, so that one that may have no children is told why. */
static void begin(struct inward *in, const struct relay_msg *first)
{
	uint64_t now_ms = loop_now_ms();
	struct error why;

	if (pace_when(&opens, 1, INWARD_OPENS_PER_S, now_ms) > now_ms + RELAY_PACE_WAIT_MS) {
		fail(&why, 0, "a sandbox may start %d connections to it a second",
		     INWARD_OPENS_PER_S);
		turn_down(in, RELAY_DENIED, why.text);
		return;
	}
	in->from_ms = pace_take(&opens, 1, INWARD_OPENS_PER_S, now_ms);
	if (first->type == RELAY_LOOK_UP) {
		bool found = dns_is_address_type(first->look_up.record_type);

		answer(in, &(struct relay_msg){ found ? RELAY_FOUND : RELAY_NO_NAME, .data = {} });
	} else if (first->open.port != INWARD_PORT) {
		turn_down(in, RELAY_DENIED, "the node is reached there at " INWARD_URL " alone");
	}
}

/* It is the broker that judges each request. */
static void check_nothing(struct pump *pump)
{
	(void)pump;
}

int inward_start(int fd, const struct relay_msg *first, struct span early)
{
	struct inward *in = count < INWARDS_MAX ? calloc(1, sizeof(*in) + early.len) : NULL;

	if (!in) {
		close(fd);
		return -ENOMEM;
	}
	count++;
	list_append(&waiting, &in->node);
	task_init(&in->task, run);
	task_wake(&in->task);
	memcpy(in->early, early.data, in->early_len = early.len);

	int r = pump_init(&in->pump, fd, &in->task, check_nothing);

	in->pump.inward = true;
	in->pump.passage.target = (struct target){ .name = INWARD_HOST, .port = INWARD_PORT };
	if (r < 0)
		inward_free(in);
	else
		begin(in, first);
	return r;
}

void inwards_end(void)
{
	list_for_each(struct inward, in, &waiting)
		inward_free(in);
	list_for_each(struct inward, in, &served)
		inward_free(in);
	ask_from_ms = 0;
	opens = (struct pace){ 0 };
}
