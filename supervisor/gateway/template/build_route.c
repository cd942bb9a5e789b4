/* Builds, in both APIs: starting one with its recipe, following it, and cancelling it. */
#include "lib/build/log.h"
#include "lib/linux/sealed.h"
#include "lib/text/json_time.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/json/json_join.h"
#include "supervisor/gateway/template/build_request.h"
#include "supervisor/gateway/template/template_call.h"
#include "supervisor/gateway/template/template_json.h"

#define LOG_PAGE_ENTRIES 1000
#define LOG_PAGE_BYTES (256 * KIB)

static const char *const none[] = { NULL };

static void take_id(struct template_call *t)
{
	struct span id = t->call.visit.rest;

	if (id.len >= BUILD_ID_SIZE)
		call_refuse(&t->call, PROBLEM_BUILD_NOT_FOUND, "a build's id is a UUID");
	else
		memcpy(t->form.request.build, id.data, id.len);
}

/* /v1's takes two questions. E2B's SDKs have asked the first by themselves. */
struct start {
	struct template_call template;
	struct buf body;
	char digest[DIGEST_SIZE];
};

static void begin_start(struct call *c, json_t *body)
{
	struct start *s = (struct start *)c;
	const struct http_request *request = c->visit.request;
	size_t room = request->has_body ? request->length ?: RECIPE_BYTES_MAX : 0;
	struct problem problem;

	(void)body;
	c->ask.recipe = -1;
	s->body = BUF_INIT(RECIPE_BYTES_MAX);
	if (query_check(request->query, none, &problem) < 0)
		call_fail(c, &problem);
	/* All at once, as a buffer that grows leaves copies of a password behind. */
	if (buf_reserve(&s->body, MIN(room, RECIPE_BYTES_MAX)) < 0)
		call_no_memory(c);
	c->kind_bytes = s->body.capacity;
}

static void seal_recipe(struct start *s)
{
	struct call *c = &s->template.call;
	struct build_form form;
	struct problem problem;

	if (build_form_read(&form, &s->template.form, c->visit.dialect, buf_span(&s->body),
			    &problem) < 0) {
		call_fail(c, &problem);
	} else {
		int fd = sealed_new(buf_span(&form.recipe));

		if (fd < 0)
			call_refuse(c, PROBLEM_OVERLOADED, "seal the recipe: %s", strerror(-fd));
		c->ask.recipe = MAX(fd, -1);
		c->kind_bytes = form.recipe.len;
		memcpy(s->digest, form.digest, sizeof(s->digest));
	}
	build_form_done(&form);
	buf_wipe(&s->body);
}

static void ask_to_start(struct start *s)
{
	s->template.form.request.action = TEMPLATE_BUILD_START;
	memcpy(s->template.form.request.digest, s->digest, sizeof(s->digest));
	template_ask(&s->template);
}

static void take_recipe(struct call *c, struct span bytes, bool last)
{
	struct start *s = (struct start *)c;
	int r = buf_put(&s->body, bytes.data, bytes.len);

	conn_wipe_used(c->visit.conn);
	if (r == -ENOMEM)
		call_no_memory(c);
	else if (r < 0)
		call_refuse(c, PROBLEM_TOO_LARGE, "the request is over %llu bytes",
			    RECIPE_BYTES_MAX);
	if (r < 0 || !last)
		return;
	seal_recipe(s);
	if (c->visit.dialect == DIALECT_V1) {
		template_ask(&s->template);
		return;
	}
	template_form_init(&s->template.form, TEMPLATE_BUILD_START);
	take_id(&s->template);
	ask_to_start(s);
}

static void tell_started(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct start *s = (struct start *)c;
	struct template_request *q = &s->template.form.request;

	(void)fds;
	if (q->action == TEMPLATE_BUILD_NEW) {
		memcpy(q->build, answer->build.id, sizeof(q->build));
		ask_to_start(s);
	} else if (c->visit.dialect == DIALECT_V1) {
		call_reply(c, 202, build_json(&answer->build));
	} else {
		call_send(c, &(struct http_reply){ .status = 202 }, span_of(NULL, 0), true);
	}
}

static void done_start(struct call *c)
{
	buf_wipe(&((struct start *)c)->body);
	close_fd(&c->ask.recipe);
}

