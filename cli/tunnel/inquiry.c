#include "cli/tunnel/inquiry.h"

#include "cli/tunnel/limits.h"
#include "cli/tunnel/message.h"
#include "cli/tunnel/pool.h"
#include "lib/sandbox.h"
#include "lib/text/http_text.h"

#define REQUEST_MAX (512 * KIB)
#define ANSWER_MAX (33 * MIB)

struct inquiry {
	struct list node;
	struct task task;
	struct inquiries *all; /* NULL once it is forgotten */
	size_t place;
	bool for_stranger, is_head, is_over;
	uint64_t end_ms;
	struct buf request, body;
	struct wish wish;
	struct leg *leg;
	struct message reply;
};

/* A request that needs no key can cost a question to every node. */
static uint32_t strangers_count;

static int put_request(struct buf *out, const struct question *q, const char *minted)
{
	cleanup_buf struct buf body = BUF_INIT(REQUEST_MAX);
	int r = q->body ? json_put(&body, q->body) : 0;

	r = r ?: line_put(out, "%s %s HTTP/1.1\r\nHost: kiln", q->method, q->target);
	if (r == 0 && minted[0])
		r = line_put(out, CALLER_HEADER ": %s", minted);
	if (r == 0 && q->token)
		r = line_put(out, "X-Access-Token: %s", q->token);
	if (r == 0 && q->body)
		r = line_put(out, "Content-Type: application/json\r\nContent-Length: %zu",
			     body.len);
	return r ?: buf_put(out, "\r\n", 2) ?: buf_put(out, body.data, body.len);
}

/* why is NULL if the reply is complete. */
static void conclude(struct inquiry *q, const char *why)
{
	struct inquiries *all = q->all;
	struct heard heard = { .why = why };

	q->is_over = true;
	list_remove(&q->node);
	if (!all)
		return;
	if (!why) {
		heard.status = q->reply.status;
		heard.body = json_loadb((const char *)q->body.data, q->body.len, JSON_ALLOW_NUL,
					NULL);
		heard.more = message_header(&q->reply, "X-Next-Token");
	}
	all->hear(all, q->place, &heard);
	json_decref(heard.body);
}

static bool take_leg(struct inquiry *q)
{
	if (q->wish.failed)
		conclude(q, q->wish.why.text);
	if (!q->wish.leg)
		return false;
	q->leg = q->wish.leg;
	q->wish = (struct wish){};
	q->reply.answers_head = q->is_head;
	leg_put(q->leg, buf_span(&q->request));
	return true;
}

static bool move(struct inquiry *q)
{
	struct error err;

	if (!q->leg)
		return take_leg(q);

	bool moved = leg_move(q->leg);

	if (message_parse(&q->reply, &q->leg->in, &err) < 0) {
		conclude(q, err.text);
	} else if (buf_put(&q->body, q->reply.body.data, q->reply.body.len) < 0) {
		conclude(q, "its answer is too long");
	} else if (q->reply.complete && q->reply.status < HTTP_STATUS_OK) {
		message_restart(&q->reply);
		q->reply.answers_head = q->is_head;
		moved = true;
	} else if (q->reply.complete) {
		if (q->reply.keep_alive)
			pool_return(&q->leg);
		conclude(q, NULL);
	} else if (q->leg->ended && q->leg->reused && !q->reply.started) {
		/* No question does harm if it is asked twice. */
		leg_reset(&q->leg);
		pool_ask(&q->wish, q->place, &q->task);
		moved = true;
	} else if (q->leg->ended) {
		conclude(q, "it closed the connection");
	}
	buf_drop(&q->reply.body, q->reply.body.len);
	return moved;
}

static void run(struct task *task)
{
	struct inquiry *q = container_of(task, struct inquiry, task);
	bool moved = true;

	for (int round = 0; round < TASK_ROUNDS && moved && !q->is_over; round++)
		moved = move(q);
	if (!q->is_over && task_now_ms() >= q->end_ms) {
		pool_distrust(q->place);
		conclude(q, "it did not answer in time");
	}
	if (!q->is_over) {
		leg_watch(q->leg);
		task_due(task, moved ? 0 : q->end_ms);
		return;
	}
	leg_reset(&q->leg);
	pool_withdraw(&q->wish);
	message_done(&q->reply);
	buf_wipe(&q->request);
	buf_done(&q->body);
	strangers_count -= q->for_stranger;
	task_free(task, q);
}

int inquiry_start(struct inquiries *all, const struct question *question, struct error *err)
{
	if (all->for_stranger && strangers_count >= tunnel_limits.inquiries)
		return fail(err, -EBUSY, "the tunnel is already asking its nodes %u questions",
			    strangers_count);

	struct inquiry *q = malloc(sizeof(*q));

	if (!q)
		return fail(err, -ENOMEM, "out of memory");
	*q = (struct inquiry){ .all = all,
			       .place = question->node,
			       .for_stranger = all->for_stranger,
			       .is_head = strcmp(question->method, "HEAD") == 0,
			       .end_ms = task_now_ms() + tunnel_limits.inquiry_ms,
			       .request = BUF_INIT(REQUEST_MAX),
			       .body = BUF_INIT(ANSWER_MAX) };
	if (put_request(&q->request, question, all->minted) < 0) {
		buf_wipe(&q->request);
		free(q);
		return fail(err, -ENOMEM, "out of memory");
	}
	strangers_count += q->for_stranger;
	list_append(&all->open, &q->node);
	message_init(&q->reply, HTTP_RESPONSE);
	task_init(&q->task, run);
	task_due(&q->task, 0);
	pool_ask(&q->wish, q->place, &q->task);
	return 0;
}

void inquiries_forget(struct inquiries *all)
{
	list_for_each(struct inquiry, q, &all->open) {
		q->all = NULL;
		list_remove(&q->node);
	}
}
