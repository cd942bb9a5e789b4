#include "supervisor/gateway/call/deeds.h"

#include <stdio.h>
#include <sys/random.h>

#include "lib/msg/agent_process_msg.h"
#include "lib/script.h"
#include "lib/span_digest.h"
#include "lib/text/hex.h"
#include "supervisor/gateway/json/field.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/run/process_field.h"

struct draft {
	struct deed deed;
	struct span argv;
	char cwd[PATH_MAX];
	bool terminal;
	struct buf words, puts;
	bool has_contents, has_many_puts;
};

static void draft_done(struct draft *d)
{
	buf_done(&d->words);
	buf_done(&d->puts);
}

#define cleanup_draft __attribute__((cleanup(draft_done)))

static int encode(struct deed *deed, struct buf *out, struct problem *problem)
{
	buf_done(out);
	*out = BUF_INIT(DEED_ENCODED_MAX);
	deed_fit(deed);
	return wire_encode(deed_fields, deed, out) < 0 ? problem_no_memory(problem) : 0;
}

/* Text that is too long, or that a NUL would end early, cuts the deed. */
static void put_word(struct deed *deed, struct buf *words, struct span text)
{
	size_t before = words->len;

	if ((text.len > 0 && memchr(text.data, '\0', text.len)) ||
	    buf_put(words, text.data, text.len) < 0 || buf_put(words, "", 1) < 0) {
		words->len = before;
		deed->cut = true;
	}
	deed->words = buf_span(words);
}

static int note_process(struct draft *d, struct span request)
{
	struct process_msg m;

	if (wire_decode(process_msg_fields, &m, request) < 0 || m.type != PROCESS_START)
		return -EBADMSG;
	d->argv = m.start.argv;
	d->deed.collects = m.start.collect;
	d->deed.env = m.start.env;
	d->terminal = m.start.streams == STREAMS_TERMINAL;
	if (m.start.cwd[0])
		snprintf(d->cwd, sizeof(d->cwd), "%s", m.start.cwd);
	return 0;
}

static int note(struct draft *d, const struct agent_msg *m, const struct deed_code *code)
{
	switch (m->type) {
	case AGENT_CONTEXT:
		snprintf(d->deed.user, sizeof(d->deed.user), "%s", m->context.user);
		snprintf(d->cwd, sizeof(d->cwd), "%s", m->context.cwd);
		d->deed.env = m->context.env;
		return 0;
	case AGENT_PUT:
		if (code && strcmp(m->file.path, code->path) == 0)
			return 0;
		d->has_contents = true;
		d->has_many_puts |= buf_put_string(&d->puts, m->file.path) < 0;
		return 0;
	case AGENT_EXEC:
		d->argv = m->exec.argv;
		d->deed.collects = m->exec.collect;
		return 0;
	case AGENT_PROCESS:
		return note_process(d, m->data);
	case AGENT_DATA:
		d->deed.has_input |= d->argv.len > 0;
		return 0;
	default:
		return 0;
	}
}

static int seal_contents(struct span frames, char digest[DIGEST_SIZE])
{
	uint8_t random[DIGEST_SIZE / 2];

	if (frames.len <= DEED_HASHED_MAX)
		span_digest(&frames, 1, digest);
	else if (getrandom(random, sizeof(random), 0) == sizeof(random))
		hex_encode(digest, random, sizeof(random));
	else
		return -EIO;
	return 0;
}

static int choose_words(struct draft *d, const struct deed_code *code)
{
	if (code) {
		d->deed.kind = DEED_CODE;
		d->words.max = DEED_BYTES_MAX;
		put_word(&d->deed, &d->words, span_text(code->language));
		put_word(&d->deed, &d->words, code->text);
	} else if (d->terminal) {
		d->deed.kind = DEED_TERMINAL;
		d->deed.words = d->argv;
	} else {
		return deed_set_command(&d->deed, d->argv, &d->words);
	}
	return 0;
}

int deed_of_start(struct span frames, const struct deed_code *code, struct buf *out,
		  struct problem *problem)
{
	cleanup_draft struct draft d = { .words = BUF_INIT(AGENT_STRINGS_MAX),
					 .puts = BUF_INIT(DEED_BYTES_MAX) };
	struct cursor rest = cursor_of(frames);
	struct agent_msg m;
	int r;

	while ((r = script_next(&rest, &m)) > 0 && (r = note(&d, &m, code)) == 0)
		continue;
	if (r < 0 || choose_words(&d, code) < 0)
		return problem_no_memory(problem);
	d.deed.cwd = span_of(d.cwd, d.cwd[0] ? strlen(d.cwd) + 1 : 0);
	d.deed.puts = d.has_many_puts ? span_of(DEED_MANY_PATHS, sizeof(DEED_MANY_PATHS)) :
					buf_span(&d.puts);
	/* The paths that it collects may be too many to list. */
	if ((d.has_contents || d.deed.has_input || d.deed.collects.len > 0) &&
	    seal_contents(frames, d.deed.contents) < 0)
		return problem_no_memory(problem);
	return encode(&d.deed, out, problem);
}

