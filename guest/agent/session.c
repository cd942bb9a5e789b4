#include "guest/agent/session.h"

#include <stdio.h>
#include <sys/wait.h>

#include "guest/agent/identity.h"
#include "guest/agent/report.h"

/* Past this much unsent, nothing more is produced; the bound leaves room for the last step's. */
#define OUT_FULL_BYTES AGENT_DATA_MAX
#define OUT_MAX (4 * AGENT_DATA_MAX)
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
		.process = PROCESS_INIT,
		.collector = COLLECTOR_INIT,
	};
	return s;
}

static void end_request(struct session *s)
{
	close_fd(&s->upload.fd);
	process_done(&s->process);
	collector_done(&s->collector);
	s->has_own = false;
	s->state = SESSION_IDLE;
}

void session_free(struct session *s)
{
	if (!s)
		return;
	end_request(s);
	context_done(&s->own);
	buf_done(&s->in);
	buf_done(&s->out);
	close_fd(&s->fd);
	free(s);
}

static const struct context *context_of(const struct session *s)
{
	return s->has_own ? &s->own : s->defaults;
}

static int queued(int r, struct error *err)
{
	return r < 0 ? fail(err, r, "the agent is out of memory") : 0;
}

static int start_command(struct session *s, const struct agent_msg *m, struct error *err)
{
	const struct context *c = context_of(s);
	int r;

	if ((r = collector_start(&s->collector, m->exec.collect, c->cwd, err)) < 0 ||
	    (r = process_start(&s->process, m->exec.argv, c, err)) < 0)
		return r;
	s->state = SESSION_RUNNING;
	s->input_open = true;
	return 0;
}

static int take_request(struct session *s, const struct agent_msg *m, struct error *err)
{
	struct agent_msg hello;
	int r;

	switch (m->type) {
	case AGENT_SETUP:
		hello.type = AGENT_HELLO;
		hello.version = AGENT_VERSION;
		r = context_set(s->defaults, m, NULL, err);
		return r < 0 ? r : queued(agent_put(&s->out, &hello), err);
	case AGENT_SEED:
		r = identity_seed(m, err);
		return r < 0 ? r : queued(agent_put_mark(&s->out, AGENT_DONE), err);
	case AGENT_KEEP:
		r = queued(buf_put(&s->defaults->env, m->context.env.data, m->context.env.len),
			   err);
		if (r == 0)
			r = report_begin(err);
		return r < 0 ? r : queued(agent_put_mark(&s->out, AGENT_DONE), err);
	case AGENT_CLOCK:
		return identity_set_clock(m->realtime_ns, err);
	case AGENT_CONTEXT:
		s->has_own = true;
		return context_set(&s->own, m, s->defaults, err);
	case AGENT_PUT:
		return upload_open(&s->upload, m->file.path, m->file.mode, context_of(s), err);
	case AGENT_EXEC:
		return start_command(s, m, err);
	default:
		return fail(err, -EPROTO, "the agent did not expect a frame of type %u", m->type);
	}
}

/* The bytes of a file or of the command's input, up to their END. */
static int take_contents(struct session *s, const struct agent_msg *m, struct error *err)
{
	if (m->type == AGENT_END) {
		close_fd(s->input_open ? &s->process.input_fd : &s->upload.fd);
		s->input_open = false;
		return 0;
	}
	if (m->type != AGENT_DATA)
		return fail(err, -EPROTO, "the agent expected data, not a frame of type %u",
			    m->type);
	if (!s->input_open)
		return upload_write(&s->upload, m->data, err);

	int r = buf_put(&s->process.input, m->data.data, m->data.len);

	process_feed(&s->process);
	return queued(r, err);
}

