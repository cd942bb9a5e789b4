#include "supervisor/gateway/run/run_input.h"

void run_input_init(struct run_input *in, bool by_lines)
{
	*in = (struct run_input){
		.by_lines = by_lines,
		.text = BUF_INIT(RUN_BODY_MAX),
		.frames = BUF_INIT(RUN_FRAMES_MAX),
	};
}

void run_input_done(struct run_input *in)
{
	buf_done(&in->text);
	buf_done(&in->frames);
	buf_wipe(&in->request.wish);
	buf_done(&in->request.deed);
	buf_done(&in->request.policy);
}

static bool is_blank(struct span line)
{
	for (size_t i = 0; i < line.len; i++)
		if (line.data[i] != ' ' && line.data[i] != '\t' && line.data[i] != '\r')
			return false;
	return true;
}

/* A line's input comes before its other frames. */
static int parse_later(struct run_input *in, struct span line, struct problem *problem)
{
	size_t start = in->frames.len;
	int r = run_request_parse_line(line, &in->request, &in->frames, problem);
	struct agent_msg m;

	in->streamed |= r == 0 && in->frames.len > start &&
			agent_take(span_of(in->frames.data + start, in->frames.len - start), &m) >
				0 &&
			m.type == AGENT_DATA;
	return r;
}

static int parse(struct run_input *in, struct span text, struct problem *problem)
{
	if (is_blank(text))
		return 0;
	if (in->ready)
		return parse_later(in, text, problem);

	int r = run_request_parse(text, &in->request, &in->frames, problem);

	if (r == 0 && in->by_lines && in->request.background)
		r = problem_invalid(problem, "background does not go with streaming input");
	in->ready = r == 0;
	return r;
}

static int take_piece(struct run_input *in, struct span piece, bool ends, struct problem *problem)
{
	size_t max = in->ready ? RUN_STDIN_LINE_MAX : RUN_BODY_MAX;

	if (piece.len > max - in->text.len)
		return problem_set(problem, PROBLEM_TOO_LARGE, "%s is over %zu bytes",
				   in->ready ? "a line after the first" : "the request", max);
	if (ends && in->text.len == 0)
		return parse(in, piece, problem);
	if (buf_put(&in->text, piece.data, piece.len) < 0)
		return problem_no_memory(problem);
	if (!ends)
		return 0;

	bool first = !in->ready;
	int r = parse(in, buf_span(&in->text), problem);

	in->text.len = 0;
	if (first)
		buf_done(&in->text);
	return r;
}

int run_input_feed(struct run_input *in, struct span bytes, bool last, struct problem *problem)
{
	const uint8_t *end;

	while (in->by_lines && bytes.len > 0 && (end = memchr(bytes.data, '\n', bytes.len))) {
		size_t len = end - bytes.data;

		if (take_piece(in, span_of(bytes.data, len), true, problem) < 0)
			return -EINVAL;
		bytes = span_of(end + 1, bytes.len - len - 1);
	}
	if (take_piece(in, bytes, last, problem) < 0)
		return -EINVAL;
	if (!last)
		return 0;
	if (!in->ready)
		return problem_set(problem, PROBLEM_INVALID_JSON,
				   "the body is empty; it must be a JSON object");
	if (!in->request.background && agent_put_mark(&in->frames, AGENT_END) < 0)
		return problem_no_memory(problem);
	return 0;
}
