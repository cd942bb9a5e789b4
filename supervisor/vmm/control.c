#include "supervisor/vmm/control.h"

#include "lib/clock.h"
#include "lib/msg/agent_msg.h"
#include "supervisor/vmm/warmup.h"

static void asked(struct control *c, int error)
{
	c->deadline_ms = monotonic_ms() + FREEZE_MAX_MS;
	c->error = error;
	streams_settle(c->streams, &c->streams->first);
}

void control_greet(struct control *c)
{
	asked(c,
	      agent_put(&c->streams->first.to_guest, &(struct agent_msg){ .type = AGENT_SETUP }));
	/* A large guest is slow to boot, and core bounds that. */
	c->deadline_ms = NEVER;
}

void control_freeze(struct control *c, bool ending)
{
	streams_renew_first(c->streams);
	asked(c, agent_put_mark(&c->streams->first.to_guest, ending ? AGENT_FINISH : AGENT_FREEZE));
}

void control_seed(struct control *c, const struct vmm_msg *start)
{
	struct buf *out = &c->streams->first.to_guest;
	enum agent_msg_type type = start->start.renamed ? AGENT_SEED : AGENT_RESEED;

	asked(c, warmup_put_clock(out) ?: warmup_put_seed(out, type, start->start.sandbox));
}

void control_thaw(struct control *c)
{
	struct buf *out = &c->streams->first.to_guest;

	asked(c, warmup_put_clock(out) ?: agent_put_mark(out, AGENT_THAW));
}

static int judge_answer(const struct agent_msg *m, struct error *err)
{
	if (m->type == AGENT_FAILED && m->problem.cause == CAUSE_NO_SPACE)
		return fail(err, -ENOSPC, "one of its disks is full");
	if (m->type == AGENT_FAILED && m->problem.cause == CAUSE_BROKEN)
		return fail(err, -EIO, "one of its disks gave an I/O error");
	if (m->type == AGENT_FAILED)
		return fail(err, -EIO, "its agent failed");
	if (m->type != AGENT_DONE && m->type != AGENT_HELLO)
		return fail(err, -EPROTO, "its agent spoke out of turn");
	return 1;
}

int control_hear(struct control *c, uint64_t now_ms, struct error *err)
{
	struct stream *first = &c->streams->first;
	struct agent_msg m;
	int len = agent_take(buf_span(&first->from_guest), &m);

	if (c->error)
		return fail(err, c->error, "make a request: %s", strerror(-c->error));
	if (len < 0)
		return fail(err, len, "its agent sent a bad frame");
	if (len > 0) {
		int r = judge_answer(&m, err);

		buf_drop(&first->from_guest, len);
		return r;
	}
	if (first->phase == STREAM_CLOSED)
		return fail(err, -EPIPE, "its agent closed the connection");
	if (now_ms >= c->deadline_ms)
		return fail(err, -ETIMEDOUT, "its agent gave no answer in %d s",
			    FREEZE_MAX_MS / 1000);
	return 0;
}
