/* Minted keys. A key's text is made here and told once; the broker has only its digest. */
#include "lib/text/hex.h"
#include "supervisor/gateway/call/call.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/json/field.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/policy/key_request.h"
#include "supervisor/gateway/policy/own_policy.h"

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

	if (query_check(k->call.visit.request->query, (const char *[]){ NULL }, problem) < 0 ||
	    json_check_members(body, members, "the request", problem) < 0 ||
	    own_policy_compile(field_of(body, "policy"), "policy", policy, problem) < 0)
		return -EINVAL;
	q->policy = buf_span(policy);
	return key_order_read(body, &q->order, k->text, problem);
}

/* It is not quoted, as it may be the key itself. */
static int read_id(const struct visit *v, struct key_request *q, struct problem *problem)
{
	if (v->rest.len >= sizeof(q->id))
		return problem_invalid(problem, "a key is named by its id, which starts with key_");
	memcpy(q->id, v->rest.data, v->rest.len);
	return 0;
}

static int read_copy(const struct visit *v, json_t *body, struct key_request *q, struct buf *record,
		     struct problem *problem)
{
	const json_t *text = field_of(body, "key");

	if (query_check(v->request->query, (const char *[]){ NULL }, problem) < 0 ||
	    json_check_members(body, (const char *[]){ "record", "key", NULL }, "the request",
			       problem) < 0)
		return -EINVAL;
	if (json_to_base64(field_of(body, "record"), record) < 0)
		return problem_invalid(problem, "record must be a key's, just as a node gave it");
	if (text && !looks_like_key(field_string(text) ?: ""))
		return problem_invalid(problem, "key is not a minted key");
	if (text)
		key_digest(field_string(text), q->order.digest);
	q->record = buf_span(record);
	return read_id(v, q, problem);
}

static int read_other(const struct visit *v, json_t *body, struct key_request *q,
		      struct problem *problem)
{
	static const char *const parameters[KEY_ACTIONS][3] = {
		[KEY_LIST] = { "tenant", "after" },
		[KEY_SHOW] = { "tenant" },
		[KEY_REVOKE] = { "tenant", "remember" },
		[KEY_RECORD] = { "tenant" },
		[KEY_LIST_ALL] = { "after" },
		[KEY_REVOKED] = { "tenant" },
	};
	struct span query = v->request->query;

	if (query_check(query, parameters[q->action], problem) < 0 ||
	    json_check_members(body, (const char *[]){ NULL }, "the request", problem) < 0 ||
	    query_text(query, "tenant", q->tenant, sizeof(q->tenant), problem) < 0 ||
	    query_text(query, "after", q->id, sizeof(q->id), problem) < 0 ||
	    query_flag(query, "remember", &q->remembers, problem) < 0)
		return -EINVAL;
	if (q->tenant[0] && !tenant_name_is_sound(q->tenant))
		return problem_invalid(problem, "tenant is not a tenant's name");
	return read_id(v, q, problem);
}

static void begin(struct call *c, json_t *body)
{
	struct key_request q = { .action = c->visit.variant };
	cleanup_buf struct buf bytes = BUF_INIT(q.action == KEY_ADOPT ? KEY_RECORD_MAX :
									POLICY_BYTES_MAX);
	struct key_call *k = (struct key_call *)c;
	struct problem problem;

	k->question = BUF_INIT(BODY_BYTES_MAX);
	if ((q.action == KEY_MINT  ? read_mint(k, body, &q, &bytes, &problem) :
	     q.action == KEY_ADOPT ? read_copy(&c->visit, body, &q, &bytes, &problem) :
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

static json_t *revoked_json(struct span numbers)
{
	cleanup_json json_t *ids = json_array();
	char id[KEY_ID_SIZE] = KEY_ID_PREFIX;
	struct span number;

	for (struct cursor rest = cursor_of(numbers);
	     cursor_take(&rest, KEY_NUMBER_BYTES, &number) == 0;) {
		hex_encode(id + strlen(KEY_ID_PREFIX), number.data, number.len);
		if (json_array_append_new(ids, json_string(id)) < 0)
			return NULL;
	}
	return json_pack("{s:O}", "revoked", ids);
}

static void granted(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	enum key_action action = c->visit.variant;
	bool is_of_one = action == KEY_MINT || action == KEY_SHOW || action == KEY_ADOPT;
	struct key_facts facts;
	struct key_page page;

	(void)fds;
	if (action == KEY_RECORD)
		call_reply(c, 200, json_pack("{s:o}", "record", json_from_base64(answer->body)));
	else if (action == KEY_REVOKED)
		call_reply(c, 200, revoked_json(answer->body));
	else if (wire_decode(key_page_fields, &page, answer->body) < 0 ||
		 (is_of_one && wire_decode(key_facts_fields, &facts, page.facts) < 0))
		call_misanswered(c);
	else if (action == KEY_MINT)
		call_reply(c, 201, key_json(&facts, ((struct key_call *)c)->text, true));
	else if (is_of_one)
		call_reply(c, 200, key_json(&facts, NULL, true));
	else if (action != KEY_REVOKE)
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
	{ "GET", "/v1/keys/{name}/record", route_key, DIALECT_V1, KEY_RECORD },
	{ "PUT", "/v1/keys/{name}", route_key, DIALECT_V1, KEY_ADOPT },
	{ "GET", "/v1/revoked-keys", route_key, DIALECT_V1, KEY_REVOKED },
	{ "GET", "/v1/node/keys", route_key, DIALECT_V1, KEY_LIST_ALL },
	{ 0 },
};
