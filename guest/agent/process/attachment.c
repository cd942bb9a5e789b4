#include "guest/agent/process/attachment.h"

#include <stdio.h>

#include "guest/agent/process/oom.h"

static int queued(int r, struct error *err)
{
	return r < 0 ? fail(err, r, "the agent is out of memory") : 1;
}

int attachment_exec(struct attachment *a, struct span argv, const struct context *c,
		    struct error *err)
{
	/* Not on the stack, where clearing it would cost a run page faults. */
	static struct process_start how;

	how.argv = argv;
	a->starter = true;
	return process_start(&a->hold, &how, c, true, err);
}

static int put_started(const struct hold *h, struct buf *out, struct error *err)
{
	struct process_msg m;

	m.type = PROCESS_STARTED;
	m.started.pid = h->process->pid;
	m.started.terminal = h->process->terminal;
	memcpy(m.started.offsets, h->offsets, sizeof(h->offsets));
	return MIN(queued(process_msg_put(out, &m), err), 0);
}

int attachment_start(struct attachment *a, const struct process_start *how, const struct context *c,
		     struct buf *out, struct error *err)
{
	int r = process_start(&a->hold, how, c, false, err);

	a->starter = true;
	a->tied = how->tied;
	return r < 0 ? r : put_started(&a->hold, out, err);
}

int attachment_attach(struct attachment *a, const struct process_msg *m, struct buf *out,
		      struct error *err)
{
	int r = process_find(&a->hold, &m->attach.which, err);

	if (r < 0)
		return r;
	for (int i = 0; i < OUTPUTS; i++) {
		const struct output *o = &a->hold.process->outputs[i];
		uint64_t offset = m->attach.resume ? o->passed : m->attach.offsets[i];

		if (offset > o->ring.end)
			return fail(err, -EINVAL, "%s_offset is past the %llu bytes written so far",
				    i == 0 ? "stdout" : "stderr", (unsigned long long)o->ring.end);
		a->hold.offsets[i] = MAX(offset, ring_start(&o->ring));
	}
	a->hold.reads = true;
	return put_started(&a->hold, out, err);
}

void attachment_done(struct attachment *a)
{
	if (a->tied && a->hold.process)
		process_hang_up(a->hold.process);
	process_release(&a->hold);
	*a = (struct attachment){ 0 };
}

static int too_late(const struct attachment *a, struct error *err)
{
	const struct process *p = a->hold.process;

	return !p || a->starter ? 1 : fail(err, -ESRCH, "process %d has ended", p->pid);
}

static int take_input(struct attachment *a, const struct agent_msg *m, struct error *err)
{
	struct process *p = a->hold.process;

	if (!p || p->state != PROCESS_RUNNING)
		return too_late(a, err);
	if (m->type == AGENT_END) {
		if (p->terminal && !a->starter)
			return fail(err, -EINVAL,
				    "a terminal's input cannot be closed; send it Ctrl-D (0x04)");
		process_end_input(p);
		return 1;
	}
	if (p->input_fd < 0 || p->input_ended)
		return a->starter ? 1 :
				    fail(err, -EINVAL,
					 "the stdin of process %d is closed, or was not enabled",
					 p->pid);
	return p->input.len > 0 ? 0 : queued(process_write(p, m->data), err);
}

static int resize(const struct attachment *a, struct terminal_size size, struct error *err)
{
	const struct process *p = a->hold.process;

	if (!p->terminal)
		return fail(err, -EINVAL, "process %d has no terminal", p->pid);
	return terminal_resize(p->input_fd, size) < 0 ? too_late(a, err) : 1;
}

static int take_control(struct attachment *a, const struct process_msg *m, struct buf *out,
			struct error *err)
{
	struct process *p = a->hold.process;

