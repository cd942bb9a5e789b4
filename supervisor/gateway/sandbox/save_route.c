/* Pausing a sandbox, its checkpoints, and what tenants have stored in all: one question each. */
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/sandbox/life_json.h"
#include "supervisor/gateway/sandbox/list_query.h"
#include "supervisor/gateway/sandbox/save_request.h"
#include "supervisor/gateway/storage/stored_call.h"
#include "supervisor/gateway/storage/stored_json.h"

static const char *const none[] = { NULL };

static void begin_save(struct call *c, json_t *body)
{
	struct stored_call *s = (struct stored_call *)c;
	struct problem problem;

	if (query_check(c->visit.request->query, none, &problem) < 0 ||
	    save_request_read(c->visit.variant, body, &s->request, &problem) < 0)
		call_fail(c, &problem);
	memcpy(s->request.sandbox, c->visit.pass.sandbox, sizeof(s->request.sandbox));
	stored_ask(s, s->request.action);
}

static void tell_saved(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	bool v1 = c->visit.dialect == DIALECT_V1;
	struct stored stored;

	(void)fds;
	if (answer->type == BROKER_SANDBOX && v1)
		call_reply(c, 200, sandbox_json(&answer->sandbox));
	else if (answer->type == BROKER_SANDBOX)
		call_reply_empty(c);
	else if (stored_take(c, answer, &stored))
		call_reply(c, 201, (v1 ? stored_json : e2b_snapshot_json)(&stored));
}

/* The SDKs read any 409 to a pause as "it is paused already". */
static void tell_unsaved(struct call *c, const struct problem *problem)
{
	if (c->visit.variant == SAVE_E2B_PAUSE && problem_status(problem) == 409 &&
	    problem->code != PROBLEM_SANDBOX_PAUSED)
		call_refuse(c, PROBLEM_STORAGE_FAILED, "%s", problem->message);
	else
		call_fail(c, problem);
}

static void route_save(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct stored_call),
		.json_max = STORED_BODY_MAX,
		.begin = begin_save,
		.granted = tell_saved,
		.refused = tell_unsaved,
	};

	call_start(v, &kind);
}

static int read_subject(struct storage_request *q, const struct visit *v, struct problem *problem)
{
	static const char *const paging[] = { "after", NULL };
	struct span query = v->request->query;

	q->kind = ITEM_CHECKPOINT;
	q->limit = LIST_LIMIT_MAX;
	if (query_check(query, v->variant == STORAGE_USAGE ? paging : none, problem) < 0)
		return -EINVAL;
	if (v->variant == STORAGE_USAGE)
		return query_text(query, "after", q->after, sizeof(q->after), problem);
	return v->variant == STORAGE_ERASE ?
		       stored_path_name(v, q->tenant, sizeof(q->tenant), problem) :
		       stored_path_name(v, q->name, sizeof(q->name), problem);
}

static void begin_stored(struct call *c, json_t *body)
{
	struct stored_call *s = (struct stored_call *)c;
	struct problem problem;

	if (read_subject(&s->request, &c->visit, &problem) < 0 ||
	    json_check_members(body, none, "the request", &problem) < 0)
		call_fail(c, &problem);
	stored_ask(s, c->visit.variant);
}

static void tell_usage(struct call *c, const struct broker_msg *answer)
{
	struct wire page = { .in = cursor_of(answer->page.records) };
	cleanup_json json_t *tenants = json_array();
	struct storage_usage usage = { 0 };

	while (page.in.left > 0 && !c->ended) {
		storage_usage_fields(&page, &usage);
		if (page.error || json_array_append_new(tenants, usage_json(&usage)) < 0)
			call_refuse(c, PROBLEM_OVERLOADED,
				    "the broker's answer cannot be passed on");
	}
	if (c->ended)
		return;
	if (c->visit.variant == STORAGE_ERASE)
		call_reply(c, 200, json_incref(json_array_get(tenants, 0)));
	else
		call_reply(c, 200,
			   json_pack("{s:I,s:I,s:O,s:s?}", "disk_bytes", usage.disk_bytes,
				     "disk_free_bytes", usage.disk_free_bytes, "tenants", tenants,
				     "next", answer->page.more ? usage.tenant : NULL));
}

static void tell_stored(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct stored stored;

	(void)fds;
	if (c->visit.variant == STORAGE_REMOVE)
		call_reply_empty(c);
	else if (c->visit.variant != STORAGE_SHOW)
		tell_usage(c, answer);
	else if (stored_take(c, answer, &stored))
		call_reply(c, 200, stored_json(&stored));
}

/* The variant is the enum storage_action. */
static void route_stored(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct stored_call),
		.json_max = STORED_BODY_MAX,
		.begin = begin_stored,
		.granted = tell_stored,
	};

	call_start(v, &kind);
}

const struct route save_routes[] = {
	{ "POST", "/v1/sandboxes/{id}/pause", route_save, DIALECT_V1, SAVE_V1_PAUSE },
	{ "POST", "/v1/sandboxes/{id}/checkpoints", route_save, DIALECT_V1, SAVE_V1_CHECKPOINT },
	{ "POST", "/v1/sandboxes/{id}/rollback", route_save, DIALECT_V1, SAVE_V1_ROLLBACK },
	{ "POST", "/v1/sandboxes/{id}/fork", route_fork, DIALECT_V1, SAVE_V1_FORK },
	{ "GET", "/v1/checkpoints", route_stored_list, DIALECT_V1, ITEM_CHECKPOINT },
	{ "GET", "/v1/checkpoints/{name}", route_stored, DIALECT_V1, STORAGE_SHOW },
	{ "DELETE", "/v1/checkpoints/{name}", route_stored, DIALECT_V1, STORAGE_REMOVE },
	{ "GET", "/v1/sandboxes/{id}/export", route_export, DIALECT_V1, ITEM_PAUSED },
	{ "GET", "/v1/checkpoints/{name}/export", route_export, DIALECT_V1, ITEM_CHECKPOINT },
	{ "GET", "/v1/volumes/{name}/export", route_export, DIALECT_V1, ITEM_VOLUME },
	{ "POST", "/v1/import", route_import, .dialect = DIALECT_V1 },
	{ "GET", "/v1/storage", route_stored, DIALECT_V1, STORAGE_USAGE },
	{ "DELETE", "/v1/tenants/{name}", route_stored, DIALECT_V1, STORAGE_ERASE },
	{ "POST", "/sandboxes/{id}/pause", route_save, DIALECT_E2B, SAVE_E2B_PAUSE },
	{ "POST", "/sandboxes/{id}/snapshots", route_save, DIALECT_E2B, SAVE_E2B_SNAPSHOT },
	{ "POST", "/sandboxes/{id}/fork", route_fork, DIALECT_E2B, SAVE_E2B_FORK },
	{ "PUT", "/sandboxes/{id}/paused-retention", route_save, DIALECT_E2B, SAVE_E2B_RETENTION },
	{ "GET", "/snapshots", route_stored_list, DIALECT_E2B, ITEM_CHECKPOINT },
	{ 0 },
};
