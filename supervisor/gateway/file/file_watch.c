/* Streams a directory's events, until the client goes or its deadline comes. */
#include "lib/clock.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/file/file_call.h"
#include "supervisor/gateway/file/file_json.h"
#include "supervisor/gateway/json/field.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/limits.h"

#define KEEPALIVE_DEFAULT_S 30
#define TIMER_SLACK_MS 20
/* Connect allows a timeout ten digits. */
#define HEADER_NUMBER_MAX 9999999999ULL

struct file_watch {
	struct file_call file;
	bool started;
	uint64_t keepalive_ms, deadline_ms;
};

int file_watch_request(json_t *body, struct files_ask *ask, struct problem *problem)
{
	static const char *const names[] = {
		"path",
		"recursive",
		"includeEntry",
		"include_entry",
		"allowNetworkMounts",
		"allow_network_mounts",
		NULL,
	};
	bool network_mounts; /* a guest can have none, so allowing them changes nothing */

	if (json_check_members(body, names, "the request", problem) < 0 ||
	    field_flag(body, "recursive", &ask->recursive, problem) < 0 ||
	    field_flag(body, "includeEntry", &ask->with_entries, problem) < 0 ||
	    field_flag(body, "include_entry", &ask->with_entries, problem) < 0 ||
	    field_flag(body, "allowNetworkMounts", &network_mounts, problem) < 0 ||
	    field_flag(body, "allow_network_mounts", &network_mounts, problem) < 0)
		return -EINVAL;
	return file_call_path(body, "path", false, ask->path, problem);
}

static int read_request(struct file_watch *w, json_t *body, struct problem *problem)
{
	struct files_ask *ask = file_call_init(&w->file);
	const struct call *c = &w->file.call;
	uint64_t keepalive_s = 0, timeout_ms = 0;

	if (c->visit.dialect == DIALECT_V1) {
		if (file_call_v1_query(&w->file, "recursive", NULL, problem) < 0 ||
		    query_flag(c->visit.request->query, "recursive", &ask->recursive, problem) < 0)
			return -EINVAL;
	} else if (file_watch_request(body, ask, problem) < 0 ||
		   header_number(c->visit.request, "Keepalive-Ping-Interval", HEADER_NUMBER_MAX,
				 &keepalive_s, problem) < 0 ||
		   header_number(c->visit.request, "Connect-Timeout-Ms", HEADER_NUMBER_MAX,
				 &timeout_ms, problem) < 0) {
		return -EINVAL;
	}
	w->keepalive_ms = (keepalive_s ?: KEEPALIVE_DEFAULT_S) * 1000;
	w->deadline_ms = timeout_ms ? monotonic_ms() + timeout_ms : NEVER;
	return 0;
}

static void wait_on(struct file_watch *w)
{
	uint64_t left_ms = w->deadline_ms - MIN(w->deadline_ms, monotonic_ms());

	call_set_timer(&w->file.call, MIN(left_ms, w->started ? w->keepalive_ms : limits.agent_ms));
}

static void begin(struct call *c, json_t *body)
{
	struct file_watch *w = (struct file_watch *)c;
	struct problem problem;

	if (read_request(w, body, &problem) < 0) {
		call_fail(c, &problem);
		return;
	}
	file_call_ask(&w->file);
	wait_on(w);
}

static void emit_mark(struct call *c, const char *word)
{
	call_emit(c, c->visit.dialect == DIALECT_V1 ? json_pack("{s:s}", "type", word) :
						      json_pack("{s:{}}", word));
}

static void heard(struct call *c, const struct agent_msg *m)
{
	struct file_watch *w = (struct file_watch *)c;
	struct files_msg answer;

	if (!file_call_hear(&w->file, m, w->started ? FILES_EVENT : FILES_WATCHING, &answer))
		return;
	if (!w->started)
		emit_mark(c, "start");
	else if (c->visit.dialect == DIALECT_V1)
		call_emit(c, event_json(DIALECT_V1, &answer.event));
	else
		call_emit(c, json_pack("{s:o}", "filesystem",
				       event_json(c->visit.dialect, &answer.event)));
	w->started = true;
	wait_on(w);
}

static void on_timer(struct call *c)
{
	struct file_watch *w = (struct file_watch *)c;

	/* The loop's clock is coarser than this one, and may fire a little early. */
	if (monotonic_ms() + TIMER_SLACK_MS >= w->deadline_ms)
		call_refuse(c, PROBLEM_REQUEST_TIMEOUT, "the watch has reached its timeout");
	else if (!w->started)
		call_refuse(c, PROBLEM_SANDBOX_FAILED, "the watch did not start within %u ms",
			    limits.agent_ms);
	else if (!conn_congested(c->visit.conn))
		emit_mark(c, "keepalive");
	wait_on(w);
}

void route_file_watch(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct file_watch),
		.begin = begin,
		.heard = heard,
		.timer = on_timer,
		.done = file_call_done,
	};

	call_start(v, &kind);
}
