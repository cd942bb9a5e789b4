#include "supervisor/broker/audit/outcomes.h"

#include <stdio.h>

#include "lib/msg/outcome_msg.h"
#include "lib/text/json_strings.h"
#include "supervisor/broker/access/operation.h"
#include "supervisor/broker/audit/outputs.h"
#include "supervisor/broker/meters.h"
#include "supervisor/broker/policy/standing.h"
#include "supervisor/broker/tell.h"

#define ACTION_SIZE 32

struct awaited {
	struct list node;
	uint64_t id, seq;
	struct standing *standing; /* held, as a run is over by the time that it is told of */
};

static void forget(struct broker *b, struct awaited *a)
{
	if (!a)
		return;
	list_remove(&a->node);
	b->outcomes.count--;
	standing_drop(&a->standing);
	free(a);
}

/* The newest come last, and most are soon over. */
static struct awaited *find(const struct broker *b, uint64_t id)
{
	for (struct list *at = b->outcomes.list.prev; at != &b->outcomes.list; at = at->prev)
		if (container_of(at, struct awaited, node)->id == id)
			return container_of(at, struct awaited, node);
	return NULL;
}

void outcomes_expect(struct broker *b, uint64_t id, const struct operation *op, uint64_t seq)
{
	if (op->kind != OPERATION_RUN &&
	    !(op->kind == OPERATION_USE && action_has_outcome(op->use->action)))
		return;
	if (b->outcomes.count == OUTCOMES_AWAITED_MAX)
		forget(b, container_of(b->outcomes.list.next, struct awaited, node));

	struct awaited *a = gateway_is_there(b, id) ? malloc(sizeof(*a)) : NULL;

	if (!a)
		return;
	*a = (struct awaited){ .id = id, .seq = seq, .standing = standing_hold(op->standing) };
	list_append(&b->outcomes.list, &a->node);
	b->outcomes.count++;
}

void outcomes_cancel(struct broker *b, uint64_t id)
{
	forget(b, find(b, id));
}

void outcomes_drop_gateway(struct broker *b)
{
	list_for_each(struct awaited, a, &b->outcomes.list)
		if (!gateway_is_there(b, a->id))
			forget(b, a);
}

static json_t *number_if(bool present, uint64_t number)
{
	return present ? json_integer((json_int_t)number) : NULL;
}

static json_t *fields_of(const struct outcome *o, uint64_t seq)
{
	const struct process_end *end = &o->end;
	bool has_reason = o->kind == OUTCOME_FAILED;

	return json_pack("{s:s,s:o*,s:o*,s:o*,s:o*,s:o*,s:o*,s:I,s:I,s:o*}", "outcome",
			 outcome_kind_name(o->kind), "of", number_if(seq, seq), "pid",
			 number_if(o->pid, o->pid), "exit_code",
			 number_if(o->ended && !end->signal, end->code), "signal",
			 number_if(o->ended && end->signal, end->signal), "timed_out",
			 end->timed_out ? json_true() : NULL, "oom_killed",
			 end->oom_killed ? json_true() : NULL, "bytes", o->bytes, "duration_ms",
			 o->duration_ms, "reason", has_reason ? text_json(o->reason) : NULL);
}

/* Without its sandbox, there is no telling what in the detail is a token. */
static const char *detail_of(struct broker *b, const char *tenant, struct outcome *o)
{
	const struct sandbox *s = o->detail[0] ? sandboxes_find(&b->sandboxes, tenant, o->sandbox) :
						 NULL;

	if (!s)
		return NULL;
	sandbox_hide_tokens(s, o->detail);
	return o->detail;
}

static void record(struct broker *b, const struct peer *peer, struct outcome *o,
		   struct standing *standing, uint64_t seq)
{
	const struct sandbox_use use = { .action = o->action };
	const struct operation of = { .kind = o->is_run ? OPERATION_RUN : OPERATION_USE,
				      .use = &use };
	char action[ACTION_SIZE];
	const struct operation_traits traits = { action, .routine = true };
	cleanup_json json_t *extra = fields_of(o, seq);
	struct refusal refusal, same;
	const struct operation op = { .kind = OPERATION_NAMED,
				      .peer = peer,
				      .traits = &traits,
				      .sandbox = o->sandbox,
				      .detail = detail_of(b, peer->tenant, o),
				      .obstacle = o->kind == OUTCOME_REFUSED ? &refusal : NULL,
				      .standing = standing,
				      .extra = extra };

	snprintf(action, sizeof(action), "%s.result", operation_traits(&of)->name);
	if (op.obstacle)
		refuse(&refusal, REFUSED_FORBIDDEN, "it was denied once it had begun: %s",
		       o->reason);
	if (extra)
		authorise(b->audit, b->trust, &op, &same);
}

void outcomes_hear(struct broker *b, const struct broker_msg *m)
{
	struct outcome o;

	if (wire_decode(outcome_fields, &o, m->body) < 0)
		return;

	struct awaited *a = find(b, o.ask_id);
	struct standing *s = a && a->standing ? a->standing : standing_of_sandbox(b, o.sandbox);

	if (s && strcmp(s->maker.tenant, m->peer.tenant) != 0)
		s = NULL;
	/* Of a command that goes on, one who has only listened has nothing to tell. */
	if (o.action != USE_PROCESS_ATTACH || o.ended || o.kind == OUTCOME_REFUSED)
		record(b, &m->peer, &o, s, a ? a->seq : 0);
	meters_outcome(b->meters, &o);
	if (s && o.is_run)
		outputs_keep(b, s, o.output);
	forget(b, a);
}
