/* What the broker itself does with a sandbox: info, health, its time, resuming it, and its end. */
#include "lib/storage/disk_key.h"
#include "supervisor/gateway/call/call.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/sandbox/life_json.h"
#include "supervisor/gateway/sandbox/life_request.h"

#define BODY_MAX (16 * KIB)

enum variant {
	V1_INFO,
	V1_TIMEOUT,
	V1_RESUME,
	KILL,
	HEALTH,
	E2B_INFO,
	E2B_TIMEOUT,
	E2B_CONNECT,
	E2B_REFRESH,
	E2B_RESUME,
};

static const struct {
	enum sandbox_action action;
	enum life_api body;				       /* if the action takes a time */
	json_t *(*reply)(const struct sandbox_record *record); /* NULL for none */
} variants[] = {
	[V1_INFO] = { USE_INFO, .reply = sandbox_json },
	[V1_TIMEOUT] = { USE_TIMEOUT, LIFE_V1_TIMEOUT, sandbox_json },
	[V1_RESUME] = { USE_CONNECT, LIFE_V1_RESUME, sandbox_json },
	[KILL] = { .action = USE_KILL },
	[HEALTH] = { .action = USE_HEALTH },
	[E2B_INFO] = { .action = USE_INFO },
	[E2B_TIMEOUT] = { USE_TIMEOUT, .body = LIFE_E2B_TIMEOUT },
	[E2B_CONNECT] = { USE_CONNECT, LIFE_E2B_CONNECT, e2b_sandbox_json },
	[E2B_REFRESH] = { USE_CONNECT, .body = LIFE_E2B_REFRESH },
	[E2B_RESUME] = { USE_CONNECT, LIFE_E2B_RESUME, e2b_sandbox_json },
};

/* Each of these is a connect for a sandbox in one state only, so it looks first. */
static bool depends_on_state(const struct call *c)
{
	return c->visit.variant == E2B_REFRESH || c->visit.variant == E2B_RESUME;
}

static int read_request(struct call *c, json_t *body, struct problem *problem)
{
	static const char *const none[] = { NULL };
	enum sandbox_action action = variants[c->visit.variant].action;

	if (query_check(c->visit.request->query, none, problem) < 0)
		return -EINVAL;
	if (action == USE_TIMEOUT || action == USE_CONNECT)
		return life_request_read(variants[c->visit.variant].body, body, &c->use, problem);
	return json_check_members(body, none, "the request", problem);
}

static void begin(struct call *c, json_t *body)
{
	struct problem problem;

	if (read_request(c, body, &problem) < 0)
		call_fail(c, &problem);
	else
		call_use(c, depends_on_state(c) ? USE_INFO : variants[c->visit.variant].action,
			 NULL);
}

static void connect_if_fit(struct call *c, const struct sandbox_record *sandbox)
{
	/* Older SDKs connect by trying to resume, and take this status for "it runs". */
	if (c->visit.variant == E2B_RESUME && !sandbox->paused)
		call_refuse(c, PROBLEM_CONFLICT, "the sandbox %s is already running", sandbox->id);
	else if (c->visit.variant == E2B_REFRESH && sandbox->paused)
		call_refuse(c, PROBLEM_SANDBOX_PAUSED, "the sandbox %s is paused", sandbox->id);
	else
		call_use(c, USE_CONNECT, NULL);
}

static void reply(struct call *c, const struct broker_msg *answer)
{
	json_t *value = variants[c->visit.variant].reply(&answer->sandbox);
	bool created = c->visit.variant == E2B_RESUME ||
		       (c->visit.variant == E2B_CONNECT && answer->resumed);

	if (c->visit.variant == V1_RESUME)
		json_object_set_new(value, "resumed", json_boolean(answer->resumed));
	call_reply(c, created ? 201 : 200, value);
}

static void granted(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	(void)fds;
	if (depends_on_state(c) && c->use.action == USE_INFO)
		connect_if_fit(c, &answer->sandbox);
	else if (c->visit.variant == E2B_INFO)
		call_reply(c, 200, e2b_detail_json(&answer->sandbox, answer->view));
	else if (variants[c->visit.variant].reply)
		reply(c, answer);
	else
		call_reply_empty(c);
}

static void route_life(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct call),
		.json_max = BODY_MAX,
		.begin = begin,
		.granted = granted,
	};

	call_start(v, &kind);
}

static void ask_node(struct call *c, json_t *body)
{
	(void)body;
	c->ask.type = BROKER_ASK_NODE;
	call_ask(c);
}

static void tell_health(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	(void)fds;
	if (answer->node.ready)
		call_reply_empty(c);
	else if (answer->node.state.locked)
		call_refuse(c, PROBLEM_LOCKED, STATE_IS_LOCKED);
	else
		call_refuse(c, PROBLEM_NOT_READY, "the node is not ready: %s",
			    answer->node.problem[0] ? answer->node.problem :
						      "it is still starting");
}

static void route_node_health(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct call),
		.json_max = BODY_MAX,
		.begin = ask_node,
		.granted = tell_health,
	};

	call_start(v, &kind);
}

const struct route life_routes[] = {
	{ "GET", "/v1/sandboxes/{id}", route_life, DIALECT_V1, V1_INFO },
	{ "DELETE", "/v1/sandboxes/{id}", route_life, DIALECT_V1, KILL },
	{ "POST", "/v1/sandboxes/{id}/timeout", route_life, DIALECT_V1, V1_TIMEOUT },
	{ "POST", "/v1/sandboxes/{id}/resume", route_life, DIALECT_V1, V1_RESUME },
	{ "GET", "/sandboxes/{id}", route_life, DIALECT_E2B, E2B_INFO },
	{ "DELETE", "/sandboxes/{id}", route_life, DIALECT_E2B, KILL },
	{ "POST", "/sandboxes/{id}/timeout", route_life, DIALECT_E2B, E2B_TIMEOUT },
	{ "POST", "/sandboxes/{id}/connect", route_life, DIALECT_E2B, E2B_CONNECT },
	{ "POST", "/v2/sandboxes/{id}/connect", route_life, DIALECT_E2B, E2B_CONNECT },
	{ "POST", "/sandboxes/{id}/refreshes", route_life, DIALECT_E2B, E2B_REFRESH },
	{ "POST", "/sandboxes/{id}/resume", route_life, DIALECT_E2B, E2B_RESUME },
	{ "GET", "/health", route_node_health, .dialect = DIALECT_E2B },
	{ "GET", "/health", route_life, DIALECT_ENVD, HEALTH },
	{ 0 },
};
