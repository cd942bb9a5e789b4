#include "supervisor/gateway/run/process_request.h"

#include <signal.h>
#include <stdio.h>

#include "supervisor/gateway/conn/connect.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/run/run_request.h"

typedef int parse_fn(struct process_request *r, json_t *body, struct buf *frames,
		     struct problem *problem);

static int put(const struct process_msg *m, struct buf *frames, struct problem *problem)
{
	return field_check_room(process_msg_put(frames, m), problem);
}

static int put_bare(enum process_msg_type type, struct buf *frames, struct problem *problem)
{
	return put(&(struct process_msg){ .type = type }, frames, problem);
}

/* Protobuf's clients may send an empty string where they mean none. */
static int optional_name(const json_t *root, const char *field, char *out, size_t size,
			 struct problem *problem)
{
	return field_is(field_of(root, field), "") ? 0 :
						     field_name(root, field, out, size, problem);
}

static int take_argv(struct process_request *r, const json_t *config, struct buf *argv,
		     struct problem *problem)
{
	const json_t *args = field_of(config, "args");
	const char *cmd = field_string(field_of(config, "cmd"));

	if (!cmd || !cmd[0])
		return problem_invalid(problem,
				       "cmd must be a string that is not empty and has no NUL");
	if (args && !json_is_array(args))
		return problem_invalid(problem, "args must be an array of strings");
	record_word(r->detail, sizeof(r->detail), cmd);

	int result = buf_put_string(argv, cmd);

	for (size_t i = 0; i < json_array_size(args) && result == 0; i++) {
		const char *word = field_string(json_array_get(args, i));

		if (!word)
			return problem_invalid(problem, "args[%zu] must be a string with no NUL",
					       i);
		record_word(r->detail, sizeof(r->detail), word);
		result = buf_put_string(argv, word);
	}
	return field_check_strings(result, "the command", problem);
}

static int take_streams(json_t *body, struct process_start *start, struct problem *problem)
{
	json_t *pty = field_of(body, "pty"), *size = field_of(pty, "size");
	bool input = true;

	if (field_flag(body, "stdin", &input, problem) < 0 ||
	    (pty && field_object(pty, "pty", NAMES("size"), problem) < 0))
		return -EINVAL;
	start->streams = pty ? STREAMS_TERMINAL : input ? STREAMS_PIPES : STREAMS_NO_INPUT;
	return size ? field_size(size, "size", &start->size, problem) : 0;
}

static int parse_start(struct process_request *r, json_t *body, struct buf *frames,
		       struct problem *problem)
{
	cleanup_buf struct buf argv = BUF_INIT(AGENT_STRINGS_MAX);
	cleanup_buf struct buf env = BUF_INIT(AGENT_STRINGS_MAX);
	struct process_msg m = { .type = PROCESS_START, .start.timeout_ms = r->timeout_ms };
	json_t *config = field_of(body, "process");

	if (field_object(config, "process", NAMES("cmd", "args", "envs", "cwd"), problem) < 0 ||
	    take_argv(r, config, &argv, problem) < 0 ||
	    field_env(field_of(config, "envs"), "envs", &env, problem) < 0 ||
	    optional_name(config, "cwd", m.start.cwd, sizeof(m.start.cwd), problem) < 0 ||
	    optional_name(body, "tag", m.start.tag, sizeof(m.start.tag), problem) < 0 ||
	    take_streams(body, &m.start, problem) < 0)
		return -EINVAL;
	m.start.argv = buf_span(&argv);
	m.start.env = buf_span(&env);
	return put(&m, frames, problem);
}

static int take_selector(struct process_request *r, const json_t *parent,
			 struct process_selector *which, struct problem *problem)
{
	json_t *selector = field_of(parent, "process");
	uint64_t pid = 0;

	if (field_object(selector, "process", NAMES("pid", "tag"), problem) < 0 ||
	    field_number(field_of(selector, "pid"), "pid", 0, UINT32_MAX, &pid, problem) < 0 ||
	    field_name(selector, "tag", which->tag, sizeof(which->tag), problem) < 0)
		return -EINVAL;
	if (!field_of(selector, "pid") == !which->tag[0])
		return problem_invalid(problem, "process must have either pid or tag");
	which->pid = pid;
	selector_describe(which, r->detail, sizeof(r->detail));
	return 0;
}

static int parse_connect(struct process_request *r, json_t *body, struct buf *frames,
			 struct problem *problem)
{
	struct process_msg m = { .type = PROCESS_ATTACH, .attach.resume = true };

	return take_selector(r, body, &m.attach.which, problem) ?: put(&m, frames, problem);
}

static int parse_list(struct process_request *r, json_t *body, struct buf *frames,
		      struct problem *problem)
{
	(void)r;
	(void)body;
	return put_bare(PROCESS_LIST, frames, problem);
}

static int put_select(struct process_request *r, const json_t *parent, struct buf *frames,
		      struct problem *problem)
{
	struct process_msg m = { .type = PROCESS_SELECT, .select.pid = r->pid };

	r->selected = true;
	if (r->method >= METHOD_V1_INPUT)
		selector_describe(&m.select, r->detail, sizeof(r->detail));
	else if (take_selector(r, parent, &m.select, problem) < 0)
		return -EINVAL;
	return put(&m, frames, problem);
}

static int parse_input(struct process_request *r, json_t *parent, struct buf *frames,
		       struct problem *problem)
{
	cleanup_buf struct buf bytes = BUF_INIT(PROCESS_BODY_MAX);
	json_t *input = field_of(parent, "input");
	const json_t *piped = field_of(input, "stdin"), *typed = field_of(input, "pty");

