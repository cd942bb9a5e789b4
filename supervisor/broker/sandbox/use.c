#include "supervisor/broker/sandbox/use.h"

#include <sys/socket.h>

#include "lib/clock.h"
#include "lib/msg/vmm_msg.h"
#include "supervisor/broker/access/pass.h"
#include "supervisor/broker/audit/outputs.h"
#include "supervisor/broker/network/network.h"
#include "supervisor/broker/policy/admission.h"
#include "supervisor/broker/policy/deeds.h"
#include "supervisor/broker/policy/fairness.h"
#include "supervisor/broker/policy/labels.h"
#include "supervisor/broker/policy/narrow.h"
#include "supervisor/broker/sandbox/endings.h"
#include "supervisor/broker/sandbox/find.h"
#include "supervisor/broker/sandbox/life.h"
#include "supervisor/broker/save/amend.h"
#include "supervisor/broker/save/resume.h"
#include "supervisor/broker/storage/removal.h"
#include "supervisor/broker/tell.h"
#include "supervisor/broker/volume/tenures.h"

bool use_open_stream(int door, const char *id, struct channel_fds *ours, struct refusal *obstacle)
{
	static const struct vmm_msg m = { .type = VMM_OPEN };
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
		return refuse(obstacle, REFUSED_BUSY, "make a stream for the request: %m");
	*ours = (struct channel_fds){ { ends[0] }, 1 };

	cleanup_fds struct channel_fds theirs = { { ends[1] }, 1 };
	int r = channel_send(door, vmm_msg_fields, &m, &theirs);

	/* Its vmm has died, and core's word of that is on its way. */
	if (r == -EPIPE)
		return refuse_missing(obstacle, id);
	if (r == -EAGAIN)
		return refuse(obstacle, REFUSED_SANDBOX_BUSY,
			      "the sandbox has yet to take up the operations before this one");
	return r == 0 || refuse(obstacle, REFUSED_BUSY, "open a stream: %s", strerror(-r));
}

static void tell_briefly(struct broker *b, uint64_t id, struct sandbox_record record,
			 const struct channel_fds *stream, struct span terms)
{
	static struct broker_msg m = { .type = BROKER_SANDBOX };

	m.id = id;
	m.terms = terms;
	m.sandbox = record;
	m.sandbox.access_token[0] = m.sandbox.traffic_token[0] = '\0';
	m.sandbox.metadata.len = 0;
	tell_gateway(b, &m, stream);
}

static bool moves_end(const struct sandbox_use *use, const struct sandbox *s)
{
	return use->action == USE_TIMEOUT ||
	       (use->action == USE_CONNECT && monotonic_ms() + use->life_ms > s->deadline_ms);
}

static void carry_out(struct broker *b, const struct broker_msg *m, const struct operation *op,
		      struct sandbox *s)
{
	const struct sandbox_use *use = op->use;
	uint64_t id = m->id;

	if (use->action == USE_NETWORK_SET) {
		network_change(b, m, op, s);
		return;
	}
	if (use->action == USE_NARROW) {
		narrow_sandbox(b, m, op, s);
		return;
	}
	if (!(moves_end(use, s) ? life_set(b, s, use->life_ms, id, op) : permit(b, id, op)))
		return;
	s->ask_id = 0;
	if (use->action == USE_INFO || use->action == USE_NETWORK) {
		network_show(b, id, use->action, s);
		return;
	}
	if (use->action == USE_CONNECT || use->action == USE_TIMEOUT) {
		life_tell(b, id, s);
		return;
	}
	/* Core hears first, so that no broker after us finds one alive that was said to be dead. */
	if (use->action == USE_KILL && tenure_finish_kept(b, s, id)) {
		standing_leave(b, s->standing);
		sandbox_free(s);
	} else if (use->action == USE_KILL) {
		const struct sandbox_record was = sandbox_shown(s);

		life_end(b, s);
		tell_briefly(b, id, was, NULL, span_of(NULL, 0));
	} else {
		tell_briefly(b, id, sandbox_shown(s), NULL, span_of(NULL, 0));
	}
}

/* The paused ones are looked at only if none that runs fits. */
static enum admission judge(struct broker *b, const struct broker_msg *m, struct sandbox **s,
			    struct refusal *obstacle)
{
	const char *tenant = m->peer.tenant, *id = m->use.pass.sandbox;
	uint64_t now_s = realtime_ms() / 1000;
	enum admission admission = pass_judge(&b->sandboxes, tenant, &m->use, now_s, s, obstacle);