static bool can_take_frame(const struct session *s)
{
	if (s->input_open)
		return s->process.input.len == 0;
	return s->state == SESSION_IDLE && s->out.len < OUT_FULL_BYTES;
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

	bool contents = s->input_open || s->upload.fd >= 0;

	if (!contents && errand_for(m.type))
		return errand_start(errand_for(m.type), &s->fd, &s->in, context_of(s), err);

	int r = contents ? take_contents(s, &m, err) : take_request(s, &m, err);

	buf_drop(&s->in, len);
	return r < 0 ? r : 1;
}

static int report_exit(struct session *s, struct error *err)
{
	int status = s->process.status;
	struct agent_msg m;

	m.type = AGENT_EXIT;
	m.exit.code = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
	m.exit.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	s->state = SESSION_COLLECTING;
	return queued(agent_put(&s->out, &m), err);
}

static int step_out(struct session *s, struct error *err)
{
	struct process *p = &s->process;
	int r;

	if (s->out.len >= OUT_FULL_BYTES)
		return 0;
	if (s->state == SESSION_RUNNING && process_finished(p)) {
		r = report_exit(s, err);
	} else if (s->state == SESSION_RUNNING && !p->pid) {
		r = queued(process_drain(p, p->outputs[0].fd >= 0 ? 0 : 1, &s->out), err);
	} else if (s->state == SESSION_COLLECTING) {
		r = collector_step(&s->collector, &s->out, err);
		if (r > 0) {
			end_request(s);
			r = queued(agent_put_mark(&s->out, AGENT_DONE), err);
		}
	} else {
		return 0;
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
	end_request(s);
	s->state = SESSION_FAILED;
	s->input_open = false;
	return agent_put_failure(&s->out, code, err);
}

void session_poll(const struct session *s, struct pollfd polls[SESSION_POLLS])
{
	const struct process *p = &s->process;
	bool reading = s->state == SESSION_FAILED || can_take_frame(s);

	polls[POLL_HOST] = (struct pollfd){
		.fd = s->fd,
		.events = (short)(POLLRDHUP | (reading ? POLLIN : 0) |
				  (s->out.len > 0 ? POLLOUT : 0)),
	};
	polls[POLL_INPUT] = (struct pollfd){
		.fd = p->input.len > 0 ? p->input_fd : -1,
		.events = POLLOUT,
	};
	for (int i = 0; i < OUTPUTS; i++)
		polls[POLL_OUTPUTS + i] = (struct pollfd){
			.fd = s->out.len < OUT_FULL_BYTES ? p->outputs[i].fd : -1,
			.events = POLLIN,
		};
}

static int take_events(struct session *s, const struct pollfd polls[SESSION_POLLS])
{
	int r = 0;

	/* vsock reports a peer that has closed only as one that sends no more. */
	if (polls[POLL_HOST].revents & (POLLRDHUP | POLLHUP | POLLERR))
		return -EPIPE;
	if (polls[POLL_HOST].revents & POLLIN) {
		r = buf_read(&s->in, s->fd, READ_BYTES);
		if (r <= 0 && r != -EAGAIN)
			return r < 0 ? r : -EPIPE;
		r = 0;
	}
	if (s->state == SESSION_FAILED)
		buf_drop(&s->in, s->in.len);
	if (polls[POLL_INPUT].revents)
		process_feed(&s->process);
	for (int i = 0; r == 0 && i < OUTPUTS; i++)
		if (polls[POLL_OUTPUTS + i].revents)
			r = process_drain(&s->process, i, &s->out);
	return r;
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

int session_advance(struct session *s, const struct pollfd polls[SESSION_POLLS])
{
	int r = take_events(s, polls);
	bool again = true;

	while (r == 0 && again && (r = work(s)) == 0) {
		bool was_full = s->out.len >= OUT_FULL_BYTES;

		r = buf_flush(&s->out, s->fd);
		again = was_full && s->out.len < OUT_FULL_BYTES;
	}
	return r;
}

void session_child_exited(struct session *s, pid_t pid, int status)
{
	if (s->state == SESSION_RUNNING && s->process.pid == pid)
		process_exited(&s->process, status);
}