	(void)r;
	if (field_object(input, "input", NAMES("stdin", "pty"), problem) < 0)
		return -EINVAL;
	if (!piped == !typed)
		return problem_invalid(problem, "input must have either stdin or pty");

	int result = json_to_base64(piped ?: typed, &bytes);

	if (result == -EINVAL || result == -EILSEQ)
		return problem_invalid(problem,
				       "input must be a string of padded, standard base64");
	return field_check_room(result ?: agent_put_data(frames, AGENT_DATA, buf_span(&bytes)),
				problem);
}

static int parse_close(struct process_request *r, json_t *body, struct buf *frames,
		       struct problem *problem)
{
	(void)r;
	(void)body;
	return field_check_room(agent_put_mark(frames, AGENT_END), problem);
}

static int parse_update(struct process_request *r, json_t *body, struct buf *frames,
			struct problem *problem)
{
	json_t *pty = field_of(body, "pty");

	(void)r;
	if (pty && field_object(pty, "pty", NAMES("size"), problem) < 0)
		return -EINVAL;
	return pty ? put_resize(field_of(pty, "size"), "size", frames, problem) : 0;
}

static int parse_signal(struct process_request *r, json_t *body, struct buf *frames,
			struct problem *problem)
{
	const json_t *signal = field_of(body, "signal");
	cleanup_json json_t *named = field_is(signal, "SIGNAL_SIGKILL") ? json_integer(SIGKILL) :
				     field_is(signal, "SIGNAL_SIGTERM") ? json_integer(SIGTERM) :
									  NULL;
	size_t len = strlen(r->detail);

	if (r->method == METHOD_SEND_SIGNAL && named)
		signal = named;
	else if (r->method == METHOD_SEND_SIGNAL && !json_is_number(signal))
		return problem_invalid(problem, "signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
	if (put_signal(signal, frames, problem) < 0)
		return -EINVAL;
	snprintf(r->detail + len, sizeof(r->detail) - len, " signal %.0f",
		 json_number_value(signal));
	return 0;
}

static int parse_v1_input(struct process_request *r, json_t *body, struct buf *frames,
			  struct problem *problem)
{
	bool closes = false;

	if (field_flag(body, "close", &closes, problem) < 0 ||
	    run_request_parse_control(body, frames, problem) < 0)
		return -EINVAL;
	return closes ? parse_close(r, body, frames, problem) : 0;
}

static int parse_stream_message(struct process_request *r, json_t *body, struct buf *frames,
				struct problem *problem)
{
	json_t *start = field_of(body, "start"), *data = field_of(body, "data");

	if (json_object_size(body) != 1)
		return problem_invalid(problem,
				       "a message must be one of start, data and keepalive");
	if (!start == !r->selected)
		return problem_invalid(problem, "the first message must be start, and no other");
	if (start)
		return field_object(start, "start", NAMES("process"), problem) ?:
			       put_select(r, start, frames, problem);
	if (data)
		return field_object(data, "data", NAMES("input"), problem) ?:
			       parse_input(r, data, frames, problem);
	return 0;
}

static const struct method {
	parse_fn *parse;
	enum sandbox_action action;
	bool controls; /* its frames stand between SELECT and SYNC */
	const char *fields[5];
} methods[PROCESS_METHODS] = {
	[METHOD_START] = { parse_start, USE_EXEC, false, { "process", "pty", "tag", "stdin" } },
	[METHOD_CONNECT] = { parse_connect, USE_PROCESS_ATTACH, false, { "process" } },
	[METHOD_LIST] = { parse_list, USE_PROCESS_LIST, false, { NULL } },
	[METHOD_SEND_INPUT] = { parse_input, USE_PROCESS_INPUT, true, { "process", "input" } },
	[METHOD_CLOSE_STDIN] = { parse_close, USE_PROCESS_INPUT, true, { "process" } },
	[METHOD_UPDATE] = { parse_update, USE_PROCESS_RESIZE, true, { "process", "pty" } },
	[METHOD_SEND_SIGNAL] = { parse_signal, USE_PROCESS_SIGNAL, true, { "process", "signal" } },
	[METHOD_STREAM_INPUT] = { parse_stream_message,
				  USE_PROCESS_INPUT,
				  false,
				  { "start", "data", "keepalive" } },
	[METHOD_V1_INPUT] = { parse_v1_input,
			      USE_PROCESS_INPUT,
			      true,
			      { "stdin", "resize", "close" } },
	[METHOD_V1_SIGNAL] = { parse_signal, USE_PROCESS_SIGNAL, true, { "signal" } },
};

int process_request_parse(struct process_request *r, json_t *body, struct buf *frames,
			  struct problem *problem)
{
	const struct method *method = &methods[r->method];

	r->action = method->action;
	if (json_check_members(body, method->fields, "the request", problem) < 0 ||
	    (method->controls && put_select(r, body, frames, problem) < 0) ||
	    method->parse(r, body, frames, problem) < 0)
		return -EINVAL;
	return method->controls ? put_bare(PROCESS_SYNC, frames, problem) : 0;
}

int process_request_feed(struct process_request *r, struct buf *text, bool last, struct buf *frames,
			 struct problem *problem)
{
	struct span message;
	int len;

	while ((len = connect_take(buf_span(text), PROCESS_MESSAGE_MAX, &message, problem)) > 0) {
		cleanup_json json_t *body = json_load_object(message, "a message", problem);

		if (!body || process_request_parse(r, body, frames, problem) < 0)
			return -EINVAL;
		buf_drop(text, len);
	}
	if (len < 0 || !last)
		return len;
	if (text->len > 0 || !r->selected)
		return problem_invalid(problem, "the stream ended %s",
				       text->len > 0 ? "within a message" : "before its start");
	return put_bare(PROCESS_SYNC, frames, problem);
}
