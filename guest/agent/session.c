#include "guest/agent/session.h"

#include "guest/agent/boot/services.h"
#include "guest/agent/boot/trust.h"
#include "guest/agent/confine/fence.h"
#include "guest/agent/errand.h"
#include "guest/agent/freeze.h"
#include "guest/agent/process/oom.h"
#include "guest/agent/session_request.h"
#include "guest/agent/volume/volumes.h"

/* Past this much unsent, nothing more is produced; the bound leaves room for the last step's. */
#define OUT_FULL_BYTES AGENT_DATA_MAX
#define OUT_MAX (OUT_FULL_BYTES + AGENT_FRAME_MAX)
#define READ_BYTES AGENT_DATA_MAX

struct session *session_new(int fd, struct context *defaults)
{
	struct session *s = malloc(sizeof(*s));

	if (!s) {
		close(fd);
		return NULL;
	}
	*s = (struct session){
		.fd = fd,
		.in = BUF_INIT(AGENT_FRAME_MAX),
		.out = BUF_INIT(OUT_MAX),
		.defaults = defaults,
		.own = CONTEXT_INIT,
		.upload.fd = -1,
		.collector = COLLECTOR_INIT,
	};
	return s;
}

static void end_request(struct session *s)
{
	upload_abandon(&s->upload, session_context(s));
	/* The host may yet say how much of the output it has passed on. */
	if (s->expected != FRAMES_CONTROL)
		attachment_done(&s->attachment);
	collector_done(&s->collector);
	s->has_own = s->own.charter != NULL;
	s->state = SESSION_IDLE;
}

void session_free(struct session *s)
{
	if (!s)
		return;
	if (s->frozen)
		freeze_end();
	attachment_done(&s->attachment);
	end_request(s);
	context_done(&s->own);
	free((void *)s->own.charter);
	buf_done(&s->in);
	buf_done(&s->out);
	close_fd(&s->fd);
	free(s);
}

/* The bytes of a file, up to their END. */
static int take_contents(struct session *s, const struct agent_msg *m, struct error *err)
{
	if (m->type == AGENT_END) {
		close_fd(&s->upload.fd);
		return 0;
	}
	if (m->type != AGENT_DATA)
		return fail(err, -EPROTO, "the agent expected data, not a frame of type %u",
			    m->type);
	return upload_write(&s->upload, m->data, err);
}

/* The host has judged what goes to a command from the connection that started it. */
static int check_input(const struct session *s, const struct agent_msg *m, struct error *err)
{
	const struct process *p = s->attachment.hold.process;

	if (m->type != AGENT_DATA || !p || s->attachment.starter)
		return 0;
	if (p->feed_kind == 0)
		return fail(err, -EPERM, "process %d was approved as it was, with no further input",
			    p->pid);
	if (!s->own.charter || (s->own.charter->terms.feeds & p->feed_kind))
		return 0;
	if (p->feed_kind == FEEDS_UNPINNED)
		return fail(err, -EPERM,
			    "process %d is older than the rules for commands, so it gets no input",
			    p->pid);
	return fail(err, -EPERM, "process %d may get no input: %s", p->pid,
		    s->own.charter->terms.feeds_rule);
}

static bool can_take_frame(const struct session *s)
{
	return s->expected != FRAMES_REQUESTS ||
	       (s->state == SESSION_IDLE && s->out.len < OUT_FULL_BYTES);
}

/* Each step returns 1 if it did something, 0 if it must wait, or a negative errno. */
static int step_in(struct session *s, struct error *err)
{
	struct agent_msg m;

	if (s->fd < 0 || !can_take_frame(s))
		return 0;

	int len = agent_take(buf_span(&s->in), &m);

	if (len <= 0)
		return len < 0 ? fail(err, len, "the agent got a bad frame") : 0;

	int r;

	if (s->expected != FRAMES_REQUESTS) {
		r = check_input(s, &m, err) ?: attachment_take(&s->attachment, &m, &s->out, err);
		s->blocked = r == 0;
		if (s->blocked)
			return 0;
		if (s->expected == FRAMES_INPUT && m.type == AGENT_END)
			s->expected = FRAMES_REQUESTS;
	} else if (s->frozen) {
		r = session_take_frozen(s, &m, err);
	} else if (s->upload.fd >= 0) {
		r = take_contents(s, &m, err);
	} else if (errand_for(m.type)) {
		return errand_start(errand_for(m.type), &s->fd, &s->in, session_context(s), err);
	} else {
		r = session_take_request(s, &m, err);
	}
	buf_drop(&s->in, len);
	return r < 0 ? r : 1;
}

static int give_output(struct session *s, struct error *err)
{
	int r = attachment_give(&s->attachment, &s->out, err);

	if (r > 0 && !s->attachment.hold.reads)
		s->state = SESSION_COLLECTING;
	if (s->attachment.timed_out)
		collector_done(&s->collector);
	return r;
}

