#include "supervisor/gateway/file/file_call.h"

#include <stdio.h>

#include "supervisor/gateway/call/deeds.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/json/field.h"
#include "supervisor/gateway/limits.h"

#define PIECE_BYTES (1 * MIB)

static const enum sandbox_action actions[] = {
	[FILES_READ] = USE_FILE_READ,	       [FILES_WRITE] = USE_FILE_WRITE,
	[FILES_STAT] = USE_FILE_STAT,	       [FILES_LIST] = USE_FILE_LIST,
	[FILES_MKDIR] = USE_FILE_MKDIR,	       [FILES_MOVE] = USE_FILE_MOVE,
	[FILES_SYMLINK] = USE_FILE_WRITE,      [FILES_REMOVE] = USE_FILE_REMOVE,
	[FILES_WATCH] = USE_FILE_WATCH,	       [FILES_WATCHER_START] = USE_FILE_WATCH,
	[FILES_WATCHER_POLL] = USE_FILE_WATCH, [FILES_WATCHER_STOP] = USE_FILE_WATCH,
};

struct files_ask *file_call_init(struct file_call *f)
{
	f->question.type = f->call.visit.variant;
	f->question.ask.mode = MODE_UNSPECIFIED;
	f->signed_text = BUF_INIT(SIGNED_TEXT_MAX);
	f->items = BUF_INIT(limits.reply_bytes);
	return &f->question.ask;
}

void file_call_done(struct call *c)
{
	struct file_call *f = (struct file_call *)c;

	buf_done(&f->signed_text);
	buf_done(&f->items);
}

int file_call_v1_query(struct file_call *f, const char *first, const char *second,
		       struct problem *problem)
{
	const char *const names[] = { "user", "path", first, second, NULL };
	struct span query = f->call.visit.request->query;
	char *path = f->question.ask.path;

	if (query_check(query, names, problem) < 0 ||
	    query_text(query, "path", path, PATH_MAX, problem) < 0)
		return -EINVAL;
	return path[0] ? 0 : problem_invalid(problem, "the parameter path is required");
}

static int read_expiry(struct span query, struct sandbox_pass *pass, struct problem *problem)
{
	int r = query_number(query, "signature_expiration", 0, INT64_MAX, &pass->signature_expiry_s,
			     problem);

	pass->signature_expires = r > 0;
	if (r > 0 && !pass->signature[0])
		return problem_invalid(problem, "signature_expiration needs a signature");
	return MIN(r, 0);
}

int file_call_envd_query(struct file_call *f, const char *operation, struct problem *problem)
{
	static const char *const names[] = { "path", "username", "signature",
					     "signature_expiration", NULL };
	struct span query = f->call.visit.request->query;
	struct sandbox_pass *pass = &f->call.use.pass;
	char *path = f->question.ask.path, user[AGENT_USER_SIZE];

	if (query_check(query, names, problem) < 0 ||
	    query_text(query, "path", path, PATH_MAX, problem) < 0 ||
	    query_text(query, "username", user, sizeof(user), problem) < 0)
		return -EINVAL;
	if (query_text(query, "signature", pass->signature, TOKEN_SIZE, problem) < 0)
		return problem_set(problem, PROBLEM_BAD_TOKEN, "the signature is malformed");
	if (read_expiry(query, pass, problem) < 0)
		return -EINVAL;
	if (!pass->signature[0])
		return 0;
	/* Base64 has no space, but a "+" that was pasted unescaped is read as one. */
	for (char *at = pass->signature; (at = strchr(at, ' '));)
		*at = '+';

	const char *const words[] = { path, operation, user };

	for (size_t i = 0; i < ARRAY_LEN(words); i++)
		if (buf_put(&f->signed_text, words[i], strlen(words[i])) < 0 ||
		    buf_put(&f->signed_text, ":", 1) < 0)
			return problem_no_memory(problem);
	pass->signed_text = buf_span(&f->signed_text);
	return 0;
}

