/* POST /v1/plans: a verdict for each step, and if it is asked for, the key that allows just those. */
#include "lib/msg/plan_msg.h"
#include "supervisor/gateway/call/call.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/json/field.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/policy/key_request.h"
#include "supervisor/gateway/policy/plan_request.h"
#include "supervisor/gateway/policy/ruling_json.h"

#define BODY_MAX (256 * KIB)

struct plan_call {
	struct call call;
	char text[KEY_TEXT_SIZE];
	struct buf steps, question;
};

static int read_request(struct plan_call *p, json_t *body, struct problem *problem)
{
	static const char *const members[] = { "steps", "mint", "ttl_ms", "name", NULL };
	cleanup_buf struct buf policy = BUF_INIT(POLICY_BYTES_MAX);
	struct plan_request q = { 0 };
	struct error err;

	if (query_check(p->call.visit.request->query, (const char *[]){ NULL }, problem) < 0 ||
	    json_check_members(body, members, "the request", problem) < 0 ||
	    plan_steps_read(field_of(body, "steps"), &p->steps, problem) < 0 ||
	    field_flag(body, "mint", &q.mints, problem) < 0 ||
	    key_order_read(body, &q.order, p->text, problem) < 0)
		return -EINVAL;
	q.steps = buf_span(&p->steps);

	int r = steps_compile(q.steps, &policy, &err);

	if (r == -EINVAL)
		return problem_invalid(problem, "the plan cannot be made a policy: %s", err.text);
	q.policy = buf_span(&policy);
	return field_check_room(r ?: wire_encode(plan_request_fields, &q, &p->question), problem);
}

static void begin(struct call *c, json_t *body)
{
	struct plan_call *p = (struct plan_call *)c;
	struct problem problem;

	p->steps = BUF_INIT(PLAN_BYTES_MAX);
	p->question = BUF_INIT(BODY_BYTES_MAX);
	if (read_request(p, body, &problem) < 0)
		call_fail(c, &problem);
	c->kind_bytes = p->steps.capacity + p->question.capacity;
	c->ask.type = BROKER_ASK_PLAN;
	c->ask.body = buf_span(&p->question);
	call_ask(c);
}

static json_t *reply_json(const struct plan_call *p, const struct plan_reply *reply)
{
	cleanup_json json_t *steps = json_array();
	struct wire rulings = { .in = cursor_of(reply->rulings) };
	enum verdict worst = VERDICT_ALLOW;
	struct step step;

	for (struct cursor rest = cursor_of(buf_span(&p->steps)); steps_next(&rest, &step);) {
		json_t *one = step_json(&step);
		struct ruling ruling = { 0 };

		ruling_fields(&rulings, &ruling);
		if (json_array_append_new(steps, one) < 0 || rulings.error ||
		    json_object_update_new(one, ruling_json(&ruling)) < 0)
			return NULL;
		worst = MAX(worst, ruling.verdict);
	}
	return json_pack("{s:s,s:O,s:s?,s:o}", "verdict", verdict_name(worst), "steps", steps,
			 "approval", reply->approval[0] ? reply->approval : NULL, "key",
			 reply->key.id[0] ? key_json(&reply->key, p->text, false) : json_null());
}

static void granted(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct plan_reply reply;

	(void)fds;
	if (wire_decode(plan_reply_fields, &reply, answer->body) < 0)
		call_misanswered(c);
	else
		call_reply(c, reply.key.id[0] ? 201 : 200,
			   reply_json((struct plan_call *)c, &reply));
}

static void done(struct call *c)
{
	struct plan_call *p = (struct plan_call *)c;

	explicit_bzero(p->text, sizeof(p->text));
	buf_done(&p->steps);
	buf_done(&p->question);
}

static void route_plan(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct plan_call),
		.json_max = BODY_MAX,
		.begin = begin,
		.granted = granted,
		.done = done,
	};

	call_start(v, &kind);
}

const struct route plan_routes[] = {
	{ "POST", "/v1/plans", .start = route_plan },
	{ 0 },
};
