#include "cli/template/dockerfile.h"

#include "cli/json.h"
#include "cli/template/dockerfile_text.h"
#include "cli/template/dockerignore.h"
#include "cli/terminal/text.h"
#include "lib/build/expand.h"
#include "lib/build/recipe.h"
#include "lib/text/scan.h"

#define PLATFORM "linux/amd64"
#define STEP_PLACE "steps[0]."
#define SHOWN_BYTES 64
#define SHOWN(span) (int)MIN((span).len, SHOWN_BYTES), (const char *)(span).data

/*
 * The node expands variables, as only it knows the image's. FROM and COPY's sources are needed here,
 * so values are followed too: a string, false for an ARG that has none, or true for one that only
 * the node can tell.
 */
struct parser {
	struct dockerfile *file;
	const json_t *arguments;
	struct dockerfile_text text;
	uint32_t line;
	struct cursor rest; /* of the instruction */
	struct buf word;    /* the latest */
	json_t *global, *args, *env;
	struct span unknown; /* the last variable that had no value here */
	size_t bytes;	     /* of all the values so far */
	json_t *entrypoint, *cmd;
	struct error *err;
};

static int no_memory(struct parser *p)
{
	return fail(p->err, -ENOMEM, "out of memory");
}

/* It takes the reference. */
static int append(struct parser *p, json_t *array, json_t *value)
{
	p->bytes += json_string_length(value) + 1;
	if (json_array_append_new(array, value) < 0)
		return no_memory(p);
	if (p->bytes > RECIPE_BYTES_MAX)
		return fail(p->err, -EMSGSIZE, "the values come to over %llu KiB",
			    RECIPE_BYTES_MAX / KIB);
	return 0;
}

static const char *word(const struct parser *p)
{
	return (const char *)p->word.data;
}

static int take_word(struct parser *p, struct cursor *from, bool whole)
{
	p->word.len = 0;
	return dockerfile_text_word(&p->text, from, whole, &p->word, p->err);
}

static const char *look_up(void *parser, struct span name)
{
	struct parser *p = parser;
	const char *key = (const char *)name.data;
	const json_t *value = json_object_getn(p->env, key, name.len) ?:
				      json_object_getn(p->file->from ? p->args : p->global, key,
						       name.len);

	if (p->file->from && (!value || json_is_true(value)))
		p->unknown = name;
	return json_string_value(value);
}

/* Gives a new string, or true if that depends on the image. */
static int evaluate(struct parser *p, const char *text, json_t **value)
{
	cleanup_buf struct buf result = BUF_INIT(RECIPE_TEXT_MAX + 1);

	p->unknown.len = 0;

	int r = expand(text, look_up, p, &result, p->err);

	if (r < 0)
		return r;
	*value = p->unknown.len > 0 ? json_true() : json_string((const char *)result.data);
	return *value ? 0 : no_memory(p);
}

static json_t *quoted(const json_t *string)
{
	cleanup_buf struct buf text = BUF_INIT(RECIPE_BYTES_MAX);

	if (expand_quote(json_span(string), &text) < 0 || buf_put(&text, "", 1) < 0)
		return NULL;
	return json_string((const char *)text.data);
}

/* Takes the next --NAME=VALUE, if there is one. */
static bool take_flag(struct parser *p, struct span *name, struct cursor *value)
{
	if (!cursor_skip(&p->rest, "--"))
		return false;
	*value = cursor_of(dockerfile_text_plain(&p->rest));
	*name = cursor_until(value, '=');
	return true;
}

static int refuse_flag(struct parser *p, const char *instruction, struct span name)
{
	return fail(p->err, -ENOTSUP, "%s --%.*s is not supported", instruction, SHOWN(name));
}

static int no_flags(struct parser *p, const char *instruction)
{
	struct span name;
	struct cursor value;

	return take_flag(p, &name, &value) ? refuse_flag(p, instruction, name) : 0;
}

/* The rest as a JSON list of strings, or NULL if it is none. */
static json_t *as_list(const struct parser *p)
{
	cleanup_json json_t *list = p->rest.left > 0 && p->rest.at[0] == '[' ?
					    json_loadb((const char *)p->rest.at, p->rest.left, 0,
						       NULL) :
					    NULL;

	for (size_t i = 0; i < json_array_size(list); i++)
		if (!json_is_string(json_array_get(list, i)))
			return NULL;
	return json_incref(list);
}

