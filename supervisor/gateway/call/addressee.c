#include "supervisor/gateway/call/addressee.h"

#include <ctype.h>
#include <stdio.h>

#include "lib/msg/template_msg.h"
#include "supervisor/gateway/call/asker.h"

#define NUMBER_DIGITS_MAX 9

/* Stands for an id that no sandbox can have, so that the broker answers as for any other. */
#define NO_SUCH_ID "?"

static void take_id(struct span text, char id[SANDBOX_ID_SIZE])
{
	if (text.len == 0 || text.len >= SANDBOX_ID_SIZE)
		text = span_text(NO_SUCH_ID);
	snprintf(id, SANDBOX_ID_SIZE, "%.*s", (int)text.len, text.data);
}

static bool take_number(struct span text, uint32_t *number)
{
	*number = 0;
	for (size_t i = 0; i < text.len; i++) {
		if (i == NUMBER_DIGITS_MAX || !isdigit(text.data[i]))
			return false;
		*number = *number * 10 + (text.data[i] - '0');
	}
	return text.len > 0;
}

/* One that is cut is still longer than any of ours. */
static void take_token(const struct visit *v, const char *header, char token[TOKEN_SIZE])
{
	snprintf(token, TOKEN_SIZE, "%s", http_header(v->request, header) ?: "");
}

static bool is_under(struct span path, const char *start)
{
	return path.len > strlen(start) && memcmp(path.data, start, strlen(start)) == 0;
}

static bool is_for_a_sandbox(const struct visit *v, const char *id, const char *port)
{
	struct span path = v->request->path;
	uint32_t number;

	/* Older Python SDKs address their connect, a control call, as if it were for envd. */
	if (id)
		return !(port && take_number(span_text(port), &number) && number == ENVD_PORT &&
			 is_under(path, "/sandboxes/"));
	/* A signed URL names no sandbox, and older SDKs may name it only by its token. */
	return span_equal(path, span_text("/files")) ||
	       (http_header(v->request, "X-Access-Token") &&
		(span_equal(path, span_text("/health")) || is_under(path, "/process.Process/") ||
		 is_under(path, "/filesystem.Filesystem/")));
}

int addressee_in_headers(struct visit *v, struct problem *problem)
{
	const char *caller = asker_key(v->request) ? NULL : http_header(v->request, CALLER_HEADER);
	const char *id = http_header(v->request, "E2b-Sandbox-Id");
	const char *port = http_header(v->request, "E2b-Sandbox-Port");

	if (caller)
		v->pass.caller = strcmp(caller, "preview") == 0 ? CALLER_PREVIEW : CALLER_ANONYMOUS;
	if (!is_for_a_sandbox(v, id, port)) {
		v->dialect = caller ? DIALECT_E2B : DIALECT_V1;
		/* For a volume's contents or an upload, the broker asks for its token instead. */
		if (!caller || is_under(v->request->path, VOLUME_CONTENT_PATH) ||
		    is_under(v->request->path, UPLOAD_URL_PATH))
			return 0;
		return problem_set(problem, PROBLEM_BAD_TOKEN, "this request needs an API key");
	}
	v->dialect = DIALECT_ENVD;
	v->number = ENVD_PORT;
	take_token(v, "X-Access-Token", v->pass.access_token);
	take_token(v, "E2B-Traffic-Access-Token", v->pass.traffic_token);
	if (!id)
		return 0;
	take_id(span_text(id), v->pass.sandbox);
	if (port &&
	    (!take_number(span_text(port), &v->number) || v->number == 0 || v->number > UINT16_MAX))
		return problem_invalid(problem, "E2b-Sandbox-Port must be a number from 1 to %d",
				       UINT16_MAX);
	return 0;
}

bool addressee_in_path(struct visit *v, const char *pattern)
{
	struct cursor path = cursor_of(v->request->path);
	struct span id = span_of(NULL, 0), name = id, piece;
	uint32_t number = v->number;

	while (*pattern && *pattern != '*') {
		size_t len = strcspn(pattern, "{*");

		if (len > 0) {
			if (cursor_take(&path, len, &piece) < 0 ||
			    !span_equal(piece, span_of(pattern, len)))
				return false;
			pattern += len;
			continue;
		}
		while (len < path.left && path.at[len] != '/')
			len++;
		if (len == 0)
			return false;
		cursor_take(&path, len, &piece);
		if (strncmp(pattern, "{id}", strlen("{id}")) == 0)
			id = piece;
		else if (strncmp(pattern, "{name}", strlen("{name}")) == 0)
			name = piece;
		else if (strncmp(pattern, "{tag}", strlen("{tag}")) != 0 &&
			 !take_number(piece, &number))
			return false;
		pattern += strcspn(pattern, "}") + 1;
	}
	if (!*pattern && path.left > 0)
		return false;
	if (id.len > 0)
		take_id(id, v->pass.sandbox);
	v->number = number;
	v->rest = name.len > 0 ? name : span_of(path.at, path.left);
	return true;
}
