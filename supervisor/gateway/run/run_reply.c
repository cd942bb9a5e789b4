#include "supervisor/gateway/run/run_reply.h"

#include <signal.h>

#include "supervisor/gateway/call/old_agent.h"

/* The output itself, and the marker in its gap. */
#define KEPT_MAX (RUN_OUTPUT_MAX + KIB)
/* No frame that an agent may send is longer, and no caller feeds more at a time. */
#define UNPARSED_MAX (2 * AGENT_FRAME_MAX)

static const char *const stream_names[] = { "stdout", "stderr" };

#define broken(problem, ...) problem_set(problem, PROBLEM_SANDBOX_FAILED, __VA_ARGS__)

static json_t *identity_json(const struct run_reply *r)
{
	static const char *const starts[SANDBOX_STARTS] = {
		[START_WARM] = "warm",
		[START_RESTORE] = "restore",
		[START_BOOT] = "boot",
	};

	bool once = r->kind == RUN_ONCE;

	return json_pack("{s:o,s:o,s:s,s:o*}", "sandbox_id", json_from_lossy(span_text(r->sandbox)),
			 "template", json_from_lossy(span_text(r->template)), "start",
			 once ? starts[r->start] : "running", "pid",
			 once ? NULL : json_integer(r->pid));
}

/* offsets are where the output of RUN_ATTACH begins, and otherwise NULL. */
static void begin(struct run_reply *r, const uint64_t *offsets)
{
	r->begun = true;
	json_queue_literal(&r->json, r->by_lines ? "{\"type\":\"start\"," : "{");
	json_queue_members(&r->json, identity_json(r));
	if (offsets) {
		json_queue_literal(&r->json, ",");
		json_queue_members(&r->json, json_pack("{s:I,s:I}", "stdout_offset", offsets[0],
						       "stderr_offset", offsets[1]));
	}
	json_queue_literal(&r->json, r->by_lines || r->background ? "}\n" : ",");
}

void run_reply_init(struct run_reply *r, const struct run_request *request,
		    const struct broker_msg *grant, bool by_lines)
{
	bool unlimited = by_lines && !request->max_output_given;
	bool once = request->kind == RUN_ONCE;

	*r = (struct run_reply){
		.kind = request->kind,
		.by_lines = by_lines,
		.base64 = request->base64,
		.collects = request->collects,
		.background = request->background,
		.has_terms = grant->terms.len > 0,
		.start = once ? grant->grant.start : START_WARM,
		.unparsed = BUF_INIT(UNPARSED_MAX),
		.path = BUF_INIT(PATH_MAX),
		.content = BUF_INIT(COLLECT_BYTES_MAX),
	};
	memcpy(r->sandbox, once ? grant->grant.sandbox : grant->sandbox.id, sizeof(r->sandbox));
	memcpy(r->template, once ? grant->grant.template : grant->sandbox.template,
	       sizeof(r->template));
	for (size_t i = 0; i < ARRAY_LEN(r->streams); i++) {
		output_init(&r->streams[i].cutter,
			    unlimited ? OUTPUT_UNLIMITED : request->max_output_bytes, !r->base64);
		r->streams[i].kept = BUF_INIT(KEPT_MAX);
	}
	if (once)
		begin(r, NULL);
}

/* Frees all but the JSON. */
static void drop_workings(struct run_reply *r)
{
	for (size_t i = 0; i < ARRAY_LEN(r->streams); i++) {
		output_done(&r->streams[i].cutter);
		buf_done(&r->streams[i].kept);
	}
	buf_done(&r->unparsed);
	buf_done(&r->path);
	buf_done(&r->content);
	json_queue_done(&r->errors);
	run_results_done(&r->results);
	denials_done(&r->denials);
	json_decref(r->paths);
	r->paths = NULL;
	r->paths_bytes = 0;
}

void run_reply_done(struct run_reply *r)
{
	drop_workings(r);
	json_queue_done(&r->json);
	transcript_done(&r->transcript);
}