static void route_start(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct start),
		.begin = begin_start,
		.body = take_recipe,
		.granted = tell_started,
		.done = done_start,
	};

	call_start(v, &kind);
}

struct inquiry {
	struct template_call template;
	uint64_t after, limit; /* entries of the log */
};

static void begin_inquiry(struct call *c, json_t *body)
{
	static const char *const v1[] = { "after", NULL };
	static const char *const e2b[] = { "logsOffset", "limit", NULL };
	const char *const *names = c->visit.dialect == DIALECT_V1 ? v1 : e2b;
	struct inquiry *i = (struct inquiry *)c;
	struct span query = c->visit.request->query;
	struct problem problem;

	(void)body;
	i->limit = LOG_PAGE_ENTRIES;
	template_form_init(&i->template.form, c->visit.variant);
	if (query_check(query, c->visit.variant == TEMPLATE_BUILD_SHOW ? names : none, &problem) ||
	    query_number(query, names[0], 0, UINT32_MAX, &i->after, &problem) < 0 ||
	    query_number(query, "limit", 1, LOG_PAGE_ENTRIES, &i->limit, &problem) < 0)
		call_fail(c, &problem);
	take_id(&i->template);
	template_ask(&i->template);
}

static json_t *entry_json(enum dialect dialect, const struct build_entry *e)
{
	if (dialect == DIALECT_V1)
		return json_pack("{s:o,s:s,s:I,s:s}", "time", json_time(e->time_ms), "level",
				 build_level_names[e->level], "step", (json_int_t)e->step, "text",
				 e->text);
	return json_pack("{s:o,s:s,s:s}", "timestamp", json_time(e->time_ms), "level",
			 build_level_names[e->level], "message", e->text);
}

static json_t *log_page(const struct inquiry *i, const struct channel_fds *fds)
{
	json_t *entries = json_array();
	struct build_log_reader reader;
	struct build_entry entry;
	size_t bytes = 0;
	int r = 0;

	if (fds->count == 0)
		return entries;
	build_log_open(&reader, fds->fd[0], i->after);
	while (r == 0 && json_array_size(entries) < i->limit && bytes < LOG_PAGE_BYTES &&
	       build_log_next(&reader, &entry)) {
		r = json_array_append_new(entries,
					  entry_json(i->template.call.visit.dialect, &entry));
		bytes += strlen(entry.text);
	}
	build_log_close(&reader);
	if (r == 0)
		return entries;
	json_decref(entries);
	return NULL;
}

/* The log is read after the state was, so a build that has ended has no more to come. */
static void tell_state(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct inquiry *i = (struct inquiry *)c;

	if (c->visit.variant == TEMPLATE_BUILD_CANCEL) {
		call_reply(c, 200, build_json(&answer->build));
		return;
	}

	json_t *log = log_page(i, fds);
	uint64_t next = i->after + json_array_size(log);

	if (c->visit.dialect == DIALECT_V1)
		call_reply(c, 200,
			   json_joined(build_json(&answer->build),
				       json_pack("{s:o,s:I}", "log", log, "next", next)));
	else
		call_reply(c, 200,
			   json_joined(e2b_build_json(&answer->build),
				       json_pack("{s:o,s:[]}", "logEntries", log, "logs")));
}

/* The variant is the enum template_action. */
static void route_inquiry(const struct visit *v)
{
	static const struct call_kind kind = {
		.size = sizeof(struct inquiry),
		.json_max = TEMPLATE_BODY_MAX,
		.begin = begin_inquiry,
		.granted = tell_state,
	};

	call_start(v, &kind);
}

const struct route build_routes[] = {
	{ "POST", "/v1/builds", route_start, .dialect = DIALECT_V1 },
	{ "GET", "/v1/builds/{name}", route_inquiry, DIALECT_V1, TEMPLATE_BUILD_SHOW },
	{ "DELETE", "/v1/builds/{name}", route_inquiry, DIALECT_V1, TEMPLATE_BUILD_CANCEL },
	{ "POST", "/v2/templates/{name}/builds/{name}", route_start, .dialect = DIALECT_E2B },
	{ "GET", "/templates/{name}/builds/{name}/status", route_inquiry, DIALECT_E2B,
	  TEMPLATE_BUILD_SHOW },
	{ 0 },
};
