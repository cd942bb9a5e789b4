/* Approvals, for approvers and operators. */
#include "lib/msg/approval_msg.h"
#include "lib/msg/secret_msg.h"
#include "lib/text/json_strings.h"
#include "lib/text/json_time.h"
#include "supervisor/gateway/call/call.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/json/field.h"
#include "supervisor/gateway/json/json_load.h"

#define BODY_MAX (16 * KIB)

struct approval_call {
	struct call call;
	struct approval_request request;
	struct buf body;
};

static json_t *party_json(const struct party *party)
{
	if (!party->tenant[0])
		return json_null();
	return json_pack("{so so}", "tenant", text_json(party->tenant), "name",
			 text_json(party->name));
}

static json_t *approval_json(const struct approval *a)
{
	json_t *context = a->context.len == 0 ?
				  json_null() :
				  json_loadb((const char *)a->context.data, a->context.len,
					     JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

	return json_pack("{ss ss ss so so so so so so so so so so so so so ss}", "id", a->id,
			 "state", approval_state_name(a->state), "tenant", a->tenant, "sandbox",
			 text_or_null(a->sandbox), "task", text_or_null(a->task), "asker",
			 party_json(&a->asker), "maker", party_json(&a->maker), "key",
			 text_or_null(a->key), "guest", text_or_null(a->guest), "rule",
			 text_json(a->rule), "labels", labels_json(a->labels), "deed",
			 deed_json(&a->deed), "context", context, "asked_at",
			 json_time(a->asked_ms), "expires_at",
			 json_time(a->asked_ms + a->timeout_ms), "answer",
			 a->answerer.tenant[0] ?
				 json_pack("{so so}", "by", party_json(&a->answerer), "comment",
					   text_or_null(a->comment)) :
				 json_null(),
			 "digest", a->digest);
}

static int read_list(struct span query, struct approval_request *q, struct problem *problem)
{
	static const char *const names[] = { "tenant", "all", "after", NULL };

	if (query_check(query, names, problem) < 0 ||
	    query_text(query, "tenant", q->tenant, sizeof(q->tenant), problem) < 0 ||
	    query_flag(query, "all", &q->all, problem) < 0 ||
	    query_number(query, "after", 0, INT64_MAX, &q->after_ms, problem) < 0)
		return -EINVAL;
	if (q->tenant[0] && !tenant_name_is_sound(q->tenant))
		return problem_invalid(problem, "tenant: this is not a tenant's name");
	return 0;
}

static int read_one(const struct visit *v, json_t *body, struct approval_request *q,
		    struct problem *problem)
{
	static const char *const none[] = { NULL }, *const fields[] = { "comment", NULL };
	json_t *comment = field_of(body, "comment");

	if (v->rest.len < sizeof(q->id))
		memcpy(q->id, v->rest.data, v->rest.len);
	if (!approval_id_is_sound(q->id))
		return problem_set(problem, PROBLEM_NO_SUCH_ITEM,
				   "an approval's id is up to %zu letters and digits",
				   sizeof(q->id) - 1);
	if (json_check_members(body, fields, "the request", problem) < 0 ||
	    query_check(v->request->query, none, problem) < 0)
		return -EINVAL;
	if (!comment || field_is(comment, ""))
		return 0;
	return field_copy(field_string(comment), "comment", q->comment, sizeof(q->comment),
			  problem);
}

static void begin(struct call *c, json_t *body)
{
	struct approval_call *a = (struct approval_call *)c;
	struct approval_request *q = &a->request;
	struct problem problem;

	q->action = c->visit.variant;
	a->body = BUF_INIT(BODY_BYTES_MAX);
	if ((q->action == APPROVAL_LIST ? read_list(c->visit.request->query, q, &problem) :
					  read_one(&c->visit, body, q, &problem)) < 0)
		call_fail(c, &problem);
	else if (wire_encode(approval_request_fields, q, &a->body) < 0)
		call_no_memory(c);
	c->ask.type = BROKER_ASK_APPROVAL;
	c->ask.body = buf_span(&a->body);
	call_ask(c);
}

static void granted(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	cleanup_json json_t *all = json_array();
	struct approval_page page = { .more = false };
	struct approval one = { .asked_ms = 0 };
	struct wire rest = { .error = wire_decode(approval_page_fields, &page, answer->body) };

	(void)fds;
	for (rest.in = cursor_of(page.approvals); !rest.error && rest.in.left > 0;) {
		approval_fields(&rest, &one);
		wire_check(&rest,
			   rest.error || json_array_append_new(all, approval_json(&one)) == 0);
	}
	if (rest.error)
		call_refuse(c, PROBLEM_OVERLOADED, "the broker's answer cannot be passed on");
	else if (c->visit.variant != APPROVAL_LIST)
		call_reply(c, 200, json_incref(json_array_get(all, 0)));
	else
		call_reply(c, 200,
			   json_pack("{sO so}", "approvals", all, "next",
				     page.more ? json_sprintf("%llu",
							      (unsigned long long)one.asked_ms) :
						 json_null()));
}

static void done(struct call *c)
{
	buf_done(&((struct approval_call *)c)->body);
}

static void route_approval(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct approval_call),
		.json_max = BODY_MAX,
		.begin = begin,
		.granted = granted,
		.done = done,
	};

	call_start(v, &kind);
}

const struct route approval_routes[] = {
	{ "GET", "/v1/approvals", route_approval, DIALECT_V1, APPROVAL_LIST },
	{ "GET", "/v1/approvals/{name}", route_approval, DIALECT_V1, APPROVAL_SHOW },
	{ "POST", "/v1/approvals/{name}/approve", route_approval, DIALECT_V1, APPROVAL_APPROVE },
	{ "POST", "/v1/approvals/{name}/deny", route_approval, DIALECT_V1, APPROVAL_DENY },
	{ 0 },
};
