#include "supervisor/gateway/call/outcome.h"

#include <stdio.h>

#include "lib/clock.h"

void outcome_begin(struct outcome_watch *w, const struct ask *ask, const struct broker_msg *answer)
{
	struct outcome *o = &w->outcome;

	o->is_run = ask->type == BROKER_ASK_RUN;
	if (!o->is_run && !(ask->type == BROKER_ASK_USE && action_has_stream(ask->use->action)))
		return;
	o->ask_id = answer->id;
	o->action = o->is_run ? USE_EXEC : ask->use->action;
	memcpy(o->sandbox, o->is_run ? answer->grant.sandbox : answer->sandbox.id,
	       sizeof(o->sandbox));
	if (!o->is_run)
		memcpy(o->detail, ask->use->detail, sizeof(o->detail));
	w->peer = *ask->peer;
	w->began_ms = monotonic_ms();
}

void outcome_hear(struct outcome_watch *w, const struct agent_msg *m)
{
	struct outcome *o = &w->outcome;
	struct process_msg news;

	if (m->type == AGENT_DATA || m->type == AGENT_STDOUT || m->type == AGENT_STDERR)
		o->bytes += m->data.len;
	if (m->type != AGENT_PROCESS || o->ended ||
	    wire_decode(process_msg_fields, &news, m->data) < 0)
		return;
	if (news.type == PROCESS_STARTED)
		o->pid = news.started.pid;
	o->ended = news.type == PROCESS_ENDED;
	if (o->ended)
		o->end = news.end;
}

void outcome_fail(struct outcome_watch *w, const struct problem *problem)
{
	struct outcome *o = &w->outcome;

	if (o->kind != OUTCOME_DONE)
		return;
	if (!problem) {
		o->kind = OUTCOME_LEFT;
		return;
	}
	o->kind = problem->code == PROBLEM_DENIED || problem->code == PROBLEM_POLICY_DENIED ?
			  OUTCOME_REFUSED :
			  OUTCOME_FAILED;
	snprintf(o->reason, sizeof(o->reason), "%s", problem_name(problem));
}

void outcome_tell(struct outcome_watch *w)
{
	cleanup_buf struct buf body = BUF_INIT(BODY_BYTES_MAX);
	struct outcome *o = &w->outcome;

	if (!o->ask_id)
		return;
	o->duration_ms = monotonic_ms() - w->began_ms;
	/* What went wrong after a command's end was not the command's doing. */
	if (o->ended)
		o->kind = OUTCOME_DONE;
	if (o->kind != OUTCOME_REFUSED)
		o->detail[0] = '\0';
	if ((action_has_outcome(o->action) || o->kind == OUTCOME_REFUSED) &&
	    wire_encode(outcome_fields, o, &body) == 0)
		broker_link_tell_outcome(&w->peer, buf_span(&body));
	*w = (struct outcome_watch){ .began_ms = 0 };
}