size_t run_reply_held(const struct run_reply *r)
{
	size_t bytes = r->json.held_bytes + r->errors.held_bytes + r->unparsed.capacity +
		       r->content.capacity + r->paths_bytes + r->results.json.held_bytes +
		       r->results.string.capacity + r->transcript.frames.capacity +
		       r->denials.len * sizeof(struct denial_text);

	for (size_t i = 0; i < ARRAY_LEN(r->streams); i++)
		bytes += r->streams[i].kept.capacity + r->streams[i].cutter.tail.capacity;
	return bytes;
}

void run_reply_delivered(struct run_reply *r)
{
	r->phase = r->kind == RUN_ONCE ? RUN_RUNNING : RUN_STARTING;
}

static void note(struct run_reply *r, int result)
{
	r->json.error = r->json.error ?: result;
}

static void put_kept(struct run_reply *r, size_t stream)
{
	json_queue_string(&r->json, &r->streams[stream].kept, r->base64 ? JSON_BASE64 : JSON_TEXT);
}

static void put_output_line(struct run_reply *r, size_t stream)
{
	if (r->streams[stream].kept.len == 0)
		return;
	json_queue_literal(&r->json, "{\"type\":\"");
	json_queue_literal(&r->json, stream_names[stream]);
	json_queue_literal(&r->json, "\",\"data\":");
	put_kept(r, stream);
	json_queue_literal(&r->json, "}\n");
}

/* For what the cutter has added to the bytes that were kept before. */
static void pass_output(struct run_reply *r, size_t stream, size_t before)
{
	const struct buf *kept = &r->streams[stream].kept;

	if (r->kind == RUN_ONCE && kept->len > before)
		transcript_add(&r->transcript, stream == 0 ? LOG_STDOUT : LOG_STDERR,
			       span_of(kept->data + before, kept->len - before));
	if (r->by_lines)
		put_output_line(r, stream);
}

static void take_output(struct run_reply *r, size_t stream, struct span bytes)
{
	size_t before = r->streams[stream].kept.len;

	note(r, output_feed(&r->streams[stream].cutter, bytes, &r->streams[stream].kept));
	pass_output(r, stream, before);
}

static json_t *denial_json(const struct denial *d, bool counted)
{
	return json_pack("{s:o,s:o*,s:o,s:o*}", "host", json_from_lossy(span_text(d->host)), "port",
			 d->port ? json_integer(d->port) : NULL, "reason",
			 json_from_lossy(span_text(d->reason)), "count",
			 counted ? json_integer(d->count) : NULL);
}

/* Only its first time gets a line, so a guest cannot make many. */
static void take_denial(struct run_reply *r, struct denial one)
{
	size_t known = r->denials.len;

	denials_add(&r->denials, &one);
	if (!r->by_lines || r->denials.len == known)
		return;
	json_queue_literal(&r->json,
			   one.failed ? "{\"type\":\"unreachable\"," : "{\"type\":\"denied\",");
	json_queue_members(&r->json, denial_json(&one, false));
	json_queue_literal(&r->json, "}\n");
}

static void put_denial_items(struct run_reply *r, bool failed)
{
	for (size_t i = 0, count = 0; i < r->denials.len; i++) {
		if (r->denials.entries[i]->failed != failed)
			continue;
		json_queue_literal(&r->json, count++ > 0 ? ",{" : "{");
		json_queue_members(&r->json, denial_json(r->denials.entries[i], true));
		json_queue_literal(&r->json, "}");
	}
}

static void put_denials(struct run_reply *r)
{
	json_queue_literal(&r->json, ",\"denied\":[");
	put_denial_items(r, false);
	json_queue_literal(&r->json, "],\"unreachable\":[");
	put_denial_items(r, true);
	json_queue_literal(&r->json, "],");
	json_queue_members(&r->json,
			   json_pack("{s:I}", "denied_omitted", (json_int_t)r->denials.omitted));
}

