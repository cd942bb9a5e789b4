#include "supervisor/broker/policy/deeds.h"

#include <stdio.h>

#include "lib/msg/review_msg.h"
#include "lib/policy/layer.h"
#include "lib/span_digest.h"
#include "lib/text/json_strings.h"
#include "supervisor/broker/access/plans.h"
#include "supervisor/broker/network/admit.h"
#include "supervisor/broker/policy/terms.h"
#include "supervisor/broker/tell.h"

/* A deed that did not come, or cannot be read, is taken for one that was cut. */
static struct deed read_deed(struct span bytes, enum deed_kind kind)
{
	struct deed deed;

	return wire_decode(deed_fields, &deed, bytes) == 0 ? deed :
							     (struct deed){ kind, .cut = true };
}

/* However it is reached, the interpreter's port runs code. */
static struct deed port_deed(uint16_t port, struct span bytes)
{
	return port == INTERPRETER_PORT ? read_deed(bytes, DEED_CODE) :
					  (struct deed){ DEED_PORT, .port = port };
}

static bool is_judged(const struct broker_msg *m)
{
	return m->type == BROKER_ASK_RUN || m->use.action == USE_EXEC ||
	       m->use.action == USE_PROCESS_INPUT || m->use.action >= USE_FILE_READ;
}

static uint16_t port_of(const struct broker_msg *m)
{
	return m->type == BROKER_ASK_USE && m->use.action == USE_PORT ? m->use.port : 0;
}

static struct deed deed_of(const struct broker_msg *m)
{
	if (m->type == BROKER_ASK_RUN || m->use.action == USE_EXEC)
		return read_deed(m->deed, DEED_COMMAND);
	if (m->use.action == USE_PROCESS_INPUT)
		return (struct deed){ DEED_INPUT, .has_input = m->deed.len > 0 };
	return m->use.action == USE_PORT ? port_deed(m->use.port, m->deed) :
					   read_deed(m->deed, DEED_READ);
}

static struct answer judge_unconfined(const struct layer *layer, const void *unused)
{
	struct clause files = layer_find(layer, CLAUSE_FILES);

	(void)unused;
	return files.key ? answer_denial(files, "cannot confine the interpreter's cells") :
			   (struct answer){};
}

static struct ruling judge_cell(const struct authority *a, const struct deed *deed)
{
	struct ruling ruling = layers_judge(a, judge_unconfined, NULL);

	if (ruling.verdict != VERDICT_DENY)
		ruling = policy_judge_deed(a, deed);
	/* It only lists the contexts. */
	if (ruling.verdict == VERDICT_ASK && deed->words.len == 0 && !deed->cut)
		ruling.verdict = VERDICT_ALLOW;
	return ruling;
}

/* Only the agent knows whether the command is a terminal. Closing its input gives it nothing. */
static struct ruling judge_input(const struct authority *a, const struct deed *deed)
{
	struct ruling ruling;

	return terms_feeds(a, &ruling) == 0 && deed->has_input ? ruling : (struct ruling){};
}

static struct ruling judge(const struct authority *a, const struct deed *deed, uint16_t port)
{
	if (port == INTERPRETER_PORT)
		return judge_cell(a, deed);
	return deed->kind == DEED_INPUT ? judge_input(a, deed) : policy_judge_deed(a, deed);
}

static bool refuse_deed(struct refusal *obstacle, const struct deed *deed, const char *rule)
{
	static const char *const subjects[DEED_KINDS] = {
		[DEED_COMMAND] = "this command",     [DEED_SCRIPT] = "this shell script",
		[DEED_CODE] = "this code",	     [DEED_TERMINAL] = "a terminal",
		[DEED_INPUT] = "input to a command", [DEED_PORT] = "a connection to this port",
		[DEED_READ] = "reading this path",   [DEED_WRITE] = "writing this path",
		[DEED_CONNECT] = "this connection",  [DEED_PLAN] = "this plan",
	};

	return refuse_by_rule(obstacle, REFUSED_BY_POLICY, rule, "%s is not allowed",
			      subjects[deed->kind]);
}

static bool describe_volumes(const struct volume_mounts *mounts, json_t *context)
{
	static const char *const modes[VOLUME_MODES] = { "ro", "layer", "rw" };

	if (mounts->count > 0 && json_object_set_new(context, "volumes", json_array()) < 0)
		return false;
	for (const struct volume_mount *v = mounts->at; v < mounts->at + mounts->count; v++)
		if (json_array_append_new(json_object_get(context, "volumes"),
					  json_pack("{s:o,s:o,s:s}", "name", text_json(v->name),
						    "path", text_json(v->path), "mode",
						    modes[v->mode])) < 0)
			return false;
	return true;
}

/* A run has no sandbox for its approval to name, so that is bound to all that its sandbox is made of. */
static json_t *context_of_run(const struct broker_msg *m, const struct standing *s)
{
	const struct span parts[] = { m->wish, m->policy };
	char digest[DIGEST_SIZE];

	span_digest(parts, ARRAY_LEN(parts), digest);

	cleanup_json json_t *context =
		json_pack("{s:o,s:s}", "template",
			  text_json(m->run.template[0] ? m->run.template : s->template), "settings",
			  digest);

	return context && describe_volumes(&m->mounts, context) &&
			       (!s->wish || wish_describe(s->wish, context)) ?
		       json_incref(context) :
		       NULL;
}

static enum clearance ask_approver(struct broker *b, const struct broker_msg *m,
				   struct petition *petition, struct leave *leave,
				   struct refusal *obstacle)
{
	bool is_run = m->type == BROKER_ASK_RUN;
	cleanup_json json_t *context = is_run ? context_of_run(m, petition->standing) : NULL;

