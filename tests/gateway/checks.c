#include "tests/gateway/checks.h"

#include <assert.h>
#include <stdio.h>

#include "supervisor/gateway/conn/http.h"
#include "supervisor/gateway/node/admin_text.h"
#include "supervisor/gateway/run/run_input.h"

static void put(struct buf *out, struct span bytes)
{
	int r = buf_put(out, bytes.data, bytes.len);

	assert(r == 0);
}

static bool same(struct span a, struct span b)
{
	return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

static struct span next_piece(struct cursor *rest, size_t step)
{
	struct span piece;

	cursor_take(rest, MIN(step, rest->left), &piece);
	return piece;
}

enum problem_code trace_http(struct span input, size_t step, struct buf *trace)
{
	cleanup_buf struct buf in = TEST_BUF;
	struct problem problem = { .code = NO_PROBLEM };
	struct cursor rest = cursor_of(input);
	struct http_parser parser;
	struct http_step found;

	http_parser_init(&parser);
	while (rest.left > 0 || in.len > 0) {
		if (in.len == 0)
			put(&in, next_piece(&rest, step));
		if (http_parse(&parser, in.data, in.len, &found, &problem) < 0)
			break;
		assert(found.used > 0 && found.used <= in.len);
		if (found.head) {
			assert(parser.request.has_body != found.end);
			put(trace, span_text(parser.request.keep_alive ? "" : "close "));
			put(trace, span_text(parser.request.method));
			put(trace, span_text(" "));
			put(trace, parser.request.path);
			put(trace,
			    span_text(http_lists(&parser.request, "Accept", "a/b") ? "+[" : "["));
		}
		put(trace, found.body);
		put(trace, span_text(found.end ? "]" : ""));
		buf_drop(&in, found.used);
	}
	http_parser_done(&parser);
	return problem.code;
}

void check_http(struct span input, size_t step)
{
	cleanup_buf struct buf whole = TEST_BUF, split = TEST_BUF;
	enum problem_code code = trace_http(input, SIZE_MAX, &whole);
	enum problem_code split_code = trace_http(input, step, &split);

	assert(code == split_code || input.len >= HTTP_HEAD_MAX);
	/* The part of a body that shares a piece with a fault is not passed on. */
	if (code != NO_PROBLEM || split_code != NO_PROBLEM)
		whole.len = split.len = MIN(whole.len, split.len);
	assert(same(buf_span(&whole), buf_span(&split)));
}

static enum problem_code feed_input(struct run_input *in, struct span input, size_t step)
{
	struct problem problem = { .code = NO_PROBLEM };
	struct cursor rest = cursor_of(input);
	int r;

	do {
		struct span piece = next_piece(&rest, step);

		r = run_input_feed(in, piece, rest.left == 0, &problem);
	} while (r == 0 && rest.left > 0);
	assert((r == 0) == (problem.code == NO_PROBLEM));
	return problem.code;
}

static void check_frames(const struct run_input *in)
{
	bool open = false, executed = false;
	struct agent_msg m;

	for (size_t at = 0; at < in->frames.len;) {
		int len = agent_take(span_of(in->frames.data + at, in->frames.len - at), &m);

		assert(len > 0);
		if (m.type == AGENT_DATA || m.type == AGENT_END) {
			assert(open);
			open = m.type == AGENT_DATA;
		} else if (m.type == AGENT_CONTEXT) {
			assert(at == 0);
		} else {
			assert(!open && !executed && (m.type == AGENT_PUT || m.type == AGENT_EXEC));
			open = true;
			executed = m.type == AGENT_EXEC;
			assert(!executed || at + len == in->request.exec_end);
		}
		at += len;
	}
	assert(executed && !open);
}

void check_run_input(struct span input, size_t step, bool by_lines)
{
	struct run_input whole, split;

	run_input_init(&whole, by_lines);
	run_input_init(&split, by_lines);

	enum problem_code code = feed_input(&whole, input, SIZE_MAX);
	enum problem_code split_code = feed_input(&split, input, step);

	assert(code == split_code && code != PROBLEM_OVERLOADED);
	if (code == NO_PROBLEM) {
		assert(same(buf_span(&whole.frames), buf_span(&split.frames)));
		assert(utf8_valid(span_text(whole.request.command)));
		assert(whole.request.timeout_ms > 0 &&
		       whole.request.timeout_ms <= RUN_TIMEOUT_MAX_MS);
		assert(whole.request.max_output_bytes <= RUN_OUTPUT_MAX);
		check_frames(&whole);
	}
	run_input_done(&whole);
	run_input_done(&split);
}

uint64_t cut_output(struct span input, size_t step, uint64_t max, bool text, struct buf *out)
{
	bool must_be_valid = text && utf8_valid(input);
	struct cursor rest = cursor_of(input);
	struct output o;
	int r = 0;

	output_init(&o, max, text);
	while (r == 0 && rest.left > 0) {
		r = output_feed(&o, next_piece(&rest, step), out);
		assert(!must_be_valid || utf8_valid(buf_span(out)));
		assert(o.tail.len <= max / 2);
	}
	r = r ?: output_end(&o, out);
	assert(r == 0 && (!must_be_valid || utf8_valid(buf_span(out))));
	output_done(&o);
	return o.omitted_bytes;
}

void check_output(struct span input, size_t step, uint64_t max, bool text)
{
	cleanup_buf struct buf got = TEST_BUF, wanted = TEST_BUF;
	uint64_t omitted = cut_output(input, step, max, text, &got);
	size_t head = max - max / 2, tail = max / 2;
	char marker[64] = "";

	if (input.len <= max) {
		assert(omitted == 0 && same(buf_span(&got), input));
		return;
	}
	if (text) {
		head = utf8_whole(span_of(input.data, head));
		tail -= utf8_orphans(span_of(input.data + input.len - tail, tail));
		snprintf(marker, sizeof(marker), "\n[... %zu bytes omitted ...]\n",
			 input.len - head - tail);
	}
	put(&wanted, span_of(input.data, head));
	put(&wanted, span_text(marker));
	put(&wanted, span_of(input.data + input.len - tail, tail));
	assert(omitted == input.len - head - tail && same(buf_span(&got), buf_span(&wanted)));
}

static json_t *load_lines(struct span text)
{
	json_t *lines = json_array();

	while (text.len > 0) {
		const uint8_t *end = memchr(text.data, '\n', text.len);

		assert(end);

		size_t len = end - text.data;
		json_t *line = json_loadb((const char *)text.data, len,
					  JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);

		assert(json_is_object(line));
		json_array_append_new(lines, line);
		text = span_of(end + 1, text.len - len - 1);
	}
	return lines;
}

json_t *reply_to(struct span agent, size_t step, const struct run_request *request, bool by_lines,
		 struct problem *problem)
{
	static const struct broker_msg grant = { .grant = { "dev1", "tiny", START_RESTORE, 0 } };
	cleanup_buf struct buf text = TEST_BUF;
	struct cursor rest = cursor_of(agent);
	struct run_reply reply;
	int r = 0;

	problem->code = NO_PROBLEM;
	run_reply_init(&reply, request, &grant, by_lines);
	run_reply_delivered(&reply);
	while (r == 0 && rest.left > 0 && reply.phase != RUN_OVER)
		r = run_reply_feed(&reply, next_piece(&rest, MIN(step, 128 * KIB)), problem);
	if (r == 0 && reply.phase == RUN_RUNNING)
		run_reply_time_out(&reply);
	if (r == 0 && reply.phase != RUN_OVER)
		r = problem_set(problem, PROBLEM_SANDBOX_FAILED, "stopped short");
	if (r == 0)
		run_reply_finish(&reply, &(struct run_timings){ 1500, 100, 86400000001 });
	else if (by_lines)
		run_reply_fail(&reply, problem);

	int taken = json_queue_take(&reply.json, &text, SIZE_MAX);

	assert(taken == 0 && reply.json.held_bytes == 0);
	run_reply_done(&reply);
	return r == 0 || by_lines ? load_lines(buf_span(&text)) : NULL;
}

void check_run_reply(struct span agent, size_t step, const struct run_request *request)
{
	struct problem problem, other;
	cleanup_json json_t *whole = reply_to(agent, SIZE_MAX, request, false, &problem);
	cleanup_json json_t *split = reply_to(agent, step, request, false, &other);

	assert(problem.code == other.code);
	assert(!whole || (json_array_size(whole) == 1 && json_equal(whole, split)));

	cleanup_json json_t *lines = reply_to(agent, step, request, true, &other);
	json_t *type = json_object_get(json_array_get(lines, json_array_size(lines) - 1), "type");

	assert(problem.code == other.code);
	assert(same(json_span(type), span_text(whole ? "result" : "error")));
}

static bool is_object(struct span text)
{
	cleanup_json json_t *value = json_loadb((const char *)text.data, text.len,
						JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);

	return json_is_object(value);
}

void check_admin_request(struct span input)
{
	cleanup_buf struct buf body = TEST_BUF;
	char detail[ADMIN_DETAIL_SIZE];
	struct problem problem;

	buf_put(&body, input.data, input.len);
	if (admin_read_request(&body, detail, &problem) < 0) {
		assert(problem_status(&problem) / 100 == 4);
		return;
	}
	assert(is_object(buf_span(&body)));
	assert(!detail[0] || strlen(detail) == sizeof(detail) - 1 || is_object(span_text(detail)));
	for (const char *at = detail; *at; at++)
		assert(*at >= ' ');
}

void check_admin_reply(struct span input)
{
	struct problem problem;
	struct span object;

	if (admin_read_reply(input, &object, &problem) == 0) {
		assert(is_object(object) && object.data + object.len == input.data + input.len);
		return;
	}

	cleanup_json json_t *value = problem_json(&problem);

	assert(json_string_length(json_object_get(value, "message")) > 0);
}