	if (*s || !catalog_is_ready(b, obstacle))
		return admission;
	admission = pass_judge(&b->paused, tenant, &m->use, now_s, s, obstacle);
	if (*s && (*s)->entry->doomed) {
		refuse_missing(obstacle, (*s)->record.id);
		*s = NULL;
	} else if (!*s && id[0] && m->use.pass.caller == CALLER_HOLDER) {
		find_refuse(b, tenant, id, obstacle);
	}
	return *s ? admission : NOT_ADMITTED;
}

/* One that the peer does not see is not there, whatever it shows. */
static enum admission judge_seen(struct broker *b, const struct broker_msg *m, struct sandbox **s,
				 struct refusal *obstacle)
{
	const char *id = m->use.pass.sandbox;
	enum admission admission = judge(b, m, s, obstacle);

	if (!*s || standing_is_seen_by(b, (*s)->standing, &m->peer))
		return admission;
	refuse_missing(obstacle, id[0] ? id : "with this access token");
	*s = NULL;
	return NOT_ADMITTED;
}

static bool only_looks(enum sandbox_action action)
{
	return action == USE_INFO || action == USE_NETWORK || action == USE_HEALTH;
}

/* For a use that needs more than a running slot. Returns false if it is to be refused. */
static bool use_stored(struct broker *b, const struct broker_msg *m, const struct operation *op,
		       struct sandbox *s, struct refusal *obstacle)
{
	enum sandbox_action action = m->use.action;

	if (s->entry && !only_looks(action) && !entry_is_settled(s->entry, obstacle))
		return false;
	if (action == USE_KILL) {
		if (permit(b, m->id, op))
			removal_kill(b, s, m);
	} else if (action == USE_HEALTH && s->record.paused) {
		return refuse_paused(obstacle, s->record.id);
	} else if (only_looks(action)) {
		carry_out(b, m, op, s);
	} else if (change_of(b, s->record.id)) {
		refuse_held(obstacle, s->record.id);
		return later_ask(b, m, s->record.id, obstacle);
	} else if (action == USE_CONNECT) {
		resume_connect(b, m, op, s);
	} else if (action == USE_NETWORK_SET) {
		amend_network(b, m, op, s);
	} else if (action == USE_NARROW) {
		amend_policy(b, m, op, s);
	} else {
		return resume_for_use(b, m, op, s, obstacle);
	}
	return true;
}

static bool brings_data(enum sandbox_action action)
{
	return action == USE_EXEC || action == USE_PROCESS_INPUT || action == USE_FILE_WRITE ||
	       action == USE_FILE_MKDIR || action == USE_FILE_MOVE || action == USE_PORT;
}

/* A visitor who has proved nothing could otherwise freeze any public sandbox's network. */
static bool take_labels(struct broker *b, const struct broker_msg *m, const struct operation *op,
			struct sandbox *s, bool *kept, struct refusal *obstacle)
{
	uint32_t labels = brings_data(m->use.action) && !op->ration ? m->labels : 0;

	return labels_admit(b, m, s->standing, labels | labels_of_uploads(b, s->standing, m),
			    "an upload", kept, obstacle);
}

/* For one that needs a stream to the agent. It returns as use_stored(). */
static bool use_agent(struct broker *b, const struct broker_msg *m, struct operation *op,
		      struct sandbox *s, struct leave *leave, struct refusal *obstacle)
{
	cleanup_fds struct channel_fds stream = { .count = 0 };
	enum clearance clearance = deeds_clear(b, m, s->standing, leave, obstacle);
	struct span terms;
	bool kept;

	op->approval = leave->approval;
	if (clearance != CLEARED)
		return clearance == CLEARANCE_AWAITED;
	if (!take_labels(b, m, op, s, &kept, obstacle))
		return kept;
	if (!deeds_use_terms(b, m, s->standing, leave, &terms, obstacle) ||
	    !use_open_stream(s->door, s->record.id, &stream, obstacle))
		return false;
	op->rule = leave->rule;
	if (permit(b, m->id, op)) {
		s->ask_id = 0;
		tell_briefly(b, m->id, sandbox_shown(s), &stream, terms);
		if (m->use.action == USE_EXEC || m->use.action == USE_PROCESS_ATTACH)
			outputs_follow(b, s);
	}
	return true;
}