static json_t *outcome_json(const struct run_reply *r)
{
	json_int_t out = (json_int_t)r->streams[0].cutter.omitted_bytes;
	json_int_t err = (json_int_t)r->streams[1].cutter.omitted_bytes;

	return json_pack("{s:o,s:o,s:b,s:b,s:b,s:I,s:I}", "exit_code",
			 r->end.signal ? json_null() : json_integer(r->end.code), "signal",
			 r->end.signal ? json_integer(r->end.signal) : json_null(), "timed_out",
			 r->end.timed_out, "oom_killed", r->end.oom_killed, "truncated",
			 out > 0 || err > 0, "stdout_omitted_bytes", out, "stderr_omitted_bytes",
			 err);
}

static void end_output(struct run_reply *r)
{
	for (size_t i = 0; i < ARRAY_LEN(r->streams); i++) {
		size_t before = r->streams[i].kept.len;

		note(r, output_end(&r->streams[i].cutter, &r->streams[i].kept));
		pass_output(r, i, before);
	}
	if (r->by_lines)
		return;
	json_queue_members(&r->json, outcome_json(r));
	json_queue_literal(&r->json, ",\"stdout\":");
	put_kept(r, 0);
	json_queue_literal(&r->json, ",\"stderr\":");
	put_kept(r, 1);
	json_queue_literal(&r->json, ",\"files\":{");
}

static void put_collect_error(struct run_reply *r, const char *path, const char *message)
{
	json_queue_literal(&r->errors, json_queue_empty(&r->errors) ? "{\"path\":" : ",{\"path\":");
	json_queue_text(&r->errors, path);
	json_queue_literal(&r->errors, ",\"message\":");
	json_queue_text(&r->errors, message);
	json_queue_literal(&r->errors, "}");
}

static void put_content(struct run_reply *r)
{
	bool text = utf8_valid(buf_span(&r->content));

	json_queue_literal(&r->json, text ? "" : "{\"base64\":");
	json_queue_string(&r->json, &r->content, text ? JSON_TEXT : JSON_BASE64);
	json_queue_literal(&r->json, text ? "" : "}");
}

static void put_file(struct run_reply *r)
{
	const char *path = (const char *)r->path.data;

	if (!utf8_valid(span_text(path))) {
		put_collect_error(r, path, "its name is not UTF-8");
		return;
	}
	if (json_object_get(r->paths, path))
		return;
	if (!r->paths)
		r->paths = json_object();
	if (json_object_set_new_nocheck(r->paths, path, json_null()) < 0)
		note(r, -ENOMEM);
	r->paths_bytes += r->path.len;

	if (r->by_lines) {
		json_queue_literal(&r->json, "{\"type\":\"file\",\"path\":");
		json_queue_text(&r->json, path);
		json_queue_literal(&r->json, ",");
		/* A client that applies the mode must not be led to make a set-user-id file. */
		json_queue_members(&r->json, json_pack("{s:i}", "mode", r->mode & 0777));
		json_queue_literal(&r->json, ",\"content\":");
		put_content(r);
		json_queue_literal(&r->json, "}\n");
	} else {
		json_queue_literal(&r->json, json_object_size(r->paths) > 1 ? "," : "");
		json_queue_text(&r->json, path);
		json_queue_literal(&r->json, ":");
		put_content(r);
	}
}

/* The agent adds them to what a run collects, if its template has an interpreter. */
static bool names_results(const struct run_reply *r, const char *path)
{
	return r->kind == RUN_ONCE && !r->results.begun && strcmp(path, RUN_RESULTS_PATH) == 0;
}

static int take_results(struct run_reply *r, const struct agent_msg *m, struct problem *problem)
{
	int result = m->type == AGENT_DATA ? run_results_feed(&r->results, m->data) : 0;

	if (result == -EMSGSIZE)
		return broken(problem, "the sandbox sent over %llu bytes of results",
			      RUN_RESULTS_BYTES_MAX);
	note(r, result);
	if (m->type == AGENT_FILE)
		run_results_begin(&r->results);
	r->phase = m->type == AGENT_END ? RUN_COLLECTING : RUN_IN_RESULTS;
	return 0;
}

