/* run_code and run_command. */
#include <stdio.h>

#include "cli/mcp/session.h"

#define CELL_PATH "/ports/49999/execute"
#define REFUSALS_SHOWN 8

/* A command's or a cell's events, as they come. */
struct transcript {
	struct session *session;
	struct content *out;
	struct excerpt output, errors;
	json_t *result; /* a command's last event */
	unsigned long long pid;
	bool cell_failed;
};

static void transcript_done(struct transcript *t)
{
	excerpt_done(&t->output);
	excerpt_done(&t->errors);
	json_decref(t->result);
}

#define cleanup_transcript __attribute__((cleanup(transcript_done)))

static struct transcript transcript_new(struct session *s, struct content *out)
{
	return (struct transcript){ .session = s,
				    .out = out,
				    .output = excerpt_new(s->output_bytes),
				    .errors = excerpt_new(s->output_bytes) };
}

static void add_member(struct excerpt *to, const json_t *event, const char *name, const char *end)
{
	const json_t *text = json_object_get(event, name);

	if (json_string_length(text) == 0)
		return;
	excerpt_add(to, json_span(text));
	excerpt_add(to, span_text(end));
}

/* In base64 if it is a string, or else as the API gives a file's content. */
static void add_image(struct transcript *t, const char *name, const json_t *value, bool in_base64)
{
	cleanup_buf struct buf bytes = BUF_INIT(64 * MIB);

	if ((in_base64 ? json_to_base64(value, &bytes) : json_to_bytes(value, &bytes)) == 0)
		content_image(t->out, name, buf_span(&bytes));
}

static int hear_command(void *context, const json_t *event, struct error *err)
{
	const char *type = json_text(event, "type");
	struct transcript *t = context;

	if (strcmp(type, "error") == 0)
		return fail(err, -EIO, "%s: %s", json_text(event, "code"),
			    json_text(event, "message"));
	/* The first event is its start, by which it can be killed. */
	t->session->grace_ms = 0;
	if (strcmp(type, "start") == 0)
		t->pid = json_count(event, "pid");
	else if (strcmp(type, "stdout") == 0)
		add_member(&t->output, event, "data", "");
	else if (strcmp(type, "stderr") == 0)
		add_member(&t->errors, event, "data", "");
	else if (strcmp(type, "file") == 0 && t->out->text.len < t->output.head.max)
		add_image(t, json_text(event, "path"), json_object_get(event, "content"), false);
	else if (strcmp(type, "result") == 0 && !t->result)
		t->result = json_deep_copy(event);
	return 0;
}

static int hear_cell(void *context, const json_t *event, struct error *err)
{
	const json_t *image = json_object_get(event, "png") ?: json_object_get(event, "jpeg");
	const char *type = json_text(event, "type");
	struct transcript *t = context;

	(void)err;
	if (strcmp(type, "stdout") == 0) {
		add_member(&t->output, event, "text", "");
	} else if (strcmp(type, "stderr") == 0) {
		add_member(&t->errors, event, "text", "");
	} else if (strcmp(type, "result") == 0 && json_is_string(image)) {
		if (t->out->text.len < t->output.head.max)
			add_image(t, "a figure", image, true);
	} else if (strcmp(type, "result") == 0) {
		add_member(&t->output, event, "text", "\n");
	} else if (strcmp(type, "error") == 0) {
		add_member(&t->errors, event, "traceback", "\n");
		add_member(&t->errors, event, "name", ": ");
		add_member(&t->errors, event, "value", "\n");
		t->cell_failed = true;
	}
	return 0;
}

static void quote(const struct transcript *t)
{
	content_quote(t->out, t->out->text.len > 0 ? "stdout" : NULL, &t->output);
	content_quote(t->out, "stderr", &t->errors);
}

static void tell_refusals(struct content *out, const json_t *result, const char *list,
			  const char *words)
{
	const json_t *all = json_object_get(result, list);

	for (size_t i = 0; i < MIN(json_array_size(all), REFUSALS_SHOWN); i++) {
		const json_t *one = json_array_get(all, i);
		char port[24] = "";

		if (json_count(one, "port"))
			snprintf(port, sizeof(port), ":%llu", json_count(one, "port"));
		content_say(out, "[%s %s%s: %s]", words,
			    json_text(one, json_object_get(one, "host") ? "host" : "path"), port,
			    json_text(one, json_object_get(one, "reason") ? "reason" : "message"));
	}
}

static void tell_end(struct content *out, const json_t *result, unsigned long long timeout_s)
{
	const json_t *code = json_object_get(result, "exit_code");

	tell_refusals(out, result, "denied", "the network refused");
	tell_refusals(out, result, "unreachable", "could not reach");
	tell_refusals(out, result, "collect_errors", "no image");
	if (json_flag(result, "oom_killed"))
		content_say(out, "[a process was killed for lack of memory]");
	if (json_flag(result, "timed_out"))
		content_say(out, "[stopped after %llu s; raise timeout_s]", timeout_s);
	else if (json_is_integer(code))
		content_say(out, "[exit code %lld]", json_integer_value(code));
	else
		content_say(out, "[killed by signal %llu]", json_count(result, "signal"));
	out->failed = !json_is_integer(code) || json_integer_value(code) != 0;
}