int file_call_path(const json_t *body, const char *name, bool required, char path[PATH_MAX],
		   struct problem *problem)
{
	cleanup_buf struct buf bytes = BUF_INIT(PATH_MAX - 1);
	const json_t *value = field_of(body, name);
	int r = value ? json_to_bytes(value, &bytes) : 0;

	if (r == -EMSGSIZE)
		return problem_invalid(problem, "%s is over %d bytes", name, PATH_MAX - 1);
	if (r < 0 || (bytes.len > 0 && memchr(bytes.data, '\0', bytes.len)))
		return problem_invalid(problem, "%s must be a string with no NUL", name);
	if (bytes.len == 0)
		return required ? problem_invalid(problem, "%s is required", name) : 0;
	snprintf(path, PATH_MAX, "%.*s", (int)bytes.len, bytes.data);
	return 0;
}

void file_call_ask(struct file_call *f)
{
	const struct files_ask *ask = &f->question.ask;
	char detail[USE_DETAIL_SIZE];
	struct problem problem;

	call_tell_user(&f->call);
	if (deed_of_files(buf_span(&f->call.to_agent), &f->question, &f->call.deed, &problem) < 0)
		call_fail(&f->call, &problem);
	if (ask->other[0])
		snprintf(detail, sizeof(detail), "%.500s -> %.500s", ask->path, ask->other);
	else if (f->question.type >= FILES_WATCHER_POLL)
		snprintf(detail, sizeof(detail), "%s watcher %llu",
			 f->question.type == FILES_WATCHER_POLL ? "poll" : "stop",
			 (unsigned long long)ask->watcher);
	call_use(&f->call, actions[f->question.type],
		 ask->other[0] || f->question.type >= FILES_WATCHER_POLL ? detail : ask->path);
	call_tell_family(&f->call, AGENT_FILES, files_msg_fields, &f->question);
}

bool file_call_hear(struct file_call *f, const struct agent_msg *m, enum files_msg_type type,
		    struct files_msg *answer)
{
	if (call_hear_family(&f->call, m, AGENT_FILES, files_msg_fields, answer) &&
	    answer->type != type)
		call_broken(&f->call);
	return !f->call.ended;
}

/* A signed URL is its own credential, and is made to be handed to a web page. */
const char *file_call_headers(const struct file_call *f)
{
	return f->call.use.pass.signature[0] ? "Access-Control-Allow-Origin: *\r\n" : "";
}

void file_call_add_item(struct file_call *f, json_t *item)
{
	size_t before = f->items.capacity;
	int r = item ? buf_put(&f->items, ",", f->items.len > 0) : -ENOMEM;

	if (r == 0)
		r = json_put(&f->items, item);
	json_decref(item);
	f->call.kind_bytes += f->items.capacity - before;
	if (r == -EMSGSIZE)
		call_refuse(&f->call, PROBLEM_TOO_LARGE, "the reply would be over %zu bytes",
			    limits.reply_bytes);
	else if (r < 0)
		call_no_memory(&f->call);
}

void file_call_reply_items(struct file_call *f, const char *before, const char *after)
{
	const struct http_reply head = {
		.status = 200,
		.type = HTTP_JSON,
		.headers = span_text(file_call_headers(f)),
		.has_length = true,
		.length = strlen(before) + f->items.len + strlen(after),
	};
	cleanup_buf struct buf text = BUF_INIT(2 * PIECE_BYTES);
	struct cursor rest = cursor_of(buf_span(&f->items));
	struct span piece;

	/* In one piece if it is short, so that it takes one TLS record. */
	do {
		cursor_take(&rest, MIN(rest.left, PIECE_BYTES), &piece);
		if (buf_put(&text, before, strlen(before)) < 0 ||
		    buf_put(&text, piece.data, piece.len) < 0 ||
		    buf_put(&text, after, rest.left > 0 ? 0 : strlen(after)) < 0)
			call_no_memory(&f->call);
		call_send(&f->call, &head, buf_span(&text), rest.left == 0);
		text.len = 0;
		before = "";
	} while (rest.left > 0);
}