/* Has the node's own reader judge one member of a recipe, so that a refusal comes with its line. */
static int check_member(struct parser *p, const char *key, json_t *value)
{
	cleanup_json json_t *document = json_pack("{s:{s:b},s:o}", "from", "scratch", true, key,
						  value);
	struct recipe recipe;
	int r = document ? recipe_read(document, &recipe, p->err) : no_memory(p);

	if (r == 0)
		recipe_done(&recipe);
	return r;
}

/* It takes the reference. */
static int add_step(struct parser *p, const char *type, json_t *members)
{
	cleanup_json json_t *step = members;

	if (json_array_size(p->file->steps) == RECIPE_STEPS_MAX)
		return fail(p->err, -EMSGSIZE, "a build may have up to %d steps", RECIPE_STEPS_MAX);

	int r = json_set(step, "type", json_string(type), p->err) ?:
			check_member(p, "steps", json_pack("[O]", step));

	if (r < 0 && strncmp(p->err->text, STEP_PLACE, strlen(STEP_PLACE)) == 0)
		return fail(p->err, r, "%s's %s", type, p->err->text + strlen(STEP_PLACE));
	r = r ?: json_set(step, "line", json_integer(p->line), p->err);
	return r ?: append(p, p->file->steps, json_incref(step));
}

static int take_platform(struct parser *p, struct cursor *text)
{
	cleanup_json json_t *value = NULL;
	int r = take_word(p, text, true) ?: evaluate(p, word(p), &value);

	if (r == 0 && strcmp(json_string_value(value), PLATFORM) != 0)
		return fail(p->err, -ENOTSUP,
			    "FROM --platform=%.*s is not supported: a node runs " PLATFORM,
			    SHOWN(json_span(value)));
	return r;
}

static int parse_from(struct parser *p)
{
	struct span name;
	struct cursor value;
	int r = 0;

	if (p->file->from)
		return fail(
			p->err, -ENOTSUP,
			"a second FROM is not supported; build the stages with another tool, and "
			"`kiln template import` the image");
	while (r == 0 && take_flag(p, &name, &value))
		r = dockerfile_text_is(name, "platform") ? take_platform(p, &value) :
							   refuse_flag(p, "FROM", name);
	r = r ?: take_word(p, &p->rest, false) ?: evaluate(p, word(p), &p->file->from);
	if (r < 0)
		return r;
	p->file->from_line = p->line;
	if (json_string_length(p->file->from) == 0)
		return fail(p->err, -EINVAL, "FROM's image is empty; give its ARG a value");
	if (p->rest.left > 0 && !(dockerfile_text_is(dockerfile_text_plain(&p->rest), "AS") &&
				  dockerfile_text_plain(&p->rest).len > 0 && p->rest.left == 0))
		return fail(p->err, -EINVAL, "FROM takes an image, and then at most AS and a name");
	return 0;
}

static int parse_run(struct parser *p)
{
	cleanup_buf struct buf script = BUF_INIT(RECIPE_COMMAND_MAX);
	int r = no_flags(p, "RUN");
	json_t *list = r < 0 ? NULL : as_list(p);

	if (list)
		return add_step(p, "RUN", json_pack("{s:o}", "argv", list));
	r = r	  ?:
		    dockerfile_text_script(&p->text, span_of(p->rest.at, p->rest.left), &script,
					   p->err);
	if (r < 0 || script.len == 0)
		return r;
	return add_step(p, "RUN", json_pack("{s:s%}", "command", script.data, script.len));
}

static int add_source(struct parser *p, const char *text, json_t *sources)
{
	cleanup_json json_t *value = NULL;
	int r = evaluate(p, text, &value);

	if (r < 0)
		return r;
	if (!json_is_string(value))
		return fail(
			p->err, -EINVAL,
			"COPY's source depends on $%.*s, which has no value from the Dockerfile "
			"alone; declare it with ARG after FROM",
			SHOWN(p->unknown));
	if (json_string_length(value) == 0)
		return fail(p->err, -EINVAL, "a source of COPY is empty; give its ARG a value");

	cleanup_free char *path = strdup(json_string_value(value));

	if (!path)
		return no_memory(p);
	if (!context_path_clean(path))
		return fail(p->err, -EINVAL, "COPY's source %.*s is outside the build's context",
			    SHOWN(json_span(value)));
	/* To Docker's COPY, ** is no more than *. To a node it is. */
	for (char *stars; (stars = strstr(path, "**"));)
		memmove(stars, stars + 1, strlen(stars));
	return append(p, sources, json_string(path[0] ? path : "."));
}

