/*
 * A sandbox's metrics and log, in both APIs. Its agent keeps them, and so can say what it likes.
 * The broker has the last of the log of one that has ended.
 */
#include "lib/linux/sealed.h"
#include "lib/msg/agent_report_msg.h"
#include "lib/text/json_time.h"
#include "supervisor/gateway/call/call.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/sandbox/kept_log.h"

#define ENTRIES_MAX (LOG_BYTES_MAX / LOG_ENTRY_BYTES)
#define E2B_PAGE_MAX 1000
#define SEARCH_SIZE 257
#define WORD_SIZE 16
#define TIME_MAX_S (1ULL << 40)

static const char *const levels[] = { "debug", "info", "warn", "error" };

static const struct {
	const char *name;
	size_t level;
} log_kinds[LOG_KINDS] = {
	[LOG_EVENT] = { "event", 1 },
	[LOG_WARNING] = { "warning", 2 },
	[LOG_STDOUT] = { "stdout", 0 },
	[LOG_STDERR] = { "stderr", 0 },
};

struct report {
	struct call call;
	json_t *items;
	uint32_t cpus;
	size_t heard, text_bytes;
	uint64_t from_ms, to_ms; /* of the items that are wanted */
	/* For the log. */
	uint64_t last_seq, limit;
	bool backward, waits;
	size_t level;
	char search[SEARCH_SIZE];
	struct buf question;	/* for what is kept of it; empty until the sandbox is not found */
	struct problem missing; /* that refusal */
};

static void on_done(struct call *c)
{
	json_decref(((struct report *)c)->items);
	buf_done(&((struct report *)c)->question);
}

static void ask(struct report *r, enum sandbox_action action, const struct report_msg *question)
{
	r->items = json_array();
	call_use(&r->call, action, NULL);
	call_tell_family(&r->call, AGENT_REPORT, report_msg_fields, question);
}

/* False if the frame is not one more item of that type; the call has then ended. */
static bool hear_item(struct report *r, const struct agent_msg *m, enum report_msg_type type,
		      size_t count_max, struct report_msg *item)
{
	if (!call_hear_family(&r->call, m, AGENT_REPORT, report_msg_fields, item))
		return false;
	if (item->type == REPORT_ENTRY)
		r->text_bytes += item->entry.text.len;
	if (item->type != type || ++r->heard > count_max || r->text_bytes > LOG_BYTES_MAX)
		call_broken(&r->call);
	/* As jansson's values, more or less. */
	r->call.kind_bytes = r->heard * KIB + 3 * r->text_bytes;
	return !r->call.ended;
}

static void add_item(struct report *r, json_t *item)
{
	if (json_array_append_new(r->items, item) < 0)
		call_no_memory(&r->call);
}

static void begin_metrics(struct call *c, json_t *body)
{
	static const char *const names[] = { "start", "end", NULL };
	struct report *r = (struct report *)c;
	struct span query = c->visit.request->query;
	uint64_t start_s = 0, end_s = TIME_MAX_S;
	struct problem problem;

	(void)body;
	if (query_check(query, names, &problem) < 0 ||
	    query_number(query, "start", 0, TIME_MAX_S, &start_s, &problem) < 0 ||
	    query_number(query, "end", 0, TIME_MAX_S, &end_s, &problem) < 0) {
		call_fail(c, &problem);
		return;
	}
	r->from_ms = start_s * 1000;
	r->to_ms = end_s * 1000 + 999;
	ask(r, USE_METRICS, &(struct report_msg){ .type = REPORT_ASK_USAGE });
}

static void note_cpus(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	(void)fds;
	((struct report *)c)->cpus = answer->sandbox.cpus;
}

static json_t *sample_json(const struct report *r, const struct usage_sample *s)
{
	double percent = s->cpu_used / 100.0;

	if (r->call.visit.dialect == DIALECT_V1)
		return json_pack("{s:o,s:i,s:f,s:I,s:I,s:I,s:I,s:I}", "time", json_time(s->time_ms),
				 "cpus", r->cpus, "cpu_used_percent", percent, "memory_bytes",
				 s->memory_bytes, "memory_used_bytes", s->memory_used_bytes,
				 "memory_cache_bytes", s->memory_cache_bytes, "disk_bytes",
				 s->disk_bytes, "disk_used_bytes", s->disk_used_bytes);
	return json_pack("{s:o,s:I,s:i,s:f,s:I,s:I,s:I,s:I,s:I}", "timestamp",
			 json_time(s->time_ms), "timestampUnix", s->time_ms / 1000, "cpuCount",
			 r->cpus, "cpuUsedPct", percent, "memTotal", s->memory_bytes, "memUsed",
			 s->memory_used_bytes, "memCache", s->memory_cache_bytes, "diskTotal",
			 s->disk_bytes, "diskUsed", s->disk_used_bytes);
}

