#include "supervisor/broker/questions.h"

#include "lib/msg/figures_msg.h"
#include "supervisor/broker/drain.h"
#include "supervisor/broker/figures.h"
#include "supervisor/broker/tell.h"

enum subject {
	OF_STATUS,
	OF_HEALTH,
	OF_METRICS
};

struct question {
	struct list node;
	enum subject subject;
	uint64_t id;
	struct peer peer;
	uint64_t token; /* of the question that core must answer first */
};

static void forget(struct broker *b, struct question *question)
{
	list_remove(&question->node);
	b->questions.count--;
	free(question);
}

static void answer_question(struct broker *b, const struct question *question)
{
	static struct broker_msg m = { .type = BROKER_NODE };
	const struct operation op = { .kind = OPERATION_NODE, .peer = &question->peer };

	if (question->subject != OF_STATUS) {
		figures_answer(b, question->id, &question->peer, question->subject == OF_METRICS);
		return;
	}
	if (!permit(b, question->id, &op))
		return;
	m.id = question->id;
	m.node = b->node;
	drain_describe(b, &m.node);
	memcpy(m.warning, b->audit->trouble.text, sizeof(m.warning));
	tell_gateway(b, &m, NULL);
}

static void ask(struct broker *b, const struct broker_msg *m, enum subject subject)
{
	/* The answer to a question already asked is too old, so it needs the next. */
	struct question question = {
		.subject = subject, .id = m->id, .peer = m->peer, .token = b->asked + 1
	};
	struct question *kept = b->questions.count < QUEUE_MAX ? malloc(sizeof(*kept)) : NULL;

	if (!kept) {
		answer_question(b, &question);
		return;
	}
	*kept = question;
	list_append(&b->questions.list, &kept->node);
	b->questions.count++;
}

void questions_ask_node(struct broker *b, const struct broker_msg *m)
{
	ask(b, m, OF_STATUS);
}

void questions_ask_figures(struct broker *b, const struct broker_msg *m)
{
	struct figures_question q;
	bool all = wire_decode(figures_question_fields, &q, m->body) == 0 && q.all;

	ask(b, m, all ? OF_METRICS : OF_HEALTH);
}

void questions_ask_admin(struct broker *b, const struct broker_msg *m)
{
	static struct broker_msg answer = { .type = BROKER_ADMIN };
	static struct core_msg order = { .type = CORE_ADMIN };
	cleanup_fds struct channel_fds gateway = { .count = 0 };
	cleanup_fds struct channel_fds server = { .count = 0 };
	struct refusal obstacle;
	struct operation op = { .kind = OPERATION_ADMIN,
				.peer = &m->peer,
				.action = m->admin.action,
				.detail = m->admin.detail[0] ? m->admin.detail : NULL };

	if (!admin_streams_open(&b->streams, &gateway, &server, &obstacle))
		op.obstacle = &obstacle;
	if (!permit(b, m->id, &op))
		return;
	order.admin.action = m->admin.action;
	order.admin.peer = m->peer;
	if (drain_serves(m->admin.action))
		drain_serve(b, m, server.fd[0]);
	else
		tell_core(b, &order, &server);
	close_fd(&server.fd[0]);
	answer.id = m->id;
	tell_gateway(b, &answer, &gateway);
}

void questions_ask_core(struct broker *b)
{
	static struct core_msg m = { .type = CORE_ASK_STATUS };

	m.status.token = ++b->asked;
	tell_core(b, &m, NULL);
}

void questions_answer(struct broker *b, uint64_t token)
{
	b->answered = MAX(b->answered, token);
	list_for_each(struct question, question, &b->questions.list) {
		if (question->token <= b->answered) {
			answer_question(b, question);
			forget(b, question);
		}
	}
}

void questions_drop_gateway(struct broker *b)
{
	list_for_each(struct question, question, &b->questions.list)
		if (!gateway_is_there(b, question->id))
			forget(b, question);
}
