/* GET /v1/node: the broker's account of the node, as JSON. */
#include "lib/clock.h"
#include "supervisor/gateway/call/broker_link.h"
#include "supervisor/gateway/node/node_json.h"
#include "supervisor/gateway/routes.h"

struct node_query {
	struct handler handler;
	struct ask ask;
	struct conn *conn;
};

static void on_abort(struct handler *h, const struct problem *problem)
{
	struct node_query *q = container_of(h, struct node_query, handler);

	ask_cancel(&q->ask);
	if (problem)
		conn_send_problem(q->conn, problem);
	free(q);
}

static void on_refused(struct ask *ask, const struct problem *problem)
{
	on_abort(&container_of(ask, struct node_query, ask)->handler, problem);
}

static void on_answered(struct ask *ask, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct node_query *q = container_of(ask, struct node_query, ask);
	cleanup_json json_t *value = node_json(&answer->node, answer->warning, realtime_ms());

	(void)fds;
	conn_send_json(q->conn, value);
	free(q);
}

void route_node(const struct visit *v)
{
	struct conn *c = v->conn;
	struct node_query *q = malloc(sizeof(*q));
	struct problem problem;

	if (!q) {
		problem_no_memory(&problem);
		conn_send_problem(c, &problem);
		return;
	}
	*q = (struct node_query){
		.handler = { .abort = on_abort },
		.ask = { .type = BROKER_ASK_NODE,
			 .peer = v->peer,
			 .answered = on_answered,
			 .refused = on_refused },
		.conn = c,
	};
	conn_attach(c, &q->handler);
	if (ask_start(&q->ask, &problem) < 0)
		on_abort(&q->handler, &problem);
}