static int take_paths(struct parser *p, json_t *paths)
{
	cleanup_json json_t *list = as_list(p);
	int r = 0;

	for (size_t i = 0; r == 0 && i < json_array_size(list); i++) {
		struct cursor item = cursor_of(json_span(json_array_get(list, i)));

		r = take_word(p, &item, true) ?: append(p, paths, json_string(word(p)));
	}
	while (r == 0 && !list && p->rest.left > 0) {
		if (cursor_skip(&p->rest, "<<"))
			return fail(
				p->err, -ENOTSUP,
				"COPY from a here-document is not supported; use RUN cat >FILE <<EOF");
		r = take_word(p, &p->rest, false) ?: append(p, paths, json_string(word(p)));
	}
	return r;
}

static int take_copy_flags(struct parser *p, json_t *step)
{
	struct span name;
	struct cursor value;
	int r = 0;

	while (r == 0 && take_flag(p, &name, &value)) {
		bool is_mode = dockerfile_text_is(name, "chmod");

		if (!is_mode && !dockerfile_text_is(name, "chown"))
			return refuse_flag(p, "COPY", name);
		if (value.left == 0)
			return fail(p->err, -EINVAL, "COPY --%.*s needs = and a value",
				    SHOWN(name));
		r = take_word(p, &value, true);
		if (r == 0 && is_mode && !strchr(word(p), '$') && recipe_mode(word(p)) < 0)
			return fail(p->err, -EINVAL,
				    "COPY --chmod takes an octal mode such as 755, not \"%.64s\"",
				    word(p));
		r = r ?: json_set(step, is_mode ? "mode" : "owner", json_string(word(p)), p->err);
	}
	return r;
}

static int parse_copy(struct parser *p)
{
	cleanup_json json_t *step = json_pack("{s:s,s:[]}", "upload", "pending", "sources"),
			    *paths = json_array();
	int r = take_copy_flags(p, step) ?: take_paths(p, paths);
	size_t count = json_array_size(paths);

	if (r == 0 && count < 2)
		return fail(p->err, -EINVAL, "COPY needs a source and a destination");
	for (size_t i = 0; r == 0 && i < count - 1; i++)
		r = add_source(p, json_string_value(json_array_get(paths, i)),
			       json_object_get(step, "sources"));
	r = r	  ?:
		    json_set(step, "destination", json_incref(json_array_get(paths, count - 1)),
			     p->err);
	return r ?: add_step(p, "COPY", json_incref(step));
}

/* Cuts the word at its "=". *value is NULL if it has none. */
static int split_word(struct parser *p, char **value)
{
	*value = (char *)p->word.data;
	strsep(value, "=");
	if (!word(p)[0] || strpbrk(word(p), "$\\"))
		return fail(p->err, -EINVAL, "\"%.64s\" cannot be a variable's name", word(p));
	return 0;
}

/* It takes the reference to the value. */
static int add_pair(struct parser *p, json_t *pairs, const char *name, json_t *value)
{
	cleanup_json json_t *pair = json_pack("[s]", name);

	return append(p, pair, value) ?: append(p, pairs, json_incref(pair));
}

static int remember(struct parser *p, json_t *variables, const char *name, const json_t *text)
{
	json_t *value = json_false();
	int r = json_is_string(text) ? evaluate(p, json_string_value(text), &value) : 0;

	p->bytes += json_string_length(value);
	return r ?: json_set(variables, name, value, p->err);
}

static int take_env_pair(struct parser *p, json_t *pairs)
{
	char *value = NULL;
	int r = take_word(p, &p->rest, false) ?: split_word(p, &value);

	if (r < 0 || value)
		return r ?: add_pair(p, pairs, word(p), json_string(value));
	if (json_array_size(pairs) > 0 || p->rest.left == 0)
		return fail(p->err, -EINVAL,
			    "ENV takes NAME=VALUE, not \"%.64s\"; quote a value that has spaces",
			    word(p));

	/* The old form: a name, and the rest of the line. */
	cleanup_free char *name = strdup(word(p));

	return take_word(p, &p->rest, true) ?: add_pair(p, pairs, name, json_string(word(p)));
}

static int parse_env(struct parser *p)
{
	cleanup_json json_t *pairs = json_array(), *values = json_object();
	int r = 0;

	while (r == 0 && p->rest.left > 0) {
		r = take_env_pair(p, pairs);

		const json_t *pair = json_array_get(pairs, json_array_size(pairs) - 1);

		r = r	  ?:
			    remember(p, values, json_string_value(json_array_get(pair, 0)),
				     json_array_get(pair, 1));
	}
	/* One ENV's values do not see each other. */
	if (r == 0 && json_object_update(p->env, values) < 0)
		return no_memory(p);
	return r ?: add_step(p, "ENV", json_pack("{s:O}", "values", pairs));
}

