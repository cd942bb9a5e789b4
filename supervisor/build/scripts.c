#include "supervisor/build/scripts.h"

#include <stdio.h>

#include "lib/script.h"

#define WORDS(literal) span_of(literal, sizeof(literal))
#define TRY AGENT_SELF "\0" AGENT_TRY
/* The odd millisecond tells a start command from a template.yaml's services, when it is inherited. */
#define START_TIMEOUT_MS (SERVICE_TIMEOUT_DEFAULT_MS + 1)

void scripts_done(struct scripts *s)
{
	buf_done(&s->setup);
	buf_done(&s->prepare);
	buf_done(&s->rehearse);
}

json_t *command_argv(const struct recipe_command *command, bool e2b)
{
	if (command->argv)
		return json_incref(command->argv);
	return e2b ? json_pack("[ssss]", "/bin/bash", "-l", "-c", command->text) :
		     json_pack("[sss]", "/bin/sh", "-c", command->text);
}

static int fail_to_fit(int code, const char *what, struct error *err)
{
	if (code == -EMSGSIZE)
		return fail(err, code, "the template's %s take over %llu KiB", what,
			    SCRIPT_MAX / KIB);
	return code < 0 ? fail(err, code, "the build is out of memory") : 0;
}

/* A service keeps its account, whatever USER comes later. */
static int copy_pinned(struct span script, const char user[AGENT_USER_SIZE], struct buf *out)
{
	struct cursor rest = cursor_of(script);
	struct agent_msg m;
	int r = 0;

	while (r == 0 && script_next(&rest, &m) > 0) {
		if (m.type == AGENT_SERVICE && !m.service.user[0])
			memcpy(m.service.user, user, sizeof(m.service.user));
		r = agent_put(out, &m);
	}
	return r;
}

int scripts_inherit(const struct sandbox_spec *parent, struct settings *settings,
		    struct scripts *inherited, struct error *err)
{
	struct cursor rest = cursor_of(parent->setup);
	struct agent_msg setup;
	const char *pair;
	int r = scripts_check(parent, err);

	if (r < 0)
		return r;
	script_next(&rest, &setup);
	r = settings_set_user(settings, setup.context.user, err);
	if (r == 0 && setup.context.cwd[0])
		r = settings_set_cwd(settings, setup.context.cwd, err);
	for (rest = cursor_of(setup.context.env); r == 0 && cursor_string(&rest, &pair) == 0;)
		r = settings_set_pair(settings, pair, err);
	if (r < 0)
		return r;
	r = copy_pinned(parent->prepare, settings->user, &inherited->prepare) ?:
		    copy_pinned(parent->rehearse, settings->user, &inherited->rehearse);
	return fail_to_fit(r, "commands", err);
}

static int put_setup(const struct settings *settings, struct buf *out)
{
	cleanup_buf struct buf env = BUF_INIT(SCRIPT_MAX);
	struct agent_msg m = { .type = AGENT_SETUP };
	const char *name;
	json_t *value;
	int r = 0;

	json_object_foreach(settings->env, name, value) {
		r = r ?: buf_put(&env, name, strlen(name));
		r = r ?: buf_put(&env, "=", 1);
		r = r ?: buf_put_string(&env, json_string_value(value));
	}
	memcpy(m.context.user, settings->user, sizeof(m.context.user));
	memcpy(m.context.cwd, settings->cwd, sizeof(m.context.cwd));
	m.context.env = buf_span(&env);
	return r ?: agent_put(out, &m);
}

/* As a command that cannot fail: a step may have removed its program, or changed its user. */
static int put_attempt(struct span words, struct buf *out)
{
	cleanup_buf struct buf argv = BUF_INIT(SCRIPT_MAX);
	bool is_one = words.len >= sizeof(TRY) && memcmp(words.data, TRY, sizeof(TRY)) == 0;
	int r = buf_put(&argv, TRY, is_one ? 0 : sizeof(TRY)) ?:
								buf_put(&argv, words.data, words.len);

	return r ?: agent_put(out, &(struct agent_msg){ AGENT_EXEC, .exec.argv = buf_span(&argv) });
}

static bool is_given(const struct recipe_command *command)
{
	return command->argv || command->text[0];
}

static int put_inherited(const struct recipe *recipe, const struct buf *script, struct buf *out)
{
	struct cursor rest = cursor_of(buf_span(script));
	struct agent_msg m;
	int r = 0;

	while (r == 0 && script_next(&rest, &m) > 0) {
		bool is_start = m.type == AGENT_SERVICE && m.service.timeout_ms == START_TIMEOUT_MS;

		if (m.type == AGENT_EXEC && recipe->step_count > 0)
			r = put_attempt(m.exec.argv, out);
		else if (!is_start || !is_given(&recipe->start))
			r = agent_put(out, &m);
	}
	return r;
}

static int put_words(const struct recipe_command *command, bool e2b, struct buf *out)
{
	if (!is_given(command))
		return 0;

	cleanup_json json_t *argv = command_argv(command, e2b);
	int r = argv ? 0 : -ENOMEM;

	for (size_t i = 0; r == 0 && i < json_array_size(argv); i++)
		r = buf_put_string(out, json_string_value(json_array_get(argv, i)));
	return r;
}

static int put_start(const struct recipe *recipe, struct buf *out)
{
	cleanup_buf struct buf run = BUF_INIT(SCRIPT_MAX), ready = BUF_INIT(SCRIPT_MAX);
	struct agent_msg m = { .type = AGENT_SERVICE };
	int r = put_words(&recipe->start, recipe->e2b, &run) ?:
			put_words(&recipe->ready, recipe->e2b, &ready);

	if (r < 0 || (run.len == 0 && ready.len == 0))
		return r;
	m.service.run = run.len > 0 ? buf_span(&run) : WORDS(TRY);
	m.service.ready = buf_span(&ready);
	m.service.timeout_ms = run.len > 0 ? START_TIMEOUT_MS : 0;
	return agent_put(out, &m);
}

/* How a command of an E2B SDK starts, and how one of `kiln` does. */
static int put_usual_rehearsal(struct buf *out)
{
	int r = put_attempt(WORDS("/bin/bash\0-l\0-c\0true"), out) ?:
								     agent_put_mark(out, AGENT_END);

	r = r ?: put_attempt(WORDS("sh\0-c\0true"), out);
	return r ?: agent_put_mark(out, AGENT_END);
}

int scripts_make(const struct recipe *recipe, const struct settings *settings,
		 const struct scripts *inherited, struct scripts *made, struct error *err)
{
	int r = fail_to_fit(put_setup(settings, &made->setup), "variables and directory", err);

	if (r < 0)
		return r;
	r = put_inherited(recipe, &inherited->prepare, &made->prepare);
	r = r ?: put_start(recipe, &made->prepare);
	r = r ?: put_inherited(recipe, &inherited->rehearse, &made->rehearse);
	if (r == 0 && made->rehearse.len == 0)
		r = put_usual_rehearsal(&made->rehearse);
	return fail_to_fit(r, "commands", err);
}
