/* GET /metrics for Prometheus, and GET /v1/health for a load balancer. */
#include "lib/clock.h"
#include "lib/linux/sealed.h"
#include "lib/text/json_strings.h"
#include "supervisor/gateway/call/call.h"
#include "supervisor/gateway/node/metrics_text.h"
#include "supervisor/gateway/tally.h"

#define BODY_MAX KIB

enum {
	HEALTH,
	METRICS
};

struct monitor_call {
	struct call call;
	uint8_t question[sizeof(struct figures_question)];
};

static void begin(struct call *c, json_t *body)
{
	uint8_t *room = ((struct monitor_call *)c)->question;
	const struct figures_question q = { .all = c->visit.variant == METRICS };
	struct buf bytes = { room, 0, sizeof(q), room, sizeof(q) };

	(void)body;
	wire_encode(figures_question_fields, &q, &bytes);
	if (q.all)
		tally_flush();
	c->ask.type = BROKER_ASK_FIGURES;
	c->ask.body = buf_span(&bytes);
	call_ask(c);
}

static int tell_metrics(struct call *c, enum health health, int sealed)
{
	cleanup_buf struct buf bytes = BUF_INIT(FIGURES_BYTES_MAX);
	cleanup_buf struct buf text = BUF_INIT(METRICS_BYTES_MAX);
	static struct figures f;
	int r = sealed_read(sealed, &bytes);

	r = r ?: wire_decode(figures_fields, &f, buf_span(&bytes));
	r = r ?: metrics_text(&f, health, realtime_ms(), &text);
	if (r == 0)
		call_send(c, &(struct http_reply){ .status = 200, .type = METRICS_TYPE },
			  buf_span(&text), true);
	return r;
}

/* A node that should get no work is no refusal, so it is not sent or counted as a problem. */
static void tell_health(struct call *c, const struct figures_answer *a)
{
	bool well = a->health == HEALTH_OK;

	call_reply(c, well ? 200 : 503,
		   json_pack("{s:s,s:o*}", "status", health_name(a->health), "message",
			     well ? NULL : text_json(a->why)));
}

static void granted(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct figures_answer a;
	int r = wire_decode(figures_answer_fields, &a, answer->body);

	if (r == 0 && c->visit.variant == HEALTH)
		tell_health(c, &a);
	else if (r == 0)
		r = fds->count == 1 ? tell_metrics(c, a.health, fds->fd[0]) : -EBADMSG;
	if (r == -ENOMEM)
		call_no_memory(c);
	else if (r < 0)
		call_misanswered(c);
}

static void route_monitor(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct monitor_call),
		.json_max = BODY_MAX,
		.begin = begin,
		.granted = granted,
	};

	call_start(v, &kind);
}

const struct route monitor_routes[] = {
	{ "GET", "/v1/health", route_monitor, DIALECT_V1, HEALTH },
	{ "GET", "/metrics", route_monitor, DIALECT_V1, METRICS },
	{ 0 },
};
