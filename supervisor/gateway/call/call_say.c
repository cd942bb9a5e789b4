/* What a call says, to its client and to the agent. */
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "lib/text/http_text.h"
#include "supervisor/gateway/call/call.h"
#include "supervisor/gateway/conn/connect.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/limits.h"

#define PIECE_BYTES (1 * MIB)
#define EVENT_MAX (3 * MIB)
#define BASIC "Basic "

void call_fail(struct call *c, const struct problem *problem)
{
	if (c->ended)
		return;
	outcome_fail(&c->result, problem);
	conn_send_problem(c->visit.conn, problem);
	c->ended = true;
}

void call_refuse(struct call *c, enum problem_code code, const char *format, ...)
{
	struct problem problem;
	va_list args;

	problem_set(&problem, code, "%s", "");
	va_start(args, format);
	vsnprintf(problem.message, sizeof(problem.message), format, args);
	va_end(args);
	call_fail(c, &problem);
}

void call_no_memory(struct call *c)
{
	struct problem problem;

	problem_no_memory(&problem);
	call_fail(c, &problem);
}

void call_broken(struct call *c)
{
	call_refuse(c, PROBLEM_SANDBOX_FAILED, "the sandbox's agent broke the protocol");
}

void call_misanswered(struct call *c)
{
	call_refuse(c, PROBLEM_NODE_FAILED, "the broker's answer does not fit the request");
}

/* Returns whether r tells of success. */
static bool check_put(struct call *c, int r)
{
	if (r == -EMSGSIZE)
		call_refuse(c, PROBLEM_TOO_LARGE,
			    "a message is too large for the gateway to pass on");
	else if (r < 0)
		call_no_memory(c);
	return r == 0;
}

void call_tell(struct call *c, const struct agent_msg *m)
{
	check_put(c, agent_put(&c->to_agent, m));
}

void call_tell_family(struct call *c, enum agent_msg_type type, wire_fn *fields,
		      const void *message)
{
	check_put(c, agent_put_family(&c->to_agent, type, fields, message));
}

bool call_hear_family(struct call *c, const struct agent_msg *m, enum agent_msg_type type,
		      wire_fn *fields, void *message)
{
	if (m->type == type && wire_decode(fields, message, m->data) == 0)
		return true;
	call_broken(c);
	return false;
}

/* Connect's requests name the account as HTTP's Basic scheme does, with no password. */
static int user_in_header(const char *value, char user[AGENT_USER_SIZE], struct problem *problem)
{
	cleanup_buf struct buf pair = BUF_INIT(HTTP_HEAD_MAX);

	if (!value || strncasecmp(value, BASIC, strlen(BASIC)) != 0)
		return 0;

	cleanup_json json_t *encoded = json_string(value + strlen(BASIC));

	if (json_to_base64(encoded, &pair) < 0 || buf_put_string(&pair, "") < 0)
		return problem_invalid(problem, "the header Authorization does not hold base64");

	int len = (int)strcspn((const char *)pair.data, ":");

	if (snprintf(user, AGENT_USER_SIZE, "%.*s", len, pair.data) >= AGENT_USER_SIZE)
		return problem_invalid(problem, "the user's name is over %d bytes",
				       AGENT_USER_SIZE - 1);
	return 0;
}

void call_tell_user(struct call *c)
{
	const struct http_request *request = c->visit.request;
	struct problem problem;
	struct agent_msg m;
	int r = query_text(request->query, c->visit.dialect == DIALECT_V1 ? "user" : "username",
			   m.context.user, sizeof(m.context.user), &problem);

	if (r == 0 && c->visit.dialect >= DIALECT_UNARY)
		r = user_in_header(http_header(request, "Authorization"), m.context.user, &problem);
	m.type = AGENT_CONTEXT;
	m.context.cwd[0] = '\0';
	m.context.env = span_of(NULL, 0);
	if (r < 0)
		call_fail(c, &problem);
	else if (m.context.user[0])
		call_tell(c, &m);
}

void call_send(struct call *c, const struct http_reply *head, struct span bytes, bool last)
{
	if (c->ended)
		return;
	conn_send(c->visit.conn, head, bytes, last);
	c->ended = last;
}

void call_reply_text(struct call *c, struct http_reply head, struct span text)
{
	struct span piece;

	head.type = HTTP_JSON;
	head.has_length = true;
	head.length = text.len;
	for (struct cursor rest = cursor_of(text); rest.left > 0;) {
		cursor_take(&rest, MIN(rest.left, PIECE_BYTES), &piece);
		call_send(c, &head, piece, rest.left == 0);
	}
}

void call_reply_with(struct call *c, struct http_reply head, json_t *value)
{
	cleanup_buf struct buf text = BUF_INIT(limits.reply_bytes);
	int r = value ? json_put(&text, value) ?: buf_put(&text, "\n", 1) : -ENOMEM;

	json_decref(value);
	if (r == -EMSGSIZE)
		call_refuse(c, PROBLEM_TOO_LARGE, "the reply would be over %zu bytes",
			    limits.reply_bytes);
	if (check_put(c, r))
		call_reply_text(c, head, buf_span(&text));
}

void call_reply(struct call *c, int status, json_t *value)
{
	call_reply_with(c, (struct http_reply){ .status = status }, value);
}

void call_reply_page(struct call *c, json_t *items, const char *next)
{
	cleanup_buf struct buf header = BUF_INIT(HTTP_HEAD_MAX);

	if (next)
		check_put(c, line_put(&header, CALL_NEXT_HEADER "%s", next));
	call_reply_with(c, (struct http_reply){ .status = 200, .headers = buf_span(&header) },
			items);
}

void call_reply_empty(struct call *c)
{
	call_send(c, &(struct http_reply){ .status = 204 }, span_of(NULL, 0), true);
}

static void send_streamed(struct call *c, struct span bytes, bool last)
{
	struct http_reply head = {
		.status = 200,
		.type = c->visit.dialect == DIALECT_STREAM ? CONNECT_TYPE : HTTP_NDJSON,
	};

	call_send(c, &head, bytes, last);
}

void call_emit(struct call *c, json_t *event)
{
	static struct buf text = { .max = EVENT_MAX };
	int r = -ENOMEM;

	text.len = 0;
	if (event && c->visit.dialect == DIALECT_STREAM)
		r = connect_put(&text, event);
	else if (event)
		r = json_put(&text, event) ?: buf_put(&text, "\n", 1);
	json_decref(event);
	if (check_put(c, r))
		send_streamed(c, buf_span(&text), false);
}

void call_finish(struct call *c)
{
	cleanup_buf struct buf text = BUF_INIT(KIB);

	if (c->visit.dialect != DIALECT_STREAM || check_put(c, connect_put_end(&text, NULL)))
		send_streamed(c, buf_span(&text), true);
}
