/* Making a long-lived sandbox, in both APIs: a slot from the broker, KEEP to its agent, and back. */
#include "supervisor/gateway/call/asker.h"
#include "supervisor/gateway/call/call.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/sandbox/life_json.h"
#include "supervisor/gateway/sandbox/life_request.h"
#include "supervisor/gateway/storage/mounts_json.h"

struct create {
	struct call call;
	struct create_request request;
	uint64_t unkept_id; /* of the create, from its answer until the sandbox is kept */
};

static void begin(struct call *c, json_t *body)
{
	struct create_request *request = &((struct create *)c)->request;
	const char *key = http_header(c->visit.request, "Idempotency-Key");
	struct problem problem;

	if (query_check(c->visit.request->query, (const char *[]){ NULL }, &problem) < 0 ||
	    create_request_read(request, c->visit.variant, body, key, &problem) < 0) {
		call_fail(c, &problem);
		return;
	}
	c->kind_bytes = request->env.capacity + request->metadata.capacity +
			request->wish.capacity + request->policy.capacity;
	if (c->visit.dialect == DIALECT_E2B)
		asker_take_metadata(conn_asker(c->visit.conn), request->order.metadata);
	c->ask.type = BROKER_ASK_CREATE;
	c->ask.order = &request->order;
	c->ask.mounts = &request->mounts;
	c->ask.wish = buf_span(&request->wish);
	c->ask.policy = buf_span(&request->policy);
	call_ask(c);
}

static int put_variable(struct buf *env, const char *start, const char *value)
{
	return buf_put(env, start, strlen(start)) ?: buf_put_string(env, value);
}

/* The client's own come last, and so can replace ours. */
static void tell_keep(struct create *create, const struct broker_msg *answer)
{
	const struct sandbox_record *record = &answer->sandbox;
	cleanup_buf struct buf env = BUF_INIT(AGENT_STRINGS_MAX);
	struct agent_msg m = { .type = AGENT_KEEP };

	if (mounts_put(&create->call.to_agent, &answer->mounts) < 0 ||
	    put_variable(&env, "E2B_SANDBOX=", "true") < 0 ||
	    put_variable(&env, "E2B_SANDBOX_ID=", record->id) < 0 ||
	    put_variable(&env, "E2B_TEMPLATE_ID=", record->template) < 0 ||
	    put_variable(&env, "KILN_SANDBOX_ID=", record->id) < 0 ||
	    buf_put(&env, answer->variables.data, answer->variables.len) < 0 ||
	    buf_put(&env, create->request.env.data, create->request.env.len) < 0) {
		call_no_memory(&create->call);
		return;
	}
	m.context.env = buf_span(&env);
	memcpy(m.context.cwd, create->request.cwd, sizeof(m.context.cwd));
	call_tell(&create->call, &m);
}

static void granted(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct create *create = (struct create *)c;

	if (fds->count > 0) {
		create->unkept_id = answer->id;
		c->fate.unkept = true;
		tell_keep(create, answer);
		return;
	}
	create->unkept_id = 0;
	call_reply(c, 201,
		   (c->visit.dialect == DIALECT_V1 ? sandbox_json :
						     e2b_sandbox_json)(&answer->sandbox));
}

static void heard(struct call *c, const struct agent_msg *m)
{
	if (m->type != AGENT_DONE) {
		call_broken(c);
		return;
	}
	c->ask.type = BROKER_ASK_KEEP;
	c->ask.create_id = ((struct create *)c)->unkept_id;
	call_ask(c);
}

static void done(struct call *c)
{
	struct create *create = (struct create *)c;

	if (create->unkept_id)
		ask_retract(create->unkept_id);
	create_request_done(&create->request);
}

static void route_create(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct create),
		.begin = begin,
		.granted = granted,
		.heard = heard,
		.done = done,
	};

	call_start(v, &kind);
}

const struct route create_routes[] = {
	{ "POST", "/v1/sandboxes", route_create, DIALECT_V1, CREATE_V1 },
	{ "POST", "/sandboxes", route_create, DIALECT_E2B, CREATE_E2B_OLD },
	{ "POST", "/v2/sandboxes", route_create, DIALECT_E2B, CREATE_E2B },
	{ 0 },
};