/* Returns 1 when there are no more, as collector_step() does. */
static int list_next(struct session *s, struct error *err)
{
	const struct process *p = process_after(s->listed);

	if (!p)
		return 1;
	s->listed = p->number;
	return session_queued(buf_put(&s->out, p->info.data, p->info.len), err);
}

static int step_collector(void *session, struct error *err)
{
	struct session *s = session;

	return collector_step(&s->collector, &s->out, err);
}

/* A file that is open has passed the fence. */
static int collect_next(struct session *s, struct error *err)
{
	const struct collector *c = &s->collector;
	bool opens = c->fd < 0 && c->paths.len + c->patterns.len > 0;

	return opens && context_is_confined(&s->own) ? fence_call(&s->own, step_collector, s, err) :
						       step_collector(s, err);
}

static int await_services(struct session *s, struct error *err)
{
	/* A sandbox that was saved goes on, whatever has become of them. */
	bool strict = s->state == SESSION_STARTING;

	if (services_awaited())
		return 0;
	oom_start_counting();
	s->state = SESSION_IDLE;
	return session_answer(s, strict ? services_check(err) : 0, err) ?: 1;
}

static int step_out(struct session *s, struct error *err)
{
	if (s->out.len >= OUT_FULL_BYTES || s->state == SESSION_IDLE || s->state == SESSION_FAILED)
		return 0;
	if (s->state == SESSION_RUNNING)
		return give_output(s, err);
	if (s->state == SESSION_STARTING || s->state == SESSION_THAWING)
		return await_services(s, err);

	int r = s->state == SESSION_LISTING ? list_next(s, err) : collect_next(s, err);

	if (r > 0) {
		end_request(s);
		/* A run's sandbox ends with its result. */
		r = s->has_mounted ? volumes_sync_all(err) : 0;
		if (r == 0)
			r = session_queued(agent_put_mark(&s->out, AGENT_DONE), err);
	}
	return r < 0 ? r : 1;
}

static int step(struct session *s, struct error *err)
{
	int r = step_in(s, err);

	return r != 0 ? r : step_out(s, err);
}

/* What follows a failed request may depend on it, so none of that is run. */
static int give_up(struct session *s, int code, const struct error *err)
{
	s->expected = FRAMES_REQUESTS;
	s->blocked = false;
	end_request(s);
	s->state = SESSION_FAILED;
	return agent_put_failure(&s->out, code, err);
}

void session_poll(const struct session *s, struct pollfd *poll)
{
	bool reading = s->state == SESSION_FAILED || (can_take_frame(s) && !s->blocked);

	*poll = (struct pollfd){
		.fd = s->fd,
		.events = (short)(POLLRDHUP | (reading ? POLLIN : 0) |
				  (s->out.len > 0 ? POLLOUT : 0)),
	};
}

static int take_events(struct session *s, const struct pollfd *poll)
{
	/* vsock reports a peer that has closed only as one that sends no more. */
	if (poll->revents & (POLLRDHUP | POLLHUP | POLLERR))
		return -EPIPE;
	if (poll->revents & POLLIN) {
		int r = buf_read(&s->in, s->fd, READ_BYTES);

		if (r <= 0 && r != -EAGAIN)
			return r < 0 ? r : -EPIPE;
	}
	if (s->state == SESSION_FAILED)
		buf_drop(&s->in, s->in.len);
	return 0;
}

/* What the host sent before it closed still counts, as far as it can be done at once. */
static void take_last_words(struct session *s)
{
	struct error err;
	int r = 0;

	while (r >= 0 && !s->blocked)
		if ((r = step_in(s, &err)) == 0 && buf_read(&s->in, s->fd, READ_BYTES) <= 0)
			return;
}

/* A TRUST has no answer to wait for, so it may come together with the hang-up. */
static void take_last_trust(struct session *s)
{
	struct agent_msg m;

	buf_read(&s->in, s->fd, 2 * AGENT_TRUST_MAX);
	if (agent_take(buf_span(&s->in), &m) > 0 && m.type == AGENT_TRUST)
		trust_install("/", m.data, &(struct error){ "" });
}

/* Frames gather before they are sent, since each write costs the guest an exit. */
static int work(struct session *s)
{
	struct error err;
	int r;

	while ((r = step(s, &err)) > 0)
		;
	if (s->fd < 0)
		return -EPIPE; /* an errand has taken the connection */
	return r < 0 ? give_up(s, r, &err) : 0;
}

int session_advance(struct session *s, const struct pollfd *poll)
{
	int r = take_events(s, poll);
	bool again = true;

	while (r == 0 && again && (r = work(s)) == 0) {
		bool was_full = s->out.len >= OUT_FULL_BYTES;

		r = buf_flush(&s->out, s->fd);
		again = was_full && s->out.len < OUT_FULL_BYTES;
	}
	if (r < 0 && (s->expected == FRAMES_CONTROL || s->frozen))
		take_last_words(s);
	else if (r < 0 && s->fd >= 0 && s->state == SESSION_IDLE)
		take_last_trust(s);
	return r;
}
