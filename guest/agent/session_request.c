#include "guest/agent/session_request.h"

#include "guest/agent/boot/interpreter.h"
#include "guest/agent/boot/login.h"
#include "guest/agent/boot/services.h"
#include "guest/agent/boot/trust.h"
#include "guest/agent/confine/drill.h"
#include "guest/agent/confine/fence.h"
#include "guest/agent/freeze.h"
#include "guest/agent/identity.h"
#include "guest/agent/net/interface.h"
#include "guest/agent/process/oom.h"
#include "guest/agent/report.h"
#include "guest/agent/volume/volumes.h"

struct context *session_context(struct session *s)
{
	return s->has_own ? &s->own : s->defaults;
}

int session_queued(int r, struct error *err)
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
	const struct context *c = session_context(s);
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

	if (r < 0 || (r = session_queued(buf_put(&c->env, how->env.data, how->env.len), err)) < 0 ||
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

int session_answer(struct session *s, int r, struct error *err)
{
	return r < 0 ? r : session_queued(agent_put_mark(&s->out, AGENT_DONE), err);
}

static int set_up(struct session *s, const struct agent_msg *m, struct error *err)
{
	int r = context_set(s->defaults, m, NULL, err) ?: freeze_recall(s->defaults, err);
	struct agent_msg hello;

	oom_start_counting();
	hello.type = AGENT_HELLO;
	hello.version = AGENT_VERSION;
	s->frozen = r > 0;
	if (r == 0)
		login_keep_path("/", m->context.env);
	if (r >= 0)
		r = s->frozen ? services_recall(s->defaults, err) :
				services_set_up(m, s->defaults, err);
	return r < 0 ? r : session_queued(agent_put(&s->out, &hello), err);
}

/* Whatever the host says next, it has taken what it wanted of the disks. */
int session_take_frozen(struct session *s, const struct agent_msg *m, struct error *err)
{
	/* That takes a write to each, and the time would grow stale meanwhile. */
	if (m->type == AGENT_CLOCK)
		return identity_set_clock(m->realtime_ns, err);
	freeze_release_disks();
	switch (m->type) {
	case AGENT_TRUST:
		return trust_install("/", m->data, err);
	case AGENT_SEED:
		return session_answer(s, freeze_rename(m, s->defaults, err), err);
	case AGENT_RESEED:
		return session_answer(s, identity_reseed(m, err), err);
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

int session_take_request(struct session *s, const struct agent_msg *m, struct error *err)
{
	int r;

	switch (m->type) {
	case AGENT_SETUP:
		return set_up(s, m, err);
	case AGENT_FREEZE:
	case AGENT_FINISH:
		if (m->type == AGENT_FREEZE)
			oom_start_counting();
		r = freeze_begin(s->defaults, m->type == AGENT_FINISH, err);
		s->frozen = r == 0;
		return session_answer(s, r, err);
	case AGENT_RESEED:
		return session_answer(s, identity_reseed(m, err), err);
	case AGENT_THAW:
		return session_answer(s, 0, err);
	case AGENT_TRUST:
		return trust_install("/", m->data, err);
	case AGENT_SEED:
		r = identity_seed(m, err) ?: interface_make_unique(m->seed.machine_id, err);
		return session_answer(s, r ?: services_check(err), err);
	case AGENT_SERVICE:
		s->state = SESSION_STARTING;
		return services_add(m, err);
	case AGENT_KEEP:
		r = session_queued(context_add_env(s->defaults, m->context.env), err);
		if (r == 0 && m->context.cwd[0])
			r = context_set_cwd(s->defaults, m->context.cwd, err);
		if (r == 0)
			r = report_begin(err) ?: interpreter_tell("", s->defaults, err);
		return session_answer(s, r, err);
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
		return upload_open(&s->upload, m->file.path, m->file.mode, session_context(s), err);
	case AGENT_EXEC:
		return start_command(s, m, err);
	case AGENT_PROCESS:
		return take_process_request(s, m->data, err);
	default:
		return fail(err, -EPROTO, "the agent did not expect a frame of type %u", m->type);
	}
}