/* Each is a step of its own, as it sees those before it in the line. */
static int take_arg(struct parser *p)
{
	cleanup_json json_t *pairs = json_array();
	char *preset = NULL;
	int r = take_word(p, &p->rest, false) ?: split_word(p, &preset);

	if (r < 0)
		return r;

	const char *name = word(p);
	const json_t *given = json_object_get(p->arguments, name);

	if (!given && !preset)
		given = json_object_get(p->global, name);

	cleanup_json json_t *text = json_is_string(given) ? quoted(given) :
				    preset		  ? json_string(preset) :
							    json_null();

	r = add_pair(p, pairs, name, json_incref(text));
	r = r ?: json_set(p->file->declared, name, json_true(), p->err);
	if (r == 0 && (json_is_string(text) || !json_object_get(p->args, name)))
		r = remember(p, p->file->from ? p->args : p->global, name, text);
	if (r < 0 || !p->file->from)
		return r;
	return add_step(p, "ARG", json_pack("{s:O}", "values", pairs));
}

static int parse_arg(struct parser *p)
{
	int r = 0;

	while (r == 0 && p->rest.left > 0)
		r = take_arg(p);
	return r;
}

static int parse_user(struct parser *p)
{
	int r = no_flags(p, "USER") ?: take_word(p, &p->rest, false);

	if (r == 0 && p->rest.left > 0)
		return fail(p->err, -EINVAL, "USER takes one word, such as app or 1000:1000");
	return r ?: add_step(p, "USER", json_pack("{s:s}", "name", word(p)));
}

static int parse_workdir(struct parser *p)
{
	int r = no_flags(p, "WORKDIR") ?: take_word(p, &p->rest, true);

	return r ?: add_step(p, "WORKDIR", json_pack("{s:s}", "path", word(p)));
}

/* Replaces *command, with NULL for [] and [""]. */
static int take_command(struct parser *p, json_t **command)
{
	json_decref(*command);
	*command = as_list(p) ?: json_stringn((const char *)p->rest.at, p->rest.left);
	if (!*command)
		return no_memory(p);
	if (json_is_array(*command) && json_array_size(*command) <= 1 &&
	    json_string_length(json_array_get(*command, 0)) == 0) {
		json_decref(*command);
		*command = NULL;
	}
	return 0;
}

static int parse_cmd(struct parser *p)
{
	p->file->start_line = p->line;
	return no_flags(p, "CMD") ?: take_command(p, &p->cmd);
}

static int parse_entrypoint(struct parser *p)
{
	p->file->start_line = p->line;
	return no_flags(p, "ENTRYPOINT") ?: take_command(p, &p->entrypoint);
}

static int parse_healthcheck(struct parser *p)
{
	static const char *const timings[] = { "interval", "timeout", "retries", "start-period",
					       "start-interval" };
	struct span name;

	for (struct cursor value; take_flag(p, &name, &value);) {
		bool known = false;

		for (size_t i = 0; i < ARRAY_LEN(timings); i++)
			known |= dockerfile_text_is(name, timings[i]);
		if (!known)
			return refuse_flag(p, "HEALTHCHECK", name);
	}
	name = dockerfile_text_plain(&p->rest);
	json_decref(p->file->ready);
	p->file->ready = NULL;
	p->file->ready_line = p->line;
	if (dockerfile_text_is(name, "NONE") && p->rest.left == 0)
		return 0;
	if (!dockerfile_text_is(name, "CMD") || p->rest.left == 0)
		return fail(p->err, -EINVAL, "HEALTHCHECK takes CMD and a command, or NONE");
	return take_command(p, &p->file->ready) ?:
		       check_member(p, "ready", json_incref(p->file->ready) ?: json_null());
}

static int parse_metadata(struct parser *p)
{
	(void)p;
	return 0;
}

