#include "tests/gateway/process_checks.h"

#include <assert.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/run/process_reply.h"
#include "supervisor/gateway/run/run_input.h"

__attribute__((format(printf, 2, 3))) static void add(struct buf *trace, const char *format, ...)
{
	char text[2 * PATH_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	buf_put(trace, text, strlen(text));
}

static void add_bytes(struct buf *trace, struct span bytes)
{
	for (size_t i = 0; i < bytes.len; i++)
		buf_put(trace, bytes.data[i] ? (const char *)&bytes.data[i] : "|", 1);
}

static void add_message(struct buf *trace, struct span bytes)
{
	struct process_msg m;
	int r = wire_decode(process_msg_fields, &m, bytes);

	assert(r == 0 && m.type < PROCESS_STARTED);
	if (m.type == PROCESS_START) {
		add(trace, "START(");
		add_bytes(trace, m.start.argv);
		add_bytes(trace, m.start.env);
		add(trace, ",%s,%s,%" PRIu64 ",%u,%ux%u%s) ", m.start.cwd, m.start.tag,
		    m.start.timeout_ms, m.start.streams, m.start.size.cols, m.start.size.rows,
		    m.start.tied ? ",tied" : "");
	} else if (m.type == PROCESS_ATTACH) {
		add(trace, "ATTACH(%u,%s,%d,%" PRIu64 ",%" PRIu64 ") ", m.attach.which.pid,
		    m.attach.which.tag, m.attach.resume, m.attach.offsets[0], m.attach.offsets[1]);
	} else if (m.type == PROCESS_SELECT) {
		add(trace, "SELECT(%u,%s) ", m.select.pid, m.select.tag);
	} else if (m.type == PROCESS_RESIZE) {
		add(trace, "RESIZE(%ux%u) ", m.size.cols, m.size.rows);
	} else if (m.type == PROCESS_SIGNAL) {
		add(trace, "SIGNAL(%u) ", m.signal);
	} else if (m.type == PROCESS_PASSED) {
		add(trace, "PASSED(%" PRIu64 ",%" PRIu64 ") ", m.passed[0], m.passed[1]);
	} else {
		add(trace, m.type == PROCESS_LIST ? "LIST " : "SYNC ");
	}
}

void trace_process_frames(struct span frames, struct buf *trace)
{
	struct agent_msg m;

	while (frames.len > 0) {
		int len = agent_take(frames, &m);

		assert(len > 0 && m.type != AGENT_EXEC);
		if (m.type == AGENT_PROCESS) {
			add_message(trace, m.data);
		} else if (m.type == AGENT_DATA) {
			add(trace, "DATA(");
			add_bytes(trace, m.data);
			add(trace, ") ");
		} else {
			add(trace, m.type == AGENT_END ? "END " : "OTHER ");
		}
		frames = span_of(frames.data + len, frames.len - len);
	}
	buf_put_string(trace, "");
}

static int feed(struct process_request *r, struct run_input *exec, struct span piece, bool last,
		struct problem *problem)
{
	if (r->method == METHOD_EXEC)
		return run_input_feed(exec, piece, last, problem);
	buf_put(&exec->text, piece.data, piece.len);
	if (r->method == METHOD_STREAM_INPUT)
		return process_request_feed(r, &exec->text, last, &exec->frames, problem);
	if (!last)
		return 0;

	cleanup_json json_t *root = json_load_object(buf_span(&exec->text), "it", problem);

	return root ? process_request_parse(r, root, &exec->frames, problem) : -EINVAL;
}

enum problem_code trace_process_request(int method, struct span body, size_t step,
					struct buf *trace)
{
	struct process_request request = { .method = method, .pid = 7, .timeout_ms = 5 };
	struct problem problem = { .code = NO_PROBLEM };
	struct cursor rest = cursor_of(body);
	struct run_input in;
	struct span piece;
	int r;

	run_input_init(&in, body.len > 0 && memchr(body.data, '\n', body.len));
	in.request.kind = RUN_EXEC;
	do {
		cursor_take(&rest, MIN(rest.left, step), &piece);
		r = feed(&request, &in, piece, rest.left == 0, &problem);
	} while (r == 0 && rest.left > 0);
	assert((r == 0) == (problem.code == NO_PROBLEM));
	assert(utf8_valid(span_text(request.detail)));
	if (r == 0)
		trace_process_frames(buf_span(&in.frames), trace);
	else
		buf_put_string(trace, problem.message);
	run_input_done(&in);
	return problem.code;
}

void check_process_request(int method, struct span body, size_t step)
{
	cleanup_buf struct buf whole = TEST_BUF, split = TEST_BUF;
	enum problem_code code = trace_process_request(method, body, SIZE_MAX, &whole);
	enum problem_code split_code = trace_process_request(method, body, step, &split);

	assert(code == split_code && code != PROBLEM_OVERLOADED);
	assert(whole.len > 1 && span_equal(buf_span(&whole), buf_span(&split)));
}

static void check_item(const struct agent_msg *m)
{
	struct process_msg item;

	if (m->type != AGENT_PROCESS || wire_decode(process_msg_fields, &item, m->data) < 0 ||
	    item.type != PROCESS_INFO)
		return;

	cleanup_json json_t *ours = process_info_json(&item.info, DIALECT_V1);
	cleanup_json json_t *theirs = process_info_json(&item.info, DIALECT_UNARY);

	assert(json_array_size(json_object_get(ours, "argv")) ==
	       1 + json_array_size(json_object_get(json_object_get(theirs, "config"), "args")));
}

/* After a command's own stderr come only notices, each a line of plain text. */
static void check_notices(const struct process_events *events, const struct process_end *end,
			  struct span text)
{
	size_t lines = 0;

	if ((end->code || end->signal) && !events->terminal)
		lines = end->oom_killed + events->denials.len + (events->denials.omitted > 0);
	for (size_t i = 0; i < text.len; i++) {
		if (i == 0 || text.data[i - 1] == '\n')
			assert(memcmp(text.data + i, "kiln: ", strlen("kiln: ")) == 0);
		assert(text.data[i] == '\n' || (text.data[i] >= ' ' && text.data[i] <= '~'));
		lines -= text.data[i] == '\n';
	}
	assert(lines == 0);
}

static void check_events(struct span agent)
{
	struct buf given[OUTPUTS] = { TEST_BUF, TEST_BUF },
		   passed[OUTPUTS] = { TEST_BUF, TEST_BUF };
	struct process_events events = { 0 };
	bool first = true, ended = false;
	struct process_msg last;
	struct agent_msg m;
	int len;

	for (; (len = agent_take(agent, &m)) > 0;
	     agent = span_of(agent.data + len, agent.len - len)) {
		cleanup_json json_t *made = json_array();

		check_item(&m);
		if (process_event(&events, &m, made) < 0)
			continue;
		if (m.type == AGENT_STDOUT || m.type == AGENT_STDERR)
			assert(buf_put(&given[m.type == AGENT_STDERR], m.data.data, m.data.len) ==
			       0);
		for (size_t i = 0; i < json_array_size(made); i++) {
			json_t *inner = json_object_get(json_array_get(made, i), "event");
			json_t *data = json_object_get(inner, "data");
			bool second = json_object_get(data, "stderr");

			assert(!ended && first == !!json_object_get(inner, "start"));
			if (data)
				json_to_base64(json_object_iter_value(json_object_iter(data)),
					       &passed[second]);
			ended = json_object_get(inner, "end");
			if (ended)
				assert(wire_decode(process_msg_fields, &last, m.data) == 0);
			first = false;
		}
	}
	assert(!ended || passed[1].len >= given[1].len);
	if (ended) {
		struct cursor notices = cursor_of(buf_span(&passed[1]));
		struct span own;

		cursor_take(&notices, given[1].len, &own);
		check_notices(&events, &last.end, span_of(notices.at, notices.left));
		passed[1].len = own.len;
	}
	for (int i = 0; i < OUTPUTS; i++) {
		assert(!ended || span_equal(buf_span(&given[i]), buf_span(&passed[i])));
		buf_done(&given[i]);
		buf_done(&passed[i]);
	}
	process_events_done(&events);
}

static void check_exec_reply(struct span agent, size_t step, enum run_kind kind)
{
	static const struct broker_msg grant = { .sandbox = { .id = "dev1", .template = "tiny" } };
	struct run_request request = { .kind = kind, .collects = true, .max_output_bytes = 9 };
	cleanup_buf struct buf text = TEST_BUF;
	struct cursor rest = cursor_of(agent);
	struct problem problem;
	struct run_reply reply;
	struct span piece;
	int r = 0;

	run_reply_init(&reply, &request, &grant, false);
	run_reply_delivered(&reply);
	while (r == 0 && rest.left > 0 && reply.phase != RUN_OVER) {
		cursor_take(&rest, MIN(rest.left, step), &piece);
		r = run_reply_feed(&reply, piece, &problem);
	}
	if (reply.phase == RUN_OVER) {
		run_reply_finish(&reply, &(struct run_timings){ 0 });
		json_queue_take(&reply.json, &text, SIZE_MAX);

		cleanup_json json_t *whole = json_load_object(buf_span(&text), "it", &problem);

		assert(json_object_get(whole, "pid") && json_object_get(whole, "oom_killed"));
	}
	run_reply_done(&reply);
}

void check_process_reply(struct span agent, size_t step)
{
	check_events(agent);
	check_exec_reply(agent, step, step % 2 ? RUN_EXEC : RUN_ATTACH);
}
