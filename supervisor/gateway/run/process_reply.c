#include "supervisor/gateway/run/process_reply.h"

#include <ctype.h>
#include <stdio.h>

#include "lib/text/json_strings.h"
#include "lib/text/json_time.h"
#include "lib/text/plain_text.h"

#define STATUS_SIZE 64

void process_events_done(struct process_events *e)
{
	denials_done(&e->denials);
}

static json_t *event_of(const char *name, json_t *taken)
{
	return json_pack("{s:{s:o}}", "event", name, taken);
}

json_t *process_keepalive(void)
{
	return event_of("keepalive", json_object());
}

/* The SDKs raise an error with this text whenever the code is not 0. */
static json_t *end_json(const struct process_end *end)
{
	const char *cause = end->timed_out  ? " (the command's timeout)" :
			    end->oom_killed ? " (out of memory)" :
					      "";
	char status[STATUS_SIZE];

	if (end->signal)
		snprintf(status, sizeof(status), "signal: %s", strsignal((int)end->signal));
	else
		snprintf(status, sizeof(status), "exit status %u", end->code);
	for (char *at = status; *at; at++)
		*at = (char)tolower(*at);

	cleanup_json json_t *text = json_sprintf("%s%s", status, cause);

	return json_pack("{s:i,s:b,s:O,s:O*}", "exitCode", end->signal ? -1 : (int)end->code,
			 "exited", !end->signal, "status", text, "error",
			 end->signal || end->code ? text : NULL);
}

static int add_event(json_t *events, const char *name, json_t *taken)
{
	return json_array_append_new(events, event_of(name, taken)) < 0 ? -ENOMEM : 0;
}

static int add_output(struct process_events *e, int output, struct span bytes, json_t *events)
{
	const char *stream = output == 1 ? "stderr" : e->terminal ? "pty" : "stdout";

	if (bytes.len == 0)
		return 0;
	e->offsets[output] += bytes.len;
	return add_event(events, "data", json_pack("{s:o}", stream, json_from_base64(bytes)));
}

/* The SDKs give a terminal's output as bytes, which need not be text, so none of that waits. */
static int take_output(struct process_events *e, int output, struct span bytes, json_t *events)
{
	cleanup_buf struct buf joined = BUF_INIT(AGENT_FRAME_MAX);
	struct unfinished *u = &e->unfinished[output];

	if (e->phase != EVENTS_RUNNING ||
	    u->len + bytes.len > PROCESS_OFFSET_MAX - e->offsets[output])
		return -EPROTO;
	if (bytes.len == 0)
		return 0;
	if (u->len > 0) {
		if (buf_put(&joined, u->bytes, u->len) < 0 ||
		    buf_put(&joined, bytes.data, bytes.len) < 0)
			return -ENOMEM;
		bytes = buf_span(&joined);
	}

	size_t whole = e->terminal ? bytes.len : utf8_whole(bytes);

	u->len = bytes.len - whole;
	memcpy(u->bytes, bytes.data + whole, u->len);
	return add_output(e, output, span_of(bytes.data, whole), events);
}

/* It is ours, so it moves no offset. */
static int add_notice(json_t *events, const char *text)
{
	return add_event(events, "data",
			 json_pack("{s:o}", "stderr", json_from_base64(span_text(text))));
}

static int add_denials(const struct denials *all, json_t *events)
{
	char plain[sizeof(struct denial_text)], line[sizeof(plain) + STATUS_SIZE];
	int r = 0;

	for (size_t i = 0; r == 0 && i < all->len; i++) {
		plain_text(plain, sizeof(plain), span_text(denial_text(all->entries[i]).text));
		snprintf(line, sizeof(line), "kiln: %s\n", plain);
		r = add_notice(events, line);
	}
	if (r < 0 || all->omitted == 0)
		return r;
	snprintf(line, sizeof(line), "kiln: denied %u more, not listed\n", all->omitted);
	return add_notice(events, line);
}

static int take_end(struct process_events *e, const struct process_end *end, json_t *events)
{
	int r = 0;

	e->phase = EVENTS_ENDED;
	e->timed_out = end->timed_out;
	for (int i = 0; r == 0 && i < OUTPUTS; i++)
		r = add_output(e, i, span_of(e->unfinished[i].bytes, e->unfinished[i].len), events);
	/* What Python raises shows only standard error. */
	if (r == 0 && (end->signal || end->code) && !e->terminal)
		r = add_denials(&e->denials, events) ?:
			    (end->oom_killed ? add_notice(events, OOM_NOTICE) : 0);
	return r ?: add_event(events, "end", end_json(end));
}

static int take_news(struct process_events *e, struct span bytes, json_t *events)
{
	struct process_msg m;

	if (wire_decode(process_msg_fields, &m, bytes) < 0)
		return -EPROTO;
	if (m.type == PROCESS_ENDED && e->phase == EVENTS_RUNNING)
		return take_end(e, &m.end, events);
	if (m.type != PROCESS_STARTED || e->phase != EVENTS_STARTING)
		return -EPROTO;
	e->phase = EVENTS_RUNNING;
	e->terminal = m.started.terminal;
	memcpy(e->offsets, m.started.offsets, sizeof(e->offsets));
	return add_event(events, "start", json_pack("{s:i}", "pid", m.started.pid));
}

int process_event(struct process_events *e, const struct agent_msg *m, json_t *events)
{
	if (m->type == AGENT_PROCESS)
		return take_news(e, m->data, events);
	if (m->type == AGENT_STDOUT || m->type == AGENT_STDERR)
		return take_output(e, m->type == AGENT_STDERR, m->data, events);
	if (m->type == AGENT_DENIED && e->phase == EVENTS_RUNNING) {
		struct denial one = denial_of(m);

		denials_add(&e->denials, &one);
		return 0;
	}
	if (m->type != AGENT_DONE || e->phase != EVENTS_ENDED)
		return -EPROTO;
	e->phase = EVENTS_DONE;
	return 0;
}

static json_t *env_json(struct cursor variables)
{
	cleanup_json json_t *object = json_object();
	const char *variable;

	while (cursor_string(&variables, &variable) == 0) {
		size_t len = strcspn(variable, "=");
		cleanup_json json_t *name = json_from_lossy(span_of(variable, len));

		if (json_object_set_new(object, json_string_value(name),
					text_json(variable + len + (variable[len] == '='))) < 0)
			return NULL;
	}
	return json_incref(object);
}

json_t *process_info_json(const struct process_info *info, enum dialect dialect)
{
	json_t *tag = info->tag[0] ? text_json(info->tag) : NULL;
	json_t *env = env_json(cursor_of(info->env));
	struct cursor argv = cursor_of(info->argv);
	const char *cmd = "";

	if (dialect == DIALECT_V1)
		return json_pack("{s:i,s:o?,s:o,s:o,s:o,s:o,s:b,s:o}", "pid", info->pid, "tag", tag,
				 "argv", json_from_strings(span_of(argv.at, argv.left)), "env", env,
				 "user", text_json(info->user), "cwd", text_json(info->cwd),
				 "terminal", info->terminal, "started_at",
				 json_time(info->started_ms));
	cursor_string(&argv, &cmd);
	return json_pack("{s:i,s:o*,s:{s:o,s:o,s:o,s:o}}", "pid", info->pid, "tag", tag, "config",
			 "cmd", text_json(cmd), "args",
			 json_from_strings(span_of(argv.at, argv.left)), "envs", env, "cwd",
			 text_json(info->cwd));
}
