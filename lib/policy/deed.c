#include "lib/policy/deed.h"

#include "lib/policy/shell.h"
#include "lib/span_digest.h"
#include "lib/text/json_strings.h"

/* Shells within shells, past which the rest is a script. */
#define UNWRAP_DEPTH_MAX 4

static size_t bytes_of(const struct deed *d)
{
	return d->words.len + d->cwd.len + d->env.len + d->puts.len + d->collects.len;
}

void deed_fields(struct wire *w, void *message)
{
	struct deed *d = message;

	wire_count(w, &d->kind, DEED_KINDS - 1);
	wire_strings(w, &d->words, DEED_BYTES_MAX);
	wire_u16(w, &d->port);
	wire_bool(w, &d->cut);
	WIRE_TEXT(w, d->user);
	wire_strings(w, &d->cwd, PATH_MAX);
	wire_strings(w, &d->env, DEED_BYTES_MAX);
	wire_bool(w, &d->has_input);
	wire_strings(w, &d->puts, DEED_BYTES_MAX);
	wire_strings(w, &d->collects, DEED_BYTES_MAX);
	WIRE_TEXT(w, d->contents);
	wire_check(w, w->error || bytes_of(d) <= DEED_BYTES_MAX);
}

static void summarise(const struct deed *d, struct span *paths)
{
	if (bytes_of(d) > DEED_BYTES_MAX && paths->len > sizeof(DEED_MANY_PATHS))
		*paths = span_of(DEED_MANY_PATHS, sizeof(DEED_MANY_PATHS));
}

/* Keeps whole strings. */
static void cut(struct deed *d, struct span *strings)
{
	size_t over = bytes_of(d) - MIN(bytes_of(d), DEED_BYTES_MAX);

	d->cut |= over > 0;
	strings->len -= MIN(strings->len, over);
	while (strings->len > 0 && strings->data[strings->len - 1])
		strings->len--;
}

void deed_fit(struct deed *d)
{
	summarise(d, d->puts.len > d->collects.len ? &d->puts : &d->collects);
	summarise(d, d->puts.len > d->collects.len ? &d->puts : &d->collects);
	cut(d, d->env.len > d->words.len ? &d->env : &d->words);
	cut(d, &d->env);
	cut(d, &d->words);
}

/* Puts in store what a shell with that text comes to. Returns 1 if it is a script, 0, or an error. */
static int unwrap(const char *shell, const char *text, struct buf *store)
{
	cleanup_buf struct buf words = BUF_INIT(store->max);
	int r = shell_split_command(span_text(text), &words);
	bool script = r == -EINVAL;

	if (script)
		r = buf_put_string(&words, shell)	 ?:
			    buf_put_string(&words, "-c") ?:
							   buf_put_string(&words, text);
	if (r < 0)
		return r;

	struct buf old = *store;

	*store = words;
	words = old;
	return script;
}

int deed_set_command(struct deed *d, struct span argv, struct buf *store)
{
	const char *text;
	int r = 0;

	for (int i = 0; r == 0 && i < UNWRAP_DEPTH_MAX && (text = shell_script_of(argv)); i++) {
		r = unwrap((const char *)argv.data, text, store);
		argv = buf_span(store);
	}
	if (r < 0)
		return r;
	d->kind = argv.len > 0 && shell_is_shell((const char *)argv.data) ? DEED_SCRIPT :
									    DEED_COMMAND;
	d->words = argv;
	return 0;
}

void deed_digest(const struct deed *d, char digest[DIGEST_SIZE])
{
	const uint32_t numbers[] = { d->kind, d->port, d->cut, d->has_input };
	const struct span spans[] = { span_of(numbers, sizeof(numbers)),
				      d->words,
				      span_text(d->user),
				      d->cwd,
				      d->env,
				      d->puts,
				      d->collects,
				      span_text(d->contents) };

	span_digest(spans, ARRAY_LEN(spans), digest);
}

const char *deed_kind_name(enum deed_kind kind)
{
	static const char *const names[DEED_KINDS] = {
		[DEED_COMMAND] = "command",   [DEED_SCRIPT] = "script", [DEED_CODE] = "code",
		[DEED_TERMINAL] = "terminal", [DEED_INPUT] = "input",	[DEED_PORT] = "port",
		[DEED_READ] = "read",	      [DEED_WRITE] = "write",	[DEED_CONNECT] = "connect",
		[DEED_PLAN] = "plan",
	};

	return names[kind];
}

/* Each of these leaves out what is empty, and returns false for lack of memory. */

static bool set_next(json_t *object, const char *name, struct cursor *strings)
{
	const char *text;

	return cursor_string(strings, &text) < 0 ||
	       json_object_set_new(object, name, text_json(text)) == 0;
}

static bool set_list(json_t *object, const char *name, struct span strings)
{
	return strings.len == 0 ||
	       json_object_set_new(object, name, json_from_strings(strings)) == 0;
}

static bool set_flag(json_t *object, const char *name, bool flag)
{
	return !flag || json_object_set_new(object, name, json_true()) == 0;
}

static bool set_words(json_t *object, const struct deed *d)
{
	struct cursor rest = cursor_of(d->words);

	switch (d->kind) {
	case DEED_CODE:
		return set_next(object, "language", &rest) && set_next(object, "code", &rest);
	case DEED_CONNECT:
		return set_next(object, "host", &rest) && set_next(object, "method", &rest) &&
		       set_next(object, "path", &rest);
	case DEED_READ:
	case DEED_WRITE:
		return set_list(object, "paths", d->words);
	default:
		return set_list(object, "argv", d->words);
	}
}

json_t *deed_json(const struct deed *d)
{
	cleanup_json json_t *object = json_pack("{s:s}", "kind", deed_kind_name(d->kind));
	struct cursor cwd = cursor_of(d->cwd);
	bool ok = object && set_words(object, d) &&
		  (!d->port || json_object_set_new(object, "port", json_integer(d->port)) == 0) &&
		  json_set_text(object, "user", d->user) && set_next(object, "cwd", &cwd) &&
		  set_list(object, "env", d->env) && set_flag(object, "stdin", d->has_input) &&
		  set_list(object, "files", d->puts) && set_list(object, "collect", d->collects) &&
		  json_set_text(object, "contents", d->contents) && set_flag(object, "cut", d->cut);

	return ok ? json_incref(object) : NULL;
}
