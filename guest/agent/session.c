#include "guest/agent/session.h"

#include "guest/agent/drill.h"
#include "guest/agent/fence.h"
#include "guest/agent/freeze.h"
#include "guest/agent/identity.h"
#include "guest/agent/interpreter.h"
#include "guest/agent/login.h"
#include "guest/agent/net/interface.h"
#include "guest/agent/report.h"
#include "guest/agent/services.h"
#include "guest/agent/trust.h"
#include "guest/agent/volumes.h"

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

static struct context *context_of(struct session *s)
{
	return s->has_own ? &s->own : s->defaults;
}

static void end_request(struct session *s)
{
	upload_abandon(&s->upload, context_of(s));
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

static int queued(int r, struct error *err)
{
	return r < 0 ? fail(err, r, "the agent is out of memory") : 0;
}

static int need_own(struct session *s, struct error *err)
{
	static const struct agent_msg unchanged = { .type = AGENT_CONTEXT };

	return s->has_own ? 0 : context_set(&s->own, &unchanged, s->defaults, err);
}

static int take_terms(struct session *s, struct span bytes, struct error *err)
{
	struct charter *charter = NULL;

	/* Empty ones restrict nothing. A rehearsal sends them. */
	if (bytes.len == 0) {
		drill_terms(s->defaults);
		return 0;
	}
	if (s->own.charter)
		return fail(err, -EPROTO, "the agent has this connection's terms already");

	int r = need_own(s, err) ?: charter_new(bytes, s->defaults, &charter, err);

	s->own.charter = charter;
	s->has_own = r == 0;
	if (context_is_confined(&s->own))
		interpreter_stop();
	return r;
}

struct move {
	struct context *context;
	const char *cwd;
};

static int set_cwd(void *move, struct error *err)
{
	const struct move *m = move;

	return context_set_cwd(m->context, m->cwd, err);
}

/* Under terms the account is looked up outside the fence, and the directory made inside. */
static int take_context(struct session *s, const struct agent_msg *m, struct error *err)
{
	static struct agent_msg account;
	struct context *c = &s->own;
	char full[PATH_MAX];

	s->has_own = true;
	if (!c->charter || !m->context.cwd[0])
		return context_set(c, m, s->defaults, err);
	account = *m;
	account.context.cwd[0] = '\0';

	int r = context_set(c, &account, s->defaults, err) ?:
			context_path(c, m->context.cwd, full, err);

	if (r < 0)
		return r;
	fence_prepare(c, full, FENCE_CWD);
	return fence_call(c, set_cwd, &(struct move){ c, full }, err);
}

/* The warm interpreter is not confined, and a command is not a run's code. */
static bool may_divert(const struct context *c)
{
	return !c->charter || (!context_is_confined(c) && c->charter->terms.argv.len == 0);
}

static int start_command(struct session *s, const struct agent_msg *m, struct error *err)
{
	cleanup_buf struct buf words = BUF_INIT(PATH_MAX), paths = BUF_INIT(AGENT_STRINGS_MAX);
	const struct context *c = context_of(s);
	int r = may_divert(c) ? interpreter_divert("", m, &words, &paths, err) : 0;
	struct span argv = r > 0 ? buf_span(&words) : m->exec.argv;
	struct span collect = r > 0 ? buf_span(&paths) : m->exec.collect;

	if (r < 0 || (r = collector_start(&s->collector, collect, c->cwd, err)) < 0 ||
	    (r = attachment_exec(&s->attachment, argv, c, err)) < 0)
		return r;
	s->state = SESSION_RUNNING;
	s->expected = FRAMES_INPUT;
	return 0;
}

static int start_process(struct session *s, const struct process_start *how, struct error *err)
{
	struct context *c = &s->own;
	int r = need_own(s, err);

	if (r < 0 || (r = queued(buf_put(&c->env, how->env.data, how->env.len), err)) < 0 ||
	    (how->cwd[0] && (r = context_enter(c, how->cwd, err)) < 0) ||
	    (r = collector_start(&s->collector, how->collect, c->cwd, err)) < 0)
		return r;
	return attachment_start(&s->attachment, how, c, &s->out, err);
}

static int take_process_request(struct session *s, struct span request, struct error *err)
{
	struct process_msg m;

	if (wire_decode(process_msg_fields, &m, request) < 0)
		return fail(err, -EBADMSG, "the agent got a bad frame");
	s->expected = FRAMES_CONTROL;
	switch (m.type) {
	case PROCESS_START:
		s->state = SESSION_RUNNING;
		return start_process(s, &m.start, err);
	case PROCESS_ATTACH:
		s->state = SESSION_RUNNING;
		return attachment_attach(&s->attachment, &m, &s->out, err);
	case PROCESS_SELECT:
		return process_find(&s->attachment.hold, &m.select, err);
	case PROCESS_LIST:
		s->state = SESSION_LISTING;
		return 0;
	default:
		return fail(err, -EPROTO, "the agent did not expect a process message of type %u",
			    m.type);
	}
}

static int answer(struct session *s, int r, struct error *err)
{
	return r < 0 ? r : queued(agent_put_mark(&s->out, AGENT_DONE), err);
}

static int set_up(struct session *s, const struct agent_msg *m, struct error *err)
{
	int r = context_set(s->defaults, m, NULL, err) ?: freeze_recall(s->defaults, err);
	struct agent_msg hello;

	hello.type = AGENT_HELLO;
	hello.version = AGENT_VERSION;
	s->frozen = r > 0;
	if (r == 0)
		login_keep_path("/", m->context.env);
	if (r >= 0)
		r = s->frozen ? services_recall(s->defaults, err) :
				services_set_up(m, s->defaults, err);
	return r < 0 ? r : queued(agent_put(&s->out, &hello), err);
}

/* Whatever the host says next, it has taken what it wanted of the disks. */
static int take_while_frozen(struct session *s, const struct agent_msg *m, struct error *err)
{
	/* That takes a write to each, and the time would grow stale meanwhile. */
	if (m->type == AGENT_CLOCK)
		return identity_set_clock(m->realtime_ns, err);
	freeze_release_disks();
	switch (m->type) {
	case AGENT_TRUST:
		return trust_install("/", m->data, err);
	case AGENT_SEED:
		return answer(s, freeze_rename(m, s->defaults, err), err);
	case AGENT_RESEED:
		return answer(s, identity_reseed(m, err), err);
	case AGENT_THAW:
		/* It may have a new name, or have booted. It goes on even if /run is full. */
		interpreter_tell("", s->defaults, &(struct error){ "" });
		freeze_end();
		s->frozen = false;
		s->state = SESSION_THAWING;
		return 0;
	default:
		return fail(err, -EPROTO, "the agent is frozen, and takes no frame of type %u",
			    m->type);
	}
}

static int take_request(struct session *s, const struct agent_msg *m, struct error *err)
{
	int r;

	switch (m->type) {
	case AGENT_SETUP:
		return set_up(s, m, err);
	case AGENT_FREEZE:
	case AGENT_FINISH:
		r = freeze_begin(s->defaults, m->type == AGENT_FINISH, err);
		s->frozen = r == 0;
		return answer(s, r, err);
	case AGENT_RESEED:
		return answer(s, identity_reseed(m, err), err);
	case AGENT_THAW:
		return answer(s, 0, err);
	case AGENT_TRUST:
		return trust_install("/", m->data, err);
	case AGENT_SEED:
		r = identity_seed(m, err) ?: interface_make_unique(m->seed.machine_id, err);
		return answer(s, r ?: services_check(err), err);
	case AGENT_SERVICE:
		s->state = SESSION_STARTING;
		return services_add(m, err);
	case AGENT_KEEP:
		r = queued(context_add_env(s->defaults, m->context.env), err);
		if (r == 0 && m->context.cwd[0])
			r = context_set_cwd(s->defaults, m->context.cwd, err);
		if (r == 0)
			r = report_begin(err) ?: interpreter_tell("", s->defaults, err);
		return answer(s, r, err);
	case AGENT_CLOCK:
		return identity_set_clock(m->realtime_ns, err);
	case AGENT_MOUNT:
		s->has_mounted = true;
		return volumes_mount(m->mount.bay, &m->mount.volume, err);
	case AGENT_CONTEXT:
		return take_context(s, m, err);
	case AGENT_TERMS:
		return take_terms(s, m->data, err);
	case AGENT_PUT:
		return upload_open(&s->upload, m->file.path, m->file.mode, context_of(s), err);
	case AGENT_EXEC:
		return start_command(s, m, err);
	case AGENT_PROCESS:
		return take_process_request(s, m->data, err);
	default:
		return fail(err, -EPROTO, "the agent did not expect a frame of type %u", m->type);
	}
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
		r = take_while_frozen(s, &m, err);
	} else if (s->upload.fd >= 0) {
		r = take_contents(s, &m, err);
	} else if (errand_for(m.type)) {
		return errand_start(errand_for(m.type), &s->fd, &s->in, context_of(s), err);
	} else {
		r = take_request(s, &m, err);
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
	return queued(buf_put(&s->out, p->info.data, p->info.len), err);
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
	s->state = SESSION_IDLE;
	return answer(s, strict ? services_check(err) : 0, err) ?: 1;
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
			r = queued(agent_put_mark(&s->out, AGENT_DONE), err);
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