	if (is_run && !context) {
		refuse_no_memory(obstacle);
		return CLEARANCE_REFUSED;
	}
	petition->context = context;
	return approvals_clear(b, m, petition, leave->approval, obstacle);
}

enum clearance deeds_clear(struct broker *b, const struct broker_msg *m, const struct standing *s,
			   struct leave *leave, struct refusal *obstacle)
{
	struct authority a;

	if (m->type == BROKER_ASK_RUN) {
		leave->deed = BUF_INIT(m->deed.len);
		if (buf_put(&leave->deed, m->deed.data, m->deed.len) < 0) {
			refuse_no_memory(obstacle);
			return CLEARANCE_REFUSED;
		}
	}
	standing_authority(b, s, &a);
	if (a.count == 0 || !is_judged(m))
		return CLEARED;

	const struct deed deed = deed_of(m);
	struct ruling ruling = judge(&a, &deed, port_of(m));
	struct petition petition = {
		.peer = &m->peer, .standing = s, .deed = &deed, .ruling = &ruling
	};

	if (ruling.verdict == VERDICT_DENY || !plans_allow(b, s, &deed, &ruling)) {
		refuse_deed(obstacle, &deed, ruling.rule);
		return CLEARANCE_REFUSED;
	}
	memcpy(leave->rule, ruling.rule, sizeof(leave->rule));
	return ruling.verdict == VERDICT_ASK ? ask_approver(b, m, &petition, leave, obstacle) :
					       CLEARED;
}

static bool make_terms(const struct broker *b, const struct authority *a, const struct standing *s,
		       const struct deed *deed, const struct leave *leave, struct span *terms,
		       struct refusal *obstacle)
{
	bool pins = deed->kind <= DEED_TERMINAL && policy_has_commands(a);

	return terms_make(a, deed, leave->approval[0],
			  pins ? admit_variables(b, s) : span_of(NULL, 0), terms, obstacle);
}

bool deeds_use_terms(const struct broker *b, const struct broker_msg *m, const struct standing *s,
		     const struct leave *leave, struct span *terms, struct refusal *obstacle)
{
	struct authority a;

	*terms = span_of(NULL, 0);
	standing_authority(b, s, &a);
	if (a.count == 0 || !is_judged(m) || (m->use.action == USE_PORT && !leave->approval[0]))
		return true;

	const struct deed deed = deed_of(m);

	return make_terms(b, &a, s, &deed, leave, terms, obstacle);
}

static bool still_passes(const struct authority *a, const struct deed *deed, uint16_t port,
			 bool approved, struct refusal *obstacle)
{
	const struct ruling ruling = judge(a, deed, port);

	if (ruling.verdict == VERDICT_ASK && !approved)
		return refuse_by_rule(obstacle, REFUSED_BY_POLICY, ruling.rule,
				      "a new policy has an approver asked first; send it again");
	return ruling.verdict != VERDICT_DENY || refuse_deed(obstacle, deed, ruling.rule);
}

bool deeds_run_terms(const struct broker *b, const struct standing *s, const struct leave *leave,
		     struct span *terms, struct refusal *obstacle)
{
	struct authority a;

	*terms = span_of(NULL, 0);
	standing_authority(b, s, &a);
	if (a.count == 0)
		return true;

	const struct deed deed = read_deed(buf_span(&leave->deed), DEED_COMMAND);

	return still_passes(&a, &deed, 0, leave->approval[0], obstacle) &&
	       make_terms(b, &a, s, &deed, leave, terms, obstacle);
}

void deeds_review(struct broker *b, const char *tenant)
{
	static struct broker_msg m = { .type = BROKER_REVIEW };

	snprintf(m.peer.tenant, sizeof(m.peer.tenant), "%s", tenant ?: "");
	tell_gateways(b, &m);
}

static bool may_stay_open(const struct authority *a, const struct review_request *r,
			  struct refusal *obstacle)
{
	struct ruling why;

	if (r->feeds & ~terms_feeds(a, &why))
		return refuse_by_rule(
			obstacle, REFUSED_BY_POLICY, why.rule,
			"the rules for commands have changed, so it gets no more input");
	if (!r->port && r->deed.len == 0)
		return true;

	const struct deed deed = r->port ? port_deed(r->port, r->deed) :
					   read_deed(r->deed, DEED_READ);

	return still_passes(a, &deed, r->port, r->approved, obstacle);
}

/* Only a refusal is recorded. A sandbox that has gone takes its streams with it. */
void deeds_ask_review(struct broker *b, const struct broker_msg *m)
{
	static const struct operation_traits traits = { "stream.keep",
							ROLE_CLIENT | ROLE_KEY | ROLE_GUEST,
							.plain = true };
	struct operation op = { .kind = OPERATION_NAMED, .traits = &traits, .peer = &m->peer };
	struct review_request r;
	struct refusal obstacle;
	struct authority a;

	if (wire_decode(review_request_fields, &r, m->body) < 0) {
		refuse(&obstacle, REFUSED_INVALID, "the gateway's question cannot be read");
		op.obstacle = &obstacle;
	} else if ((op.standing = standing_of_sandbox(b, r.sandbox))) {
		standing_authority(b, op.standing, &a);
		op.obstacle = may_stay_open(&a, &r, &obstacle) ? NULL : &obstacle;
	}
	if (permit(b, m->id, &op))
		tell_reply(b, m->id, span_of(NULL, 0), NULL);
}