static bool is_expected(const struct run_reply *r, const struct agent_msg *m)
{
	switch (m->type) {
	case AGENT_STDOUT:
	case AGENT_STDERR:
	case AGENT_DENIED:
		return r->phase == RUN_RUNNING;
	case AGENT_OOM:
	case AGENT_EXIT:
		return r->phase == RUN_RUNNING && r->kind == RUN_ONCE;
	case AGENT_PROCESS:
		return r->kind != RUN_ONCE;
	case AGENT_FILE:
		return r->phase == RUN_COLLECTING &&
		       (r->collects || names_results(r, m->file.path));
	case AGENT_SKIPPED:
		return r->phase == RUN_COLLECTING &&
		       (r->collects || names_results(r, m->problem.path));
	case AGENT_DATA:
	case AGENT_END:
		return r->phase == RUN_IN_FILE || r->phase == RUN_IN_RESULTS;
	case AGENT_DONE:
		return r->phase == RUN_COLLECTING;
	default:
		return false;
	}
}

static int take_collected(struct run_reply *r, const struct agent_msg *m, struct problem *problem)
{
	switch (m->type) {
	case AGENT_SKIPPED:
		if (++r->entries > COLLECT_FILES_MAX + 1)
			break;
		put_collect_error(r, m->problem.path, m->problem.text);
		return 0;
	case AGENT_FILE:
		if (++r->entries > COLLECT_FILES_MAX)
			break;
		if (!m->file.path[0])
			return broken(problem, "the sandbox sent a file with no name");
		r->path.len = r->content.len = 0;
		note(r, buf_put_string(&r->path, m->file.path));
		r->mode = m->file.mode;
		r->phase = RUN_IN_FILE;
		return 0;
	case AGENT_DATA:
		if (m->data.len > COLLECT_BYTES_MAX - r->collected_bytes)
			return broken(problem, "the sandbox sent over %llu bytes of files",
				      COLLECT_BYTES_MAX);
		r->collected_bytes += m->data.len;
		note(r, buf_put(&r->content, m->data.data, m->data.len));
		return 0;
	default:
		put_file(r);
		r->phase = RUN_COLLECTING;
		return 0;
	}
	return broken(problem, "the sandbox sent over %d files", COLLECT_FILES_MAX);
}

static int take_process_news(struct run_reply *r, struct span bytes, struct problem *problem)
{
	struct process_msg m;

	if (wire_decode(process_msg_fields, &m, bytes) < 0)
		return broken(problem, "the sandbox sent a malformed message");
	if (m.type == PROCESS_STARTED && r->phase == RUN_STARTING) {
		r->pid = m.started.pid;
		begin(r, r->kind == RUN_ATTACH ? m.started.offsets : NULL);
		r->phase = r->background ? RUN_OVER : RUN_RUNNING;
	} else if (m.type == PROCESS_ENDED && r->phase == RUN_RUNNING) {
		r->end = m.end;
		end_output(r);
		r->phase = RUN_COLLECTING;
	} else {
		return broken(problem, "the sandbox sent a process message (type %u) out of order",
			      m.type);
	}
	return 0;
}

/* A run's sandbox holds only what the request brought, so all but a failing disk is its fault. */
static enum problem_code code_of(const struct run_reply *r, enum agent_cause cause)
{
	if (r->has_terms && cause == CAUSE_DENIED)
		return PROBLEM_DENIED;
	if (r->kind == RUN_ONCE && cause != CAUSE_BROKEN && cause != CAUSE_DAMAGED)
		return PROBLEM_INVALID_REQUEST;
	return problem_of_cause(cause);
}

