/* The routes for files, in both APIs, and those operations that have one short answer. */
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/file/file_call.h"
#include "supervisor/gateway/file/file_json.h"
#include "supervisor/gateway/json/field.h"
#include "supervisor/gateway/json/json_load.h"

#define V1 "/v1/sandboxes/{id}/files"
#define RPC "/filesystem.Filesystem/"
#define BODY_MAX (64 * KIB)
#define WATCHER_ID_SIZE 128

struct operation {
	struct file_call file;
	size_t answers;
};

static int read_two_paths(json_t *body, const char *first, const char *second,
			  struct files_ask *ask, struct problem *problem)
{
	if (json_check_members(body, NAMES(first, second), "the request", problem) < 0 ||
	    file_call_path(body, first, true, ask->path, problem) < 0)
		return -EINVAL;
	return file_call_path(body, second, true, ask->other, problem);
}

static int read_v1_body(struct file_call *f, json_t *body, struct problem *problem)
{
	struct files_ask *ask = &f->question.ask;
	uint64_t mode = MODE_UNSPECIFIED;

	if (query_check(f->call.visit.request->query, NAMES("user"), problem) < 0)
		return -EINVAL;
	if (f->question.type == FILES_MOVE)
		return read_two_paths(body, "from", "to", ask, problem);
	if (f->question.type == FILES_SYMLINK)
		return read_two_paths(body, "path", "target", ask, problem);
	if (json_check_members(body, NAMES("path", "mode"), "the request", problem) < 0 ||
	    field_number(field_of(body, "mode"), "mode", 0, 07777, &mode, problem) < 0)
		return -EINVAL;
	ask->mode = mode;
	return file_call_path(body, "path", true, ask->path, problem);
}

static int read_v1(struct file_call *f, json_t *body, struct problem *problem)
{
	struct span query = f->call.visit.request->query;
	struct files_ask *ask = &f->question.ask;
	uint64_t depth = 1;

	if (strcmp(f->call.visit.request->method, "POST") == 0)
		return read_v1_body(f, body, problem);
	if (json_check_members(body, NAMES(NULL), "the request", problem) < 0)
		return -EINVAL;
	if (f->question.type == FILES_STAT)
		return file_call_v1_query(f, "follow", NULL, problem) ?:
			       query_flag(query, "follow", &ask->follow, problem);
	if (f->question.type == FILES_REMOVE) {
		ask->strict = true;
		return file_call_v1_query(f, NULL, NULL, problem);
	}
	if (file_call_v1_query(f, "depth", NULL, problem) < 0 ||
	    query_number(query, "depth", 1, UINT32_MAX, &depth, problem) < 0)
		return -EINVAL;
	ask->depth = depth;
	return 0;
}

/* An id that is not one of ours becomes 0, which no watcher has. */
static int read_watcher(json_t *body, struct files_ask *ask, struct problem *problem)
{
	const char *name = field_of(body, "watcher_id") ? "watcher_id" : "watcherId";
	char id[WATCHER_ID_SIZE];

	if (json_check_members(body, NAMES(name), "the request", problem) < 0 ||
	    field_name(body, name, id, sizeof(id), problem) < 0)
		return -EINVAL;
	ask->watcher = id[strspn(id, "0123456789")] ? 0 : strtoull(id, NULL, 10);
	return 0;
}

static int read_rpc(struct file_call *f, json_t *body, struct problem *problem)
{
	enum files_msg_type type = f->question.type;
	struct files_ask *ask = &f->question.ask;
	uint64_t depth = 0;

	if (type == FILES_MOVE)
		return read_two_paths(body, "source", "destination", ask, problem);
	if (type == FILES_WATCHER_START)
		return file_watch_request(body, ask, problem);
	if (type == FILES_WATCHER_POLL || type == FILES_WATCHER_STOP)
		return read_watcher(body, ask, problem);
	if (json_check_members(body, NAMES("path", type == FILES_LIST ? "depth" : NULL),
			       "the request", problem) < 0 ||
	    field_number(field_of(body, "depth"), "depth", 0, UINT32_MAX, &depth, problem) < 0)
		return -EINVAL;
	ask->depth = depth ?: 1;
	ask->strict = type == FILES_MKDIR;
	/* An empty path is the home, which nobody should remove by leaving a field out. */
	return file_call_path(body, "path", type == FILES_REMOVE, ask->path, problem);
}

static void begin(struct call *c, json_t *body)
{
	struct file_call *f = (struct file_call *)c;
	struct problem problem;

	file_call_init(f);
	if ((c->visit.dialect == DIALECT_V1 ? read_v1 : read_rpc)(f, body, &problem) < 0)
		call_fail(c, &problem);
	else
		file_call_ask(f);
}