static const struct instruction {
	const char *name;
	int (*parse)(struct parser *p);
	const char *instead; /* of one that is not supported */
} instructions[] = {
	{ "FROM", .parse = parse_from },
	{ "RUN", .parse = parse_run },
	{ "COPY", .parse = parse_copy },
	{ "ENV", .parse = parse_env },
	{ "ARG", .parse = parse_arg },
	{ "USER", .parse = parse_user },
	{ "WORKDIR", .parse = parse_workdir },
	{ "CMD", .parse = parse_cmd },
	{ "ENTRYPOINT", .parse = parse_entrypoint },
	{ "HEALTHCHECK", .parse = parse_healthcheck },
	{ "LABEL", .parse = parse_metadata },
	{ "EXPOSE", .parse = parse_metadata },
	{ "MAINTAINER", .parse = parse_metadata },
	{ "ADD", .instead = "use COPY, or RUN with curl or tar" },
	{ "SHELL",
	  .instead = "name the shell in each step, as in RUN [\"bash\", \"-c\", \"...\"]" },
	{ "VOLUME", .instead = "remove it, and give a sandbox --volume" },
	{ "STOPSIGNAL", .instead = "remove it" },
	{ "ONBUILD", .instead = "put its step into the Dockerfile that builds on this one" },
};

static int parse_instruction(struct parser *p, struct span text)
{
	p->rest = cursor_of(span_trim(text));

	struct span name = dockerfile_text_plain(&p->rest);

	for (size_t i = 0; i < ARRAY_LEN(instructions); i++) {
		const struct instruction *it = &instructions[i];

		if (!dockerfile_text_is(name, it->name))
			continue;
		if (!it->parse)
			return fail(p->err, -ENOTSUP, "%s is not supported; %s", it->name,
				    it->instead);
		if (!p->file->from && it->parse != parse_from && it->parse != parse_arg)
			return fail(p->err, -EINVAL, "%s comes before FROM, where only ARG may",
				    it->name);
		if (p->rest.left == 0)
			return fail(p->err, -EINVAL, "nothing follows %s", it->name);
		return it->parse(p);
	}
	return fail(p->err, -EINVAL, "\"%.*s\" is not an instruction%s", SHOWN(name),
		    p->file->from ? "; if it goes on with the line before, end that with \\" : "");
}

/* As in Docker, CMD gives arguments to an ENTRYPOINT that is a list. */
static int join_start(struct parser *p)
{
	json_t *start = p->file->start = json_copy(p->entrypoint ?: p->cmd);

	p->line = p->file->start_line;
	if (!p->entrypoint && !p->cmd)
		return 0;
	if (json_is_array(p->entrypoint) && p->cmd) {
		cleanup_json json_t *more = json_is_array(p->cmd) ?
						    json_incref(p->cmd) :
						    json_pack("[ssO]", "/bin/sh", "-c", p->cmd);

		if (json_array_extend(start, more) < 0)
			return no_memory(p);
	}
	return check_member(p, "start", json_incref(start));
}

static int parse_all(struct parser *p, struct span text)
{
	cleanup_buf struct buf instruction = BUF_INIT(text.len);
	int r = dockerfile_text_open(&p->text, text, p->err);

	p->line = p->text.lines_read;
	while (r == 0) {
		instruction.len = 0;
		if (dockerfile_text_next(&p->text, &instruction, &p->line) < 0)
			return no_memory(p);
		if (p->line == 0)
			break;
		r = parse_instruction(p, buf_span(&instruction));
	}
	if (r < 0 || p->file->from)
		return r ?: join_start(p);
	p->line = MAX(p->text.lines_read, 1);
	return fail(p->err, -EINVAL, "the file ends, and has no FROM");
}

int dockerfile_parse(struct dockerfile *file, const char *name, struct span text,
		     const json_t *arguments, struct error *err)
{
	cleanup_json json_t *args = json_object(), *env = json_object();
	cleanup_json json_t *global = json_pack("{ss,ss,ss,ss,ss,ss}", "TARGETPLATFORM", PLATFORM,
						"TARGETOS", "linux", "TARGETARCH", "amd64",
						"BUILDPLATFORM", PLATFORM, "BUILDOS", "linux",
						"BUILDARCH", "amd64");
	struct parser p = { .file = file,
			    .arguments = arguments,
			    .word = BUF_INIT(RECIPE_TEXT_MAX + 1),
			    .global = global,
			    .args = args,
			    .env = env,
			    .err = err };
	int r = text_of_file(name, &text, err);

	if (r < 0)
		return r;
	file->steps = json_array();
	file->declared = json_object();
	r = parse_all(&p, text);
	buf_done(&p.word);
	json_decref(p.entrypoint);
	json_decref(p.cmd);
	return r < 0 ? fail(err, r, "%.200s, line %u: %s", name, p.line, err->text) : 0;
}

void dockerfile_done(struct dockerfile *file)
{
	json_decref(file->from);
	json_decref(file->steps);
	json_decref(file->start);
	json_decref(file->ready);
	json_decref(file->declared);
	*file = (struct dockerfile){};
}