static int take_message(struct run_reply *r, const struct agent_msg *m, struct problem *problem)
{
	if (m->type == AGENT_FAILED && old_agent_is_cause(m, problem))
		return -EINVAL;
	if (m->type == AGENT_FAILED)
		return problem_set(problem, code_of(r, m->problem.cause), "%s", m->problem.text);
	if (!is_expected(r, m))
		return broken(problem, "the sandbox sent a message (type %u) out of order",
			      m->type);
	if (r->phase == RUN_IN_RESULTS || (m->type == AGENT_FILE && names_results(r, m->file.path)))
		return take_results(r, m, problem);
	switch (m->type) {
	case AGENT_STDOUT:
	case AGENT_STDERR:
		take_output(r, m->type == AGENT_STDERR, m->data);
		return 0;
	case AGENT_DENIED:
		take_denial(r, denial_of(m));
		return 0;
	case AGENT_OOM:
		r->end.oom_killed = true;
		return 0;
	case AGENT_EXIT:
		r->end.code = m->exit.code;
		r->end.signal = m->exit.signal;
		end_output(r);
		r->phase = RUN_COLLECTING;
		return 0;
	case AGENT_PROCESS:
		return take_process_news(r, m->data, problem);
	case AGENT_DONE:
		r->phase = RUN_OVER;
		return 0;
	default:
		return take_collected(r, m, problem);
	}
}

int run_reply_feed(struct run_reply *r, struct span bytes, struct problem *problem)
{
	bool joined = r->unparsed.len > 0;
	struct agent_msg m;

	if (joined) {
		note(r, buf_put(&r->unparsed, bytes.data, bytes.len));
		bytes = buf_span(&r->unparsed);
	}
	while (r->phase != RUN_OVER && !r->json.error) {
		int len = agent_take(bytes, &m);

		if (len == 0)
			break;
		if (len < 0)
			return broken(problem, "the sandbox sent a malformed message");
		if (take_message(r, &m, problem) < 0)
			return -EINVAL;
		bytes = span_of(bytes.data + len, bytes.len - len);
	}
	if (joined)
		buf_drop(&r->unparsed, r->unparsed.len - bytes.len);
	else
		note(r, buf_put(&r->unparsed, bytes.data, bytes.len));
	return r->json.error ? broken(problem, "the gateway ran out of memory for the result") : 0;
}

void run_reply_time_out(struct run_reply *r)
{
	r->end.timed_out = true;
	r->end.signal = SIGKILL;
	end_output(r);
	r->phase = RUN_OVER;
}

void run_reply_finish(struct run_reply *r, const struct run_timings *timings)
{
	if (r->background)
		return;
	if (r->by_lines) {
		json_queue_literal(&r->json, "{\"type\":\"result\",");
		json_queue_members(&r->json, identity_json(r));
		json_queue_literal(&r->json, ",");
		json_queue_members(&r->json, outcome_json(r));
	} else {
		json_queue_literal(&r->json, "}");
	}
	if (r->results.begun) {
		json_queue_literal(&r->json, ",\"results\":");
		run_results_finish(&r->results, &r->json);
	}
	put_denials(r);
	json_queue_literal(&r->json, ",\"collect_errors\":[");
	json_queue_splice(&r->json, &r->errors);
	json_queue_literal(&r->json, "],\"timings\":{");
	json_queue_members(&r->json,
			   json_pack("{s:f,s:f,s:f}", "queue_ms", (double)timings->queue_us / 1000,
				     "run_ms", (double)timings->run_us / 1000, "total_ms",
				     (double)timings->total_us / 1000));
	json_queue_literal(&r->json, "}}\n");
	drop_workings(r);
}

void run_reply_fail(struct run_reply *r, const struct problem *problem)
{
	json_queue_literal(&r->json, "{\"type\":\"error\",");
	json_queue_members(&r->json, problem_json(problem));
	json_queue_literal(&r->json, "}\n");
	r->phase = RUN_OVER;
	drop_workings(r);
}