int deed_of_input(struct span frames, bool more, struct buf *out, struct problem *problem)
{
	struct cursor rest = cursor_of(frames);
	struct agent_msg m;

	out->len = 0;
	while (!more && script_next(&rest, &m) > 0)
		more = m.type == AGENT_DATA;
	return more ? encode(&(struct deed){ .kind = DEED_INPUT }, out, problem) : 0;
}

static bool writes(enum files_msg_type type)
{
	return type == FILES_WRITE || type == FILES_MKDIR || type == FILES_MOVE ||
	       type == FILES_SYMLINK || type == FILES_REMOVE;
}

/*
 * A relative path starts at a home. In a policy or a plan ~ is the template's account's, and another's may be
 * anywhere, even /. That one is written ~user, which only the guest can resolve.
 */
static void put_path(struct deed *deed, struct buf *paths, const char *path)
{
	bool has_tilde = path[0] == '~' && (path[1] == '/' || !path[1]);
	char full[sizeof("~./") + AGENT_USER_SIZE + PATH_MAX];

	snprintf(full, sizeof(full), "~%s%s%s%s", deed->user[0] == '/' ? "." : "", deed->user,
		 has_tilde ? "" : "/", path + has_tilde);
	put_word(deed, paths, span_text(path[0] == '/' ? path : full));
}

int deed_of_files(struct span frames, const struct files_msg *question, struct buf *out,
		  struct problem *problem)
{
	cleanup_buf struct buf paths = BUF_INIT(DEED_BYTES_MAX);
	struct deed deed = { .kind = writes(question->type) ? DEED_WRITE : DEED_READ };
	const struct files_ask *ask = &question->ask;
	struct agent_msg m;

	if (agent_take(frames, &m) > 0 && m.type == AGENT_CONTEXT)
		snprintf(deed.user, sizeof(deed.user), "%s", m.context.user);
	if (ask->path[0])
		put_path(&deed, &paths, ask->path);
	if (question->type == FILES_MOVE)
		put_path(&deed, &paths, ask->other);
	/* Through a link that may leave its directory, a later request reaches any path. */
	if (question->type == FILES_SYMLINK && (ask->other[0] == '/' || strstr(ask->other, "..")))
		deed.collects = span_of(DEED_MANY_PATHS, sizeof(DEED_MANY_PATHS));
	return encode(&deed, out, problem);
}

/* Returns false unless the body is plainly a cell. Any other is shown as it is. */
static bool describe_cell(struct deed *deed, struct span body, struct buf *words, struct buf *env)
{
	struct problem ignored;
	cleanup_json json_t *cell = json_load_object(body, "the cell", &ignored);
	const char *language = field_string(field_of(cell, "language"));
	const char *context = field_string(field_of(cell, "context_id"));
	const json_t *code = field_of(cell, "code");
	char name[128];

	if (!json_is_string(code) ||
	    field_env(field_of(cell, "env_vars"), "env_vars", env, &ignored) < 0)
		return false;
	if (context && context[0])
		snprintf(name, sizeof(name), "context %.100s", context);
	else
		snprintf(name, sizeof(name), "%.100s",
			 language && language[0] ? language : "python");
	put_word(deed, words, span_text(name));
	put_word(deed, words, json_span(code));
	deed->env = buf_span(env);
	return true;
}

int deed_of_cell(const char *method, struct span path, struct span body, struct buf *out,
		 struct problem *problem)
{
	cleanup_buf struct buf words = BUF_INIT(DEED_BYTES_MAX), env = BUF_INIT(DEED_BYTES_MAX);
	bool executes = strcmp(method, "POST") == 0 && span_equal(path, span_text("/execute"));
	const struct span parts[] = { span_text(method), path, body };
	struct deed deed = { .kind = DEED_CODE };
	char line[256];

	if (strcmp(method, "GET") == 0 && body.len == 0)
		return encode(&deed, out, problem);
	span_digest(parts, ARRAY_LEN(parts), deed.contents);
	if (!executes || !describe_cell(&deed, body, &words, &env)) {
		deed.cut = snprintf(line, sizeof(line), "%s %.*s", method, (int)path.len,
				    path.data) >= (int)sizeof(line);
		put_word(&deed, &words, span_text(line));
		put_word(&deed, &words, body);
	}
	return encode(&deed, out, problem);
}

int terms_put_first(struct span bytes, struct terms *terms, struct buf *frames,
		    struct problem *problem)
{
	if (bytes.len == 0) {
		*terms = (struct terms){ .feeds = FEEDS_ALL };
		return 0;
	}

	cleanup_buf struct buf frame = BUF_INIT(AGENT_FRAME_MAX);
	const struct agent_msg m = { .type = AGENT_TERMS, .data = bytes };

	if (wire_decode(terms_fields, terms, bytes) < 0)
		return problem_set(problem, PROBLEM_NOT_READY, "the broker's terms cannot be read");
	if (agent_put(&frame, &m) < 0 || buf_reserve(frames, frame.len) < 0)
		return problem_no_memory(problem);
	memmove(frames->data + frame.len, frames->data, frames->len);
	memcpy(frames->data, frame.data, frame.len);
	frames->len += frame.len;
	return 0;
}
