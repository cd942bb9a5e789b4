/* The routes for volumes, in both APIs, and those operations that the broker does alone. */
#include "supervisor/gateway/call/asker.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/storage/stored_json.h"
#include "supervisor/gateway/storage/volume_call.h"
#include "supervisor/gateway/storage/volume_request.h"

#define V1 "/v1/volumes"
#define CONTENT VOLUME_CONTENT_PATH "{name}"

static int read_request(struct stored_call *s, json_t *body, struct problem *problem)
{
	static const char *const none[] = { NULL };
	const struct visit *v = &s->call.visit;

	if (query_check(v->request->query, none, problem) < 0)
		return -EINVAL;
	if (v->variant == STORAGE_MAKE_VOLUME)
		return volume_create_read(body, v->dialect, &s->request, problem);
	return json_check_members(body, none, "the request", problem) ?:
		       stored_path_name(v, s->request.name, sizeof(s->request.name), problem);
}

static void begin(struct call *c, json_t *body)
{
	struct stored_call *s = (struct stored_call *)c;
	struct problem problem;

	s->request.kind = ITEM_VOLUME;
	if (read_request(s, body, &problem) < 0)
		call_fail(c, &problem);
	stored_ask(s, c->visit.variant);
}

static void granted(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct stored stored;

	(void)fds;
	if (c->visit.variant == STORAGE_REMOVE)
		call_reply_empty(c);
	if (c->ended || !stored_take(c, answer, &stored))
		return;

	json_t *value = (c->visit.dialect == DIALECT_V1 ? stored_json : e2b_volume_json)(&stored);

	/* The broker tells a key no token, and the SDKs need one. */
	const char *token = asker_key(c->visit.request) ?: stored.token;

	if (json_object_set_new(value, "token", json_string(token)) < 0)
		call_no_memory(c);
	call_reply(c, c->visit.variant == STORAGE_MAKE_VOLUME ? 201 : 200, value);
}

static void route_volume(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct stored_call),
		.json_max = STORED_BODY_MAX,
		.begin = begin,
		.granted = granted,
	};

	call_start(v, &kind);
}

const struct route volume_routes[] = {
	{ "POST", V1, route_volume, DIALECT_V1, STORAGE_MAKE_VOLUME },
	{ "GET", V1, route_stored_list, DIALECT_V1, ITEM_VOLUME },
	{ "GET", V1 "/{name}", route_volume, DIALECT_V1, STORAGE_SHOW },
	{ "DELETE", V1 "/{name}", route_volume, DIALECT_V1, STORAGE_REMOVE },
	{ "GET", V1 "/{name}/tree", route_volume_pull, DIALECT_V1, VOLUME_PULL },
	{ "PATCH", V1 "/{name}/tree", route_volume_push, DIALECT_V1, VOLUME_PUSH },
	{ "POST", "/volumes", route_volume, DIALECT_E2B, STORAGE_MAKE_VOLUME },
	{ "GET", "/volumes", route_stored_list, DIALECT_E2B, ITEM_VOLUME },
	{ "GET", "/volumes/{name}", route_volume, DIALECT_E2B, STORAGE_SHOW },
	{ "DELETE", "/volumes/{name}", route_volume, DIALECT_E2B, STORAGE_REMOVE },
	{ "GET", CONTENT "/file", route_volume_content, DIALECT_E2B, VOLUME_READ },
	{ "PUT", CONTENT "/file", route_volume_upload, DIALECT_E2B, VOLUME_WRITE },
	{ "GET", CONTENT "/dir", route_volume_content, DIALECT_E2B, VOLUME_LIST },
	{ "POST", CONTENT "/dir", route_volume_content, DIALECT_E2B, VOLUME_MKDIR },
	{ "GET", CONTENT "/path", route_volume_content, DIALECT_E2B, VOLUME_STAT },
	{ "PATCH", CONTENT "/path", route_volume_content, DIALECT_E2B, VOLUME_CHANGE },
	{ "DELETE", CONTENT "/path", route_volume_content, DIALECT_E2B, VOLUME_REMOVE },
	{ 0 },
};
