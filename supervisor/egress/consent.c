#include "supervisor/egress/consent.h"

#include <stdio.h>

#include "supervisor/egress/egress.h"

static struct list waiting = { &waiting, &waiting };
static uint64_t last_id;

struct link_question question_about(enum question_kind kind, const struct target *target,
				    const char *method, const char *path)
{
	const struct egress_order *order = egress.order;
	struct link_question q = {
		.kind = kind,
		.address = target->address,
		.port = target->port,
		.ruling = order_ruling(order, target, method, path),
		.labels = method ? 0 : policy_host_labels(&order->authority, target),
		.heeds_labels = !method,
	};

	memcpy(q.name, target->name, sizeof(q.name));
	if (method) {
		snprintf(q.method, sizeof(q.method), "%s", method);
		q.path = span_of(path, MIN(strlen(path), QUESTION_PATH_MAX));
		q.cut = path[q.path.len];
	}
	return q;
}

bool consent_lacks_approval(const struct consent *c, const struct link_question *q)
{
	return (q->ruling.verdict == VERDICT_ASK && !c->approved) ||
	       (q->heeds_labels && (egress.order->labels | q->labels) == LABELS_ALL &&
		!c->approved_with_both);
}

/* The order has a label before the sandbox's volumes do, so only an answer counts for a host's. */
static bool lacks_anything(const struct consent *c, const struct link_question *q)
{
	bool is_recorded = q->kind == QUESTION_CONNECT || q->secrets.len > 0;

	return consent_lacks_approval(c, q) || (q->labels & ~c->labels) ||
	       (egress.order->records && is_recorded && !c->recorded);
}

static void close_question(struct consent *c)
{
	list_remove(&c->node);
	c->id = 0;
}

/* If the broker misses this, its answer finds nobody. */
static void withdraw(struct consent *c)
{
	if (!c->id)
		return;
	if (c->sent)
		egress_tell(&(struct link_msg){ .type = LINK_WITHDRAW, .id = c->id });
	close_question(c);
}

static void open_question(struct consent *c, const struct link_question *q, struct task *task)
{
	c->id = ++last_id;
	c->task = task;
	c->sent = false;
	c->until_ms = loop_now_ms() + CONSENT_WAIT_MS;
	c->asked_verdict = q->ruling.verdict;
	c->asked_labels = q->labels;
	list_append(&waiting, &c->node);
}

static void send_question(struct consent *c, const struct link_question *q)
{
	struct link_msg m = { .type = LINK_QUESTION, .id = c->id, .question = *q };

	if (c->approved)
		m.question.ruling.verdict = VERDICT_ALLOW;
	m.question.heeds_labels &= !c->approved_with_both;
	c->sent = egress_tell(&m) == 0;
}

/* A new order may have given the request other secrets than those on record. */
static int note_secrets(struct consent *c, struct span secrets)
{
	if (span_equal(buf_span(&c->secrets), secrets))
		return 0;
	withdraw(c);
	c->recorded = false;
	buf_done(&c->secrets);
	c->secrets = BUF_INIT(QUESTION_SECRETS_MAX);
	return secrets.len > 0 ? buf_put(&c->secrets, secrets.data, secrets.len) : 0;
}

int consent_seek(struct consent *c, const struct link_question *q, struct task *task,
		 struct error *why)
{
	if (c->refused)
		return fail(why, -EACCES, "%s", c->why.text);
	if (note_secrets(c, q->secrets) < 0)
		return fail(why, -EIO, "there is no memory to ask the node");

	bool lacks = lacks_anything(c, q);

	if (!lacks || c->asked_verdict != q->ruling.verdict || c->asked_labels != q->labels)
		withdraw(c);
	if (!lacks)
		return 0;
	if (!c->id)
		open_question(c, q, task);
	if (!c->sent)
		send_question(c, q);
	if (!task_reached(task, c->until_ms))
		return -EINPROGRESS;
	withdraw(c);
	return fail(why, -EIO, "the node did not say in %d s whether it may go ahead",
		    CONSENT_WAIT_MS / 1000);
}

void consent_done(struct consent *c)
{
	withdraw(c);
	buf_done(&c->secrets);
	*c = (struct consent){ .id = 0 };
}

static void take_answer(struct consent *c, const struct link_answer *answer)
{
	task_wake(c->task);
	if (answer->verdict == VERDICT_ASK) {
		c->until_ms = NEVER;
		return;
	}
	close_question(c);
	c->refused = answer->verdict == VERDICT_DENY;
	if (c->refused) {
		fail(&c->why, 0, "%s", answer->why);
		return;
	}
	c->recorded = true;
	c->approved |= answer->approved && c->asked_verdict == VERDICT_ASK;
	c->approved_with_both |= answer->with_both;
	c->labels |= c->asked_labels;
}

void consents_hear(uint64_t id, const struct link_answer *answer)
{
	list_for_each(struct consent, c, &waiting)
		if (c->id == id)
			take_answer(c, answer);
}

void consents_relink(void)
{
	list_for_each(struct consent, c, &waiting) {
		c->sent = false;
		c->until_ms = MIN(c->until_ms, loop_now_ms() + CONSENT_WAIT_MS);
	}
	consents_resend();
}

void consents_resend(void)
{
	list_for_each(struct consent, c, &waiting)
		if (!c->sent)
			task_wake(c->task);
}