/* Likewise. */
static bool use_admitted(struct broker *b, const struct broker_msg *m, struct operation *op,
			 struct sandbox *s, struct leave *leave, struct refusal *obstacle)
{
	const struct change *c = change_of(b, s->record.id);

	if (s->record.paused || (c && (c->blocks || m->use.action == USE_KILL)))
		return use_stored(b, m, op, s, obstacle);
	if (m->use.action == USE_TIMEOUT &&
	    !admission_judge_life(b, s->standing, m->use.life_ms, obstacle))
		return false;
	if (action_has_stream(m->use.action))
		return use_agent(b, m, op, s, leave, obstacle);
	if (!sandbox_is_alive(s))
		return refuse_missing(obstacle, s->record.id);
	carry_out(b, m, op, s);
	return true;
}

/* Returns false if the use is not the kill of a paused one whose record cannot be read. */
static bool kill_unreadable(struct broker *b, const struct broker_msg *m,
			    const struct operation *op)
{
	struct entry *e = m->use.action == USE_KILL && m->use.pass.caller == CALLER_HOLDER &&
					  !m->peer.key[0] && !m->peer.guest[0] ?
				  find_unreadable(b, m->peer.tenant, m->use.pass.sandbox) :
				  NULL;

	if (e && permit(b, m->id, op))
		removal_kill_unreadable(b, e, m);
	return e;
}

void use_sandbox(struct broker *b, const struct broker_msg *m)
{
	const struct sandbox_use *use = &m->use;
	enum admission admission = NOT_ADMITTED;
	struct operation op = { .kind = OPERATION_USE,
				.peer = &m->peer,
				.sandbox = use->pass.sandbox[0] ? use->pass.sandbox : NULL,
				.life_ms = use->life_ms,
				.use = use };
	struct leave leave = { 0 };
	char detail[USE_DETAIL_SIZE];
	struct sandbox *s = NULL;
	struct refusal obstacle;

	if (peer_is_welcome(b->trust, &m->peer, &obstacle)) {
		admission = judge_seen(b, m, &s, &obstacle);
		if (!s && (catalog_defers(b, m) || kill_unreadable(b, m, &op)))
			return;
		if (!s && obstacle.reason == REFUSED_NO_SANDBOX &&
		    use->pass.caller == CALLER_HOLDER)
			endings_explain(b, &m->peer, use->pass.sandbox, &obstacle);
	}
	/* Without its sandbox, there is no telling what in the detail is a token. */
	if (s) {
		memcpy(detail, use->detail, sizeof(detail));
		sandbox_hide_tokens(s, detail);
		op.sandbox = s->record.id;
		op.standing = s->standing;
		op.ration = admission == ADMITTED_UNPROVEN ? &s->visitors : NULL;
		*(use->action == USE_EXEC ? &op.command : &op.detail) = detail[0] ? detail : NULL;
	}
	if (s && admission == ADMITTED && use->action != USE_KILL &&
	    !fairness_takes_request(b, m, s->standing))
		return;
	if (s && admission != NOT_ADMITTED && use_admitted(b, m, &op, s, &leave, &obstacle))
		return;
	op.obstacle = &obstacle;
	op.ration = use->pass.caller == CALLER_HOLDER ? NULL : &b->strangers;
	permit(b, m->id, &op);
	/* Its vmm may have shut the door and be alive. */
	if (s && admission == ADMITTED && use->action == USE_KILL)
		life_gone(b, s->serial, "its vmm no longer took operations");
}

void use_list(struct broker *b, const struct broker_msg *m)
{
	static struct broker_msg answer = { .type = BROKER_PAGE };
	cleanup_buf struct buf page = BUF_INIT(SANDBOX_PAGE_BYTES);
	struct operation op = { .kind = OPERATION_LIST, .peer = &m->peer };
	bool needs_catalog = !m->filter.without_paused;
	struct refusal obstacle;

	if (needs_catalog && catalog_defers(b, m))
		return;

	const struct viewer viewer = viewer_of(b, &m->peer);
	int r = sandboxes_page(&b->sandboxes, &b->paused, &viewer, &m->filter, &page);

	if (needs_catalog && !catalog_is_ready(b, &obstacle)) {
		op.obstacle = &obstacle;
	} else if (r < 0) {
		refuse_no_memory(&obstacle);
		op.obstacle = &obstacle;
	}
	if (!permit(b, m->id, &op))
		return;
	answer.id = m->id;
	answer.page.records = buf_span(&page);
	answer.page.more = r > 0;
	tell_gateway(b, &answer, NULL);
}