static unsigned long long timeout_s_of(const json_t *arguments)
{
	return json_count(arguments, "timeout_s") ?: TOOL_TIMEOUT_DEFAULT_S;
}

static void kill_command(struct session *s, const struct box *box, unsigned long long pid)
{
	cleanup_json json_t *body = json_pack("{s:i}", "signal", 9);
	struct error ignored;
	char rest[64];

	snprintf(rest, sizeof(rest), "/processes/%llu/signal", pid);
	api_ask(&s->side, "POST", route_of(box->id, rest).text, body, API_TRY_MS, &ignored);
}

/* It takes the reference to the request, which has argv or code. */
static int run(struct session *s, const struct box *box, const json_t *arguments, json_t *taken,
	       struct content *out, struct error *err)
{
	cleanup_transcript struct transcript t = transcript_new(s, out);
	cleanup_json json_t *request = taken;
	bool background = json_flag(arguments, "background");
	unsigned long long timeout_s = timeout_s_of(arguments);
	bool timed = !background || json_count(arguments, "timeout_s");
	json_t *more = json_pack("{s:O*,s:O*,s:o*,s:o*}", "cwd", json_object_get(arguments, "cwd"),
				 "collect", json_object_get(arguments, "images"), "background",
				 background ? json_true() : NULL, "timeout_ms",
				 timed ? json_integer((json_int_t)timeout_s * 1000) : NULL);

	if (json_object_update_new(request, more) < 0)
		return fail(err, -ENOMEM, "out of memory");

	int r = api_begin_lines(&s->api, route_of(box->id, "/exec").text, request, hear_command, &t,
				err);

	s->grace_ms = SESSION_GRACE_MS;
	r = r ?: session_await(s, timeout_s * 1000 + API_SANDBOX_MS, err);
	s->grace_ms = 0;
	if (session_is_given_up(s) && t.pid && !t.result)
		kill_command(s, box, t.pid);
	quote(&t);
	if (r < 0)
		return r;
	if (background)
		content_say(out, "[it runs on as process %llu]", t.pid);
	else if (t.result)
		tell_end(out, t.result, timeout_s);
	else
		return fail(err, -EBADMSG, "the node's reply ended before the command did");
	return 0;
}

/* A cell has no timeout of its own: it is interrupted when we hang up. */
static int run_cell(struct session *s, const struct box *box, const json_t *arguments,
		    struct content *out, struct error *err)
{
	cleanup_transcript struct transcript t = transcript_new(s, out);
	cleanup_json json_t *request = json_pack("{s:O,s:s}", "code",
						 json_object_get(arguments, "code"), "language",
						 json_text(arguments, "language"));
	const json_t *images = json_object_get(arguments, "images");
	int r = api_begin_lines(&s->api, route_of(box->id, CELL_PATH).text, request, hear_cell, &t,
				err);

	r = r ?: session_await(s, timeout_s_of(arguments) * 1000, err);
	quote(&t);
	if (r == -ETIMEDOUT)
		return fail(err, r, "[interrupted after %llu s; raise timeout_s]",
			    timeout_s_of(arguments));
	if (r == 0 && json_array_size(images) > 0)
		content_say(out, "[images is for scripts: here figures come back by themselves, "
				 "and read_file gives any other image]");
	if (r == 0 && out->text.len == 0)
		content_say(out, "[no output]");
	out->failed = t.cell_failed;
	return r;
}

static int run_script(struct session *s, struct box *box, const json_t *arguments, json_t *script,
		      struct content *out, struct error *err)
{
	if (!box->shell) {
		int r = session_ask(s, "GET", route_of(box->id, "/files/stat?path=/bin/bash").text,
				    NULL, err);
		unsigned int status = s->api.reply.parser.status_code;

		if (r < 0 && !reply_refused_as(&s->api.reply, "missing") &&
		    !(r == -EREMOTEIO && status == HTTP_STATUS_FORBIDDEN))
			return r;
		box->shell = r == 0 ? "bash" : "sh";
	}
	return run(s, box, arguments, json_pack("{s:[s,s,O]}", "argv", box->shell, "-c", script),
		   out, err);
}

int tool_run_command(struct session *s, const json_t *arguments, struct content *out,
		     struct error *err)
{
	struct box *box;
	int r = box_for(s, arguments, &box, err);

	return r ?: run_script(s, box, arguments, json_object_get(arguments, "command"), out, err);
}

int tool_run_code(struct session *s, const json_t *arguments, struct content *out,
		  struct error *err)
{
	const char *language = json_text(arguments, "language");
	json_t *code = json_object_get(arguments, "code");
	struct box *box;
	int r = box_for(s, arguments, &box, err);

	if (r < 0)
		return r;
	if (strcmp(language, "bash") == 0)
		return run_script(s, box, arguments, code, out, err);
	if (box->has_interpreter && strcmp(language, "sh") != 0)
		return run_cell(s, box, arguments, out, err);
	return run(s, box, arguments, json_pack("{s:s,s:O}", "language", language, "code", code),
		   out, err);
}
