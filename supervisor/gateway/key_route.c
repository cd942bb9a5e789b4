/* Minted keys. A key's text is made here and told once; the broker has only its digest. */
#include "lib/policy/policy.h"
#include "supervisor/gateway/call.h"
#include "supervisor/gateway/field.h"
#include "supervisor/gateway/json_load.h"
#include "supervisor/gateway/key_request.h"
#include "supervisor/gateway/query.h"

/* A policy's text, with each byte escaped. */
#define BODY_MAX (8 * POLICY_TEXT_MAX)

struct key_call {
	struct call call;
	char text[KEY_TEXT_SIZE];
	struct buf question;
};

static int read_mint(struct key_call *k, json_t *body, struct key_request *q, struct buf *policy,
		     struct problem *problem)
{
	static const char *const members[] = { "policy", "ttl_ms", "name", NULL };
	const json_t *document = field_of(body, "policy");
	struct error err;

	if (query_check(k->call.visit.request->query, (const char *[]){ NULL }, problem) < 0 ||
	    json_check_members(body, members, "the request", problem) < 0)
		return -EINVAL;

	int r = document ? policy_compile_json(document, policy, &err) : 0;

	if (r < 0)
		return r == -ENOMEM ? problem_no_memory(problem) :
				      problem_invalid(problem, "policy: %s", err.text);
	q->policy = buf_span(policy);
	return key_order_read(body, &q->order, k->text, problem);
}

static int read_other(const struct visit *v, json_t *body, struct key_request *q,
		      struct problem *problem)
{
	const char *const parameters[] = { "tenant", q->action == KEY_LIST ? "after" : NULL, NULL };
	struct span query = v->request->query;

	if (query_check(query, parameters, problem) < 0 ||
	    json_check_members(body, (const char *[]){ NULL }, "the request", problem) < 0 ||
	    query_text(query, "tenant", q->tenant, sizeof(q->tenant), problem) < 0)
		return -EINVAL;
	if (q->tenant[0] && !tenant_name_is_sound(q->tenant))
		return problem_invalid(problem, "tenant is not a tenant's name");
	if (q->action == KEY_LIST)
		return MIN(query_text(query, "after", q->id, sizeof(q->id), problem), 0);
	/* It is not quoted, as it may be the key itself. */
	if (v->rest.len >= sizeof(q->id))
		return problem_invalid(problem, "a key is named by its id, which starts with key_");
	memcpy(q->id, v->rest.data, v->rest.len);
	return 0;
}

static void begin(struct call *c, json_t *body)
{
	cleanup_buf struct buf policy = BUF_INIT(POLICY_BYTES_MAX);
	struct key_request q = { .action = c->visit.variant };
	struct key_call *k = (struct key_call *)c;
	struct problem problem;

	k->question = BUF_INIT(BODY_BYTES_MAX);
	if ((q.action == KEY_MINT ? read_mint(k, body, &q, &policy, &problem) :
				    read_other(&c->visit, body, &q, &problem)) < 0)
		call_fail(c, &problem);
	else if (wire_encode(key_request_fields, &q, &k->question) < 0)
		call_no_memory(c);
	c->kind_bytes = k->question.capacity;
	c->ask.type = BROKER_ASK_KEY;
	c->ask.body = buf_span(&k->question);
	call_ask(c);
}

static json_t *list_json(const struct key_page *page)
{
	cleanup_json json_t *keys = json_array();
	struct key_facts facts = { 0 };

	for (struct wire w = { .in = cursor_of(page->facts) }; w.in.left > 0;) {
		key_facts_fields(&w, &facts);
		if (w.error || json_array_append_new(keys, key_json(&facts, NULL, false)) < 0)
			return NULL;
	}
	return json_pack("{s:O,s:s?}", "keys", keys, "next", page->more ? facts.id : NULL);
}

static void granted(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	enum key_action action = c->visit.variant;
	bool is_of_one = action == KEY_MINT || action == KEY_SHOW;
	struct key_facts facts;
	struct key_page page;

	(void)fds;
	if (wire_decode(key_page_fields, &page, answer->body) < 0 ||
	    (is_of_one && wire_decode(key_facts_fields, &facts, page.facts) < 0))
		call_refuse(c, PROBLEM_NODE_FAILED, "the broker's answer does not fit the request");
	else if (action == KEY_MINT)
		call_reply(c, 201, key_json(&facts, ((struct key_call *)c)->text, true));
	else if (action == KEY_SHOW)
		call_reply(c, 200, key_json(&facts, NULL, true));
	else if (action == KEY_LIST)
		call_reply(c, 200, list_json(&page));
	else
		call_reply_empty(c);
}

static void done(struct call *c)
{
	struct key_call *k = (struct key_call *)c;

	explicit_bzero(k->text, sizeof(k->text));
	buf_done(&k->question);
}

static void route_key(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct key_call),
		.json_max = BODY_MAX,
		.begin = begin,
		.granted = granted,
		.done = done,
	};

	call_start(v, &kind);
}

const struct route key_routes[] = {
	{ "POST", "/v1/keys", route_key, DIALECT_V1, KEY_MINT },
	{ "GET", "/v1/keys", route_key, DIALECT_V1, KEY_LIST },
	{ "GET", "/v1/keys/{name}", route_key, DIALECT_V1, KEY_SHOW },
	{ "DELETE", "/v1/keys/{name}", route_key, DIALECT_V1, KEY_REVOKE },
	{ 0 },
};