static enum files_msg_type answer_to(enum files_msg_type question)
{
	switch (question) {
	case FILES_REMOVE:
	case FILES_WATCHER_STOP:
		return FILES_PROGRESS;
	case FILES_WATCHER_START:
		return FILES_WATCHING;
	case FILES_WATCHER_POLL:
		return FILES_EVENT;
	default:
		return FILES_ENTRY;
	}
}

/* Each is held until the last, so the agent may give no more than the question calls for. */
static size_t answers_max(enum files_msg_type question)
{
	switch (question) {
	case FILES_LIST:
		return LIST_ENTRIES_MAX;
	case FILES_REMOVE:
	case FILES_WATCHER_POLL:
		return REMOVE_ENTRIES_MAX;
	default:
		return 1;
	}
}

static void reply(struct operation *o)
{
	struct file_call *f = &o->file;
	bool v1 = f->call.visit.dialect == DIALECT_V1;
	enum files_msg_type type = f->question.type;

	if (type == FILES_LIST)
		file_call_reply_items(f, "{\"entries\":[", "]}\n");
	else if (type == FILES_WATCHER_POLL)
		file_call_reply_items(f, "{\"events\":[", "]}\n");
	else if (answer_to(type) == FILES_PROGRESS && v1)
		call_reply_empty(&f->call);
	else if (answer_to(type) == FILES_PROGRESS)
		call_reply(&f->call, 200, json_object());
	else if (o->answers != 1)
		call_broken(&f->call);
	else if (type == FILES_WATCHER_START)
		file_call_reply_items(f, "{\"watcherId\":", "}\n");
	else
		file_call_reply_items(f, v1 ? "" : "{\"entry\":", v1 ? "\n" : "}\n");
}

static void heard(struct call *c, const struct agent_msg *m)
{
	struct operation *o = (struct operation *)c;
	struct file_call *f = &o->file;
	struct files_msg answer;

	if (m->type == AGENT_DONE) {
		reply(o);
		return;
	}
	if (!file_call_hear(f, m, answer_to(f->question.type), &answer))
		return;
	if (++o->answers > answers_max(f->question.type))
		call_broken(c);
	else if (answer.type == FILES_ENTRY)
		file_call_add_item(f, entry_json(c->visit.dialect, &answer.entry));
	else if (answer.type == FILES_EVENT)
		file_call_add_item(f, event_json(c->visit.dialect, &answer.event));
	else if (answer.type == FILES_WATCHING)
		file_call_add_item(f, json_sprintf("%llu", (unsigned long long)answer.watcher));
}

static void route_operation(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct operation),
		.json_max = BODY_MAX,
		.begin = begin,
		.heard = heard,
		.done = file_call_done,
	};

	call_start(v, &kind);
}

const struct route file_routes[] = {
	{ "GET", V1, route_file_download, DIALECT_V1, FILES_READ },
	{ "PUT", V1, route_file_upload, DIALECT_V1, FILES_WRITE },
	{ "DELETE", V1, route_operation, DIALECT_V1, FILES_REMOVE },
	{ "GET", V1 "/stat", route_operation, DIALECT_V1, FILES_STAT },
	{ "GET", V1 "/list", route_operation, DIALECT_V1, FILES_LIST },
	{ "POST", V1 "/mkdir", route_operation, DIALECT_V1, FILES_MKDIR },
	{ "POST", V1 "/move", route_operation, DIALECT_V1, FILES_MOVE },
	{ "POST", V1 "/symlink", route_operation, DIALECT_V1, FILES_SYMLINK },
	{ "GET", V1 "/watch", route_file_watch, DIALECT_V1, FILES_WATCH },
	{ "GET", "/files", route_file_download, DIALECT_ENVD, FILES_READ },
	{ "HEAD", "/files", route_file_signer, DIALECT_ENVD, FILES_WRITE },
	{ "POST", "/files", route_file_upload, DIALECT_ENVD, FILES_WRITE },
	{ "POST", RPC "Stat", route_operation, DIALECT_UNARY, FILES_STAT },
	{ "POST", RPC "MakeDir", route_operation, DIALECT_UNARY, FILES_MKDIR },
	{ "POST", RPC "Move", route_operation, DIALECT_UNARY, FILES_MOVE },
	{ "POST", RPC "ListDir", route_operation, DIALECT_UNARY, FILES_LIST },
	{ "POST", RPC "Remove", route_operation, DIALECT_UNARY, FILES_REMOVE },
	{ "POST", RPC "WatchDir", route_file_watch, DIALECT_STREAM, FILES_WATCH },
	{ "POST", RPC "CreateWatcher", route_operation, DIALECT_UNARY, FILES_WATCHER_START },
	{ "POST", RPC "GetWatcherEvents", route_operation, DIALECT_UNARY, FILES_WATCHER_POLL },
	{ "POST", RPC "RemoveWatcher", route_operation, DIALECT_UNARY, FILES_WATCHER_STOP },
	{ 0 },
};