static void hear_metrics(struct call *c, const struct agent_msg *m)
{
	struct report *r = (struct report *)c;
	struct report_msg item;

	if (m->type == AGENT_DONE)
		call_reply(c, 200,
			   c->visit.dialect == DIALECT_V1 ?
				   json_pack("{s:O}", "samples", r->items) :
				   json_incref(r->items));
	else if (hear_item(r, m, REPORT_SAMPLE, SAMPLES_MAX + 1, &item) &&
		 item.sample.time_ms >= r->from_ms && item.sample.time_ms <= r->to_ms)
		add_item(r, sample_json(r, &item.sample));
}

static int read_v1_query(struct span query, struct report_msg *question, struct problem *problem)
{
	static const char *const names[] = { "after", "wait_ms", NULL };
	uint64_t wait_ms = 0;

	if (query_check(query, names, problem) < 0 ||
	    query_number(query, "after", 0, INT64_MAX, &question->ask_log.after_seq, problem) < 0 ||
	    query_number(query, "wait_ms", 0, LOG_WAIT_MAX_MS, &wait_ms, problem) < 0)
		return -EINVAL;
	question->ask_log.wait_ms = wait_ms;
	return 0;
}

static int read_e2b_query(struct report *r, struct span query, struct problem *problem)
{
	static const char *const names[] = {
		"cursor", "limit", "direction", "level", "search", NULL
	};
	char direction[WORD_SIZE], level[WORD_SIZE];

	r->limit = E2B_PAGE_MAX;
	if (query_check(query, names, problem) < 0 ||
	    query_number(query, "limit", 0, E2B_PAGE_MAX, &r->limit, problem) < 0 ||
	    query_text(query, "direction", direction, sizeof(direction), problem) < 0 ||
	    query_text(query, "level", level, sizeof(level), problem) < 0 ||
	    query_text(query, "search", r->search, sizeof(r->search), problem) < 0)
		return -EINVAL;
	r->backward = strcmp(direction, "backward") == 0;
	if (direction[0] && !r->backward && strcmp(direction, "forward") != 0)
		return problem_invalid(problem, "direction must be forward or backward");
	while (level[0] && strcmp(level, levels[r->level]) != 0)
		if (++r->level == ARRAY_LEN(levels))
			return problem_invalid(problem, "level must be debug, info, warn or error");
	return query_number(query, "cursor", 0, INT64_MAX, r->backward ? &r->to_ms : &r->from_ms,
			    problem);
}

static void begin_log(struct call *c, json_t *body)
{
	struct report_msg question = { .type = REPORT_ASK_LOG, .ask_log = { 0, 0 } };
	struct report *r = (struct report *)c;
	struct span query = c->visit.request->query;
	struct problem problem;

	(void)body;
	r->to_ms = UINT64_MAX;
	if ((c->visit.dialect == DIALECT_V1 ? read_v1_query(query, &question, &problem) :
					      read_e2b_query(r, query, &problem)) < 0) {
		call_fail(c, &problem);
		return;
	}
	r->last_seq = question.ask_log.after_seq;
	r->waits = question.ask_log.wait_ms > 0;
	ask(r, USE_LOGS, &question);
}

static void take_v1_entry(struct report *r, const struct log_entry *e)
{
	r->last_seq = e->seq;
	add_item(r,
		 json_pack("{s:I,s:o,s:s,s:o?,s:o}", "seq", e->seq, "time", json_time(e->time_ms),
			   "kind", log_kinds[e->kind].name, "pid",
			   e->pid ? json_integer(e->pid) : NULL, "text", json_from_lossy(e->text)));
}

