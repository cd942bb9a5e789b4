#include "supervisor/gateway/call/asker.h"

#include <stdio.h>
#include <strings.h>

#include "lib/text/scan.h"

#define BEARER "Bearer "
#define LOWER_HEX "0123456789abcdef"
/* E2B's own keys and a tunnel's, which mean nothing to a node. */
#define FOREIGN_KEY_LEN (sizeof(KEY_PREFIX) - 1 + 40)
#define TRACE_ID_LEN 32

static bool starts_with(const char *text, const char *start)
{
	return strncasecmp(text, start, strlen(start)) == 0;
}

const char *asker_bearer(const struct http_request *request)
{
	const char *credential = http_header(request, "Authorization") ?: "";

	return starts_with(credential, BEARER) ? credential + strlen(BEARER) : "";
}

/* To the holder of a key, that key is each volume's token. The SDKs send it alone. */
static const char *key_as_volume_token(const struct http_request *request)
{
	struct cursor path = cursor_of(request->path);

	if (!cursor_skip(&path, VOLUME_CONTENT_PATH) || path.left == 0)
		return NULL;

	const char *token = asker_bearer(request);

	return looks_like_key(token) ? token : NULL;
}

/* The first that is a minted key, or was surely meant as one. */
static const char *key_header(const struct http_request *request)
{
	struct cursor rest = cursor_of(request->headers);
	const char *name, *value;

	while (cursor_string(&rest, &name) == 0 && cursor_string(&rest, &value) == 0) {
		const char *start = strcasecmp(name, KEY_HEADER) == 0 ?
					    strcasestr(value, KEY_PREFIX) :
					    NULL;

		if (start && strlen(start) > FOREIGN_KEY_LEN)
			return value;
	}
	return NULL;
}

/* A tunnel passes a key on as its caller, whom a node that knows no keys takes for a stranger. */
static const char *shown_key(const struct http_request *request)
{
	const char *caller = http_header(request, CALLER_HEADER);

	if (caller && looks_like_key(caller))
		return caller;
	return key_as_volume_token(request) ?: caller ? NULL : key_header(request);
}

const char *asker_key(const struct http_request *request)
{
	const char *key = shown_key(request);

	return key && looks_like_key(key) ? key : NULL;
}

/* W3C Trace Context, 3.2. One that is not valid is ignored, and a later version may have more. */
static void take_trace_id(const char *text, char task[TASK_SIZE])
{
	static const size_t lengths[] = { 2, TRACE_ID_LEN, 16, 2 };
	const char *at = text;

	for (size_t i = 0; i < ARRAY_LEN(lengths); i++) {
		bool is_id = i == 1 || i == 2;

		if (i > 0 && *at++ != '-')
			return;
		if (strspn(at, LOWER_HEX) != lengths[i] || (is_id && strspn(at, "0") == lengths[i]))
			return;
		at += lengths[i];
	}
	if (!starts_with(text, "ff") && (!*at || (*at == '-' && !starts_with(text, "00"))))
		snprintf(task, TASK_SIZE, "%.*s", TRACE_ID_LEN, text + strlen("00-"));
}

int asker_read(const struct http_request *request, struct peer *peer, struct problem *problem)
{
	const char *key = shown_key(request), *task = http_header(request, TASK_HEADER);

	if (peer->guest[0])
		return 0;
	/* Or one that was mangled would leave its request with all that the certificate may do. */
	if (key && !looks_like_key(key))
		return problem_set(problem, PROBLEM_BAD_KEY,
				   KEY_HEADER " is not a minted key, which is " KEY_PREFIX
					      " and %d hexadecimal digits with nothing around them",
				   KEY_DIGITS);
	if (key)
		key_digest(key, peer->key);
	/* Anybody may visit a preview, and is no part of a task. */
	if (strcmp(http_header(request, CALLER_HEADER) ?: "", "preview") == 0)
		return 0;
	if (!task || !task[0])
		take_trace_id(http_header(request, "traceparent") ?: "", peer->task);
	else if (task_is_sound(task))
		snprintf(peer->task, sizeof(peer->task), "%s", task);
	else
		return problem_invalid(problem, TASK_HEADER " must be " TASK_FORM);
	return 0;
}

void asker_take_metadata(struct peer *peer, struct span metadata)
{
	struct cursor rest = cursor_of(metadata);
	const char *name, *value;

	while (!peer->task[0] && !peer->guest[0] && metadata_next(&rest, &name, &value))
		if (strcmp(name, "task") == 0 && task_is_sound(value))
			snprintf(peer->task, sizeof(peer->task), "%s", value);
}