	switch (m->type) {
	case PROCESS_RESIZE:
		return resize(a, m->size, err);
	case PROCESS_SIGNAL:
		if (!process_populated(p))
			return too_late(a, err);
		process_signal(p, (int)m->signal);
		return 1;
	case PROCESS_PASSED:
		for (int i = 0; i < OUTPUTS; i++)
			p->outputs[i].passed = MAX(p->outputs[i].passed,
						   MIN(m->passed[i], a->hold.offsets[i]));
		return 1;
	case PROCESS_SYNC:
		if (p->killed && process_populated(p))
			return 0;
		return queued(agent_put_mark(out, AGENT_DONE), err);
	default:
		return fail(err, -EPROTO, "the agent did not expect a process message of type %u",
			    m->type);
	}
}

int attachment_take(struct attachment *a, const struct agent_msg *m, struct buf *out,
		    struct error *err)
{
	const struct process *p = a->hold.process;
	struct process_msg control;

	if (m->type == AGENT_DATA || m->type == AGENT_END)
		return take_input(a, m, err);
	if (m->type != AGENT_PROCESS || !p || p->once)
		return fail(err, -EPROTO, "the agent expected data, not a frame of type %u",
			    m->type);
	if (wire_decode(process_msg_fields, &control, m->data) < 0)
		return fail(err, -EBADMSG, "the agent got a bad frame");
	return take_control(a, &control, out, err);
}

static int put_exit(const struct process_end *end, struct buf *out)
{
	bool failed = end->code || end->signal;
	int r = failed && oom_has_killed() ? agent_put_mark(out, AGENT_OOM) : 0;
	struct agent_msg m;

	m.type = AGENT_EXIT;
	m.exit.code = end->code;
	m.exit.signal = end->signal;
	return r ?: agent_put(out, &m);
}

static int put_ended(const struct process_end *end, struct buf *out)
{
	struct process_msg m;

	m.type = PROCESS_ENDED;
	m.end = *end;
	return process_msg_put(out, &m);
}

static int put_denied(const struct denial *d, uint32_t *told, struct buf *out, struct error *err)
{
	struct agent_msg m;

	m.type = AGENT_DENIED;
	snprintf(m.denied.host, sizeof(m.denied.host), "%s", d->host);
	m.denied.port = d->port;
	m.denied.failed = d->failed;
	snprintf(m.denied.reason, sizeof(m.denied.reason), "%s", d->reason);
	m.denied.count = MAX(d->count, 1) - *told;
	*told += m.denied.count;
	return queued(agent_put(out, &m), err);
}

/* As they come: a run that times out is not asked for its end. */
static int give_denials(struct attachment *a, struct buf *out, struct error *err)
{
	const struct denials *all = &a->hold.process->denials;
	int r = 0;

	for (size_t i = 0; r >= 0 && i < all->len; i++)
		if (a->told[i] < MAX(all->entries[i]->count, 1))
			r = put_denied(all->entries[i], &a->told[i], out, err);
	if (r >= 0 && a->told_omitted < all->omitted)
		r = put_denied(&(struct denial){ "", "", .count = all->omitted }, &a->told_omitted,
			       out, err);
	return r;
}

int attachment_give(struct attachment *a, struct buf *out, struct error *err)
{
	struct hold *h = &a->hold;
	const struct process *p = h->process;

	if (h->outrun)
		return fail(
			err, -EAGAIN,
			"this reader of process %d fell behind and held up another; attach again",
			p->pid);

	int r = give_denials(a, out, err);

	for (int i = 0; r >= 0 && i < OUTPUTS; i++) {
		struct span piece = ring_piece(&p->outputs[i].ring, h->offsets[i]);

		if (piece.len == 0)
			continue;
		piece.len = MIN(piece.len, AGENT_DATA_MAX);
		h->offsets[i] += piece.len;
		r = queued(agent_put_data(out, i == 0 ? AGENT_STDOUT : AGENT_STDERR, piece), err);
	}
	if (r != 0 || p->state != PROCESS_OVER)
		return r;
	h->reads = false;
	a->timed_out = p->end.timed_out;
	return queued((p->once ? put_exit : put_ended)(&p->end, out), err);
}