static void take_e2b_entry(struct report *r, const struct log_entry *e)
{
	if (e->time_ms < r->from_ms || e->time_ms > r->to_ms ||
	    log_kinds[e->kind].level < r->level ||
	    (r->search[0] && !memmem(e->text.data, e->text.len, r->search, strlen(r->search))))
		return;
	add_item(r, json_pack("{s:o,s:o,s:s,s:{s:s,s:o*}}", "timestamp", json_time(e->time_ms),
			      "message", json_from_lossy(e->text), "level",
			      levels[log_kinds[e->kind].level], "fields", "kind",
			      log_kinds[e->kind].name, "pid",
			      e->pid ? json_sprintf("%u", e->pid) : NULL));
}

static json_t *e2b_page(const struct report *r)
{
	cleanup_json json_t *page = json_array();
	size_t count = json_array_size(r->items);

	for (size_t i = 0; i < MIN(count, r->limit); i++)
		if (json_array_append(page, json_array_get(r->items,
							   r->backward ? count - 1 - i : i)) < 0)
			return NULL;
	return json_pack("{s:O}", "logs", page);
}

static void take_entry(struct report *r, const struct log_entry *e)
{
	(r->call.visit.dialect == DIALECT_V1 ? take_v1_entry : take_e2b_entry)(r, e);
}

static void reply_log(struct report *r, bool ended)
{
	call_reply(&r->call, 200,
		   r->call.visit.dialect == DIALECT_V1 ?
			   json_pack("{s:O,s:I,s:o*}", "entries", r->items, "next", r->last_seq,
				     "ended", ended ? json_true() : NULL) :
			   e2b_page(r));
}

static void hear_log(struct call *c, const struct agent_msg *m)
{
	struct report *r = (struct report *)c;
	struct report_msg item;

	if (m->type == AGENT_DONE)
		reply_log(r, false);
	else if (hear_item(r, m, REPORT_ENTRY, ENTRIES_MAX, &item))
		take_entry(r, &item.entry);
}

static void ask_for_kept_log(struct call *c, const struct problem *problem)
{
	struct report *r = (struct report *)c;
	struct output_question question = { .caller = c->use.pass.caller };

	if (problem->code != PROBLEM_SANDBOX_NOT_FOUND || r->question.len > 0) {
		call_fail(c, problem->code == PROBLEM_SANDBOX_NOT_FOUND ? &r->missing : problem);
		return;
	}
	r->missing = *problem;
	r->question = BUF_INIT(KIB);
	memcpy(question.sandbox, c->use.pass.sandbox, sizeof(question.sandbox));
	if (wire_encode(output_question_fields, &question, &r->question) < 0)
		call_no_memory(c);
	c->ask.type = BROKER_ASK_OUTPUT;
	c->ask.body = buf_span(&r->question);
	call_ask(c);
}

static void take_kept_log(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	cleanup_buf struct buf frames = BUF_INIT(LOG_KEPT_BYTES);
	struct report *r = (struct report *)c;
	struct kept_log log;

	if (answer->type != BROKER_REPLY)
		return;
	if (sealed_read(fds->fd[0], &frames) < 0 || kept_log_read(&log, buf_span(&frames)) < 0) {
		call_no_memory(c);
		return;
	}
	for (size_t i = 0; i < log.count; i++)
		if (log.entries[i].seq > r->last_seq)
			take_entry(r, &log.entries[i]);
	/* A follower that does not know of `ended` would otherwise ask again at once, for ever. */
	if (log.count > 0 && !(r->waits && json_array_size(r->items) == 0))
		reply_log(r, true);
	else
		call_fail(c, &r->missing);
	kept_log_done(&log);
}

static void route_metrics(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct report),
		.begin = begin_metrics,
		.granted = note_cpus,
		.heard = hear_metrics,
		.done = on_done,
	};

	call_start(v, &kind);
}

static void route_log(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct report),
		.begin = begin_log,
		.granted = take_kept_log,
		.refused = ask_for_kept_log,
		.heard = hear_log,
		.done = on_done,
	};

	call_start(v, &kind);
}

const struct route report_routes[] = {
	{ "GET", "/v1/sandboxes/{id}/metrics", route_metrics, .dialect = DIALECT_V1 },
	{ "GET", "/v1/sandboxes/{id}/logs", route_log, .dialect = DIALECT_V1 },
	{ "GET", "/sandboxes/{id}/metrics", route_metrics, .dialect = DIALECT_E2B },
	{ "GET", "/v2/sandboxes/{id}/logs", route_log, .dialect = DIALECT_E2B },
	{ 0 },
};
