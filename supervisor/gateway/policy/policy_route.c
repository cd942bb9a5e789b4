/* The node's and the tenants' policies, and what the levels say to an action. */
#include "lib/policy/clause.h"
#include "lib/text/scan.h"
#include "supervisor/gateway/call/call.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/policy/explain_request.h"
#include "supervisor/gateway/policy/ruling_json.h"

#define EXPLAIN_BODY_MAX (256 * KIB)

struct policy_call {
	struct call call;
	struct explain_form form; /* every action uses its request and policy */
	struct buf text, question;
};

static void ask(struct policy_call *p)
{
	p->question = BUF_INIT(BODY_BYTES_MAX);
	if (wire_encode(policy_request_fields, &p->form.request, &p->question) < 0)
		call_no_memory(&p->call);
	p->call.kind_bytes += p->question.capacity + p->form.policy.capacity;
	p->call.ask.type = BROKER_ASK_POLICY;
	p->call.ask.body = buf_span(&p->question);
	call_ask(&p->call);
}

static void begin_level(struct call *c, json_t *body)
{
	static const char *const names[] = { "tenant", NULL };
	struct policy_call *p = (struct policy_call *)c;
	struct policy_request *q = &p->form.request;
	struct span query = c->visit.request->query;
	struct problem problem;
	int r = query_check(query, names, &problem);

	(void)body;
	q->action = c->visit.variant;
	p->text = BUF_INIT(POLICY_TEXT_MAX);
	p->form.policy = BUF_INIT(POLICY_BYTES_MAX);
	r = r ?: query_text(query, "tenant", q->source.tenant, sizeof(q->source.tenant), &problem);
	/* A variable that a script forgot to set must not stand for the node. */
	if (r > 0 && !q->source.tenant[0])
		r = problem_invalid(&problem,
				    "tenant is empty; for the node's policy, leave it out");
	if (r < 0)
		call_fail(c, &problem);
}

/* What lifts every restriction is more often a mistake, such as a file that lost its line ends. */
static int compile(struct policy_call *p, struct problem *problem)
{
	struct policy_source *source = &p->form.request.source;
	struct span text = buf_span(&p->text);
	struct error why;
	int r = policy_compile(text, &p->form.policy, NULL, &why);

	if (r == -ENOMEM)
		return problem_no_memory(problem);
	if (r < 0)
		return problem_invalid(problem, "%s; the old policy is still in force", why.text);
	if (p->form.policy.len == 0 && !span_equal(span_trim(text), span_text("{}")))
		return problem_invalid(
			problem, "the policy is empty; to have none, DELETE it (`kiln policy rm`)");
	source->policy = buf_span(&p->form.policy);
	if (policy_text_fits(source->policy, text) && utf8_valid(text))
		source->text = text;
	return 0;
}

static void take_text(struct call *c, struct span bytes, bool last)
{
	struct policy_call *p = (struct policy_call *)c;
	int r = buf_put(&p->text, bytes.data, bytes.len);
	struct problem problem;

	c->kind_bytes = p->text.capacity;
	if (r == -EMSGSIZE)
		call_refuse(c, PROBLEM_TOO_LARGE, "a policy has at most %llu KiB",
			    POLICY_TEXT_MAX / KIB);
	else if (r < 0)
		call_no_memory(c);
	else if (last && c->visit.variant == POLICY_APPLY && compile(p, &problem) < 0)
		call_fail(c, &problem);
	else if (last)
		ask(p);
}

static void reply_level(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct policy_source s;

	(void)fds;
	if (wire_decode(policy_source_fields, &s, answer->body) < 0) {
		call_refuse(c, PROBLEM_OVERLOADED, "the broker's answer cannot be passed on");
		return;
	}

	bool damaged = span_equal(s.policy, policy_damaged());

	if (c->visit.variant == POLICY_REMOVE)
		call_reply_empty(c);
	else
		call_reply(c, 200,
			   json_pack("{s:o,s:o,s:o,s:b}", "tenant", text_or_null(s.tenant),
				     "policy",
				     s.exists && !damaged ? policy_json(s.policy) : json_null(),
				     "text", s.text.len > 0 ? json_from_lossy(s.text) : json_null(),
				     "damaged", damaged));
}

static void begin_explain(struct call *c, json_t *body)
{
	static const char *const none[] = { NULL };
	struct policy_call *p = (struct policy_call *)c;
	struct problem problem;

	if (query_check(c->visit.request->query, none, &problem) < 0 ||
	    explain_form_read(&p->form, body, &problem) < 0)
		call_fail(c, &problem);
	else
		ask(p);
}

static json_t *levels_json(const struct explanation *e)
{
	cleanup_json json_t *levels = json_array();

	for (uint32_t i = 0; i < e->count; i++) {
		const struct level *level = &e->levels[i].level;
		json_t *one = json_pack("{s:s,s:o}", "level", level_kind_name(level->kind), "name",
					text_or_null(level->name));

		if (json_array_append_new(levels, one) < 0 ||
		    json_object_update_new(one, ruling_json(&e->levels[i].ruling)) < 0)
			return NULL;
	}
	return json_incref(levels);
}

static void reply_explanation(struct call *c, const struct broker_msg *answer,
			      struct channel_fds *fds)
{
	const struct policy_request *q = &((struct policy_call *)c)->form.request;
	struct explanation e;

	(void)fds;
	if (wire_decode(explanation_fields, &e, answer->body) < 0) {
		call_refuse(c, PROBLEM_OVERLOADED, "the broker's answer cannot be passed on");
		return;
	}

	cleanup_json json_t *reply = ruling_json(&e.ruling);

	if (json_object_set_new(reply, "levels", levels_json(&e)) < 0 ||
	    (!q->name[0] && json_object_set_new(reply, "action", deed_json(&q->deed)) < 0))
		call_no_memory(c);
	else
		call_reply(c, 200, json_incref(reply));
}

static void done(struct call *c)
{
	struct policy_call *p = (struct policy_call *)c;

	explain_form_done(&p->form);
	buf_done(&p->text);
	buf_done(&p->question);
}

static void route_level(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct policy_call),
		.begin = begin_level,
		.body = take_text,
		.granted = reply_level,
		.done = done,
	};

	call_start(v, &kind);
}

static void route_explain(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct policy_call),
		.json_max = EXPLAIN_BODY_MAX,
		.begin = begin_explain,
		.granted = reply_explanation,
		.done = done,
	};

	call_start(v, &kind);
}

const struct route policy_routes[] = {
	{ "GET", "/v1/policy", route_level, DIALECT_V1, POLICY_SHOW },
	{ "PUT", "/v1/policy", route_level, DIALECT_V1, POLICY_APPLY },
	{ "DELETE", "/v1/policy", route_level, DIALECT_V1, POLICY_REMOVE },
	{ "POST", "/v1/policy/explain", route_explain, DIALECT_V1, POLICY_EXPLAIN },
	{ 0 },
};
