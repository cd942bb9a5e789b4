#include "supervisor/build/steps.h"

#include <stdio.h>

#include "supervisor/build/layers.h"

static int expand_or(struct build *b, const char *text, const char *fallback, json_t **result,
		     struct error *err)
{
	int r = settings_expand(&b->settings, text, result, err);

	if (r == 0 && json_string_length(*result) == 0 && json_string_set(*result, fallback) < 0)
		return build_no_memory(err);
	return r;
}

static int take_run(struct build *b, const struct recipe_step *step, struct error *err)
{
	cleanup_json json_t *user = NULL;
	int r = expand_or(b, step->user, b->settings.user, &user, err);

	if (r < 0)
		return r;
	return layers_add(b,
			  json_pack("{ss so sO ss so}", "do", "run", "argv",
				    command_argv(&step->command, b->recipe.e2b), "user", user,
				    "cwd", b->settings.cwd, "env",
				    settings_environment(&b->settings)),
			  NULL, err);
}

static int expand_sources(struct build *b, const json_t *sources, json_t *expanded,
			  struct error *err)
{
	for (size_t i = 0; i < json_array_size(sources); i++) {
		json_t *source;
		int r = settings_expand(&b->settings, json_string_value(json_array_get(sources, i)),
					&source, err);

		if (r < 0)
			return r;
		if (json_array_append_new(expanded, source) < 0)
			return build_no_memory(err);
	}
	return 0;
}

static int take_copy(struct build *b, const struct recipe_step *step, struct error *err)
{
	cleanup_json json_t *sources = json_array(), *path = NULL, *owner = NULL, *mode = NULL;
	struct upload upload;
	int r = expand_sources(b, step->sources, sources, err);

	r = r ?: expand_or(b, step->path, ".", &path, err);
	r = r ?: expand_or(b, step->user, b->recipe.e2b ? b->settings.user : "0", &owner, err);
	r = r ?: settings_expand(&b->settings, step->mode, &mode, err);
	if (r < 0)
		return r;

	int bits = recipe_mode(json_string_value(mode));

	if (bits < 0 && json_string_length(mode) > 0)
		return fail(err, bits, "its mode takes octal digits, such as 755");
	if ((r = broker_open_upload(&b->broker, step->upload, &upload, err)) < 0)
		return r;
	r = layers_add(b,
		       json_pack("{ss sO sO sO so ss ss}", "do", "copy", "sources", sources,
				 "destination", path, "owner", owner, "mode",
				 bits < 0 ? json_null() : json_integer(bits), "cwd",
				 b->settings.cwd, "user", b->settings.user),
		       &upload, err);
	close_fd(&upload.fd);
	return r;
}

/* All of a step's values see the variables as they were before it. */
static int take_values(struct build *b, const struct recipe_step *step, struct error *err)
{
	json_t *variables = step->type == STEP_ENV ? b->settings.env : b->settings.args, *value;
	cleanup_json json_t *expanded = json_object();
	const char *name;
	int r = 0;

	for (size_t i = 0; r == 0 && i < json_array_size(step->values); i++) {
		const json_t *pair = json_array_get(step->values, i);
		const char *text = json_string_value(json_array_get(pair, 1));

		name = json_string_value(json_array_get(pair, 0));
		if (text && (r = settings_expand(&b->settings, text, &value, err)) == 0 &&
		    json_object_set_new(expanded, name, value) < 0)
			r = build_no_memory(err);
	}
	json_object_foreach(expanded, name, value)
		r = r	  ?:
			    settings_set(&b->settings, variables, span_text(name),
					 json_string_value(value), err);
	return r;
}

static int take_user(struct build *b, const struct recipe_step *step, struct error *err)
{
	cleanup_json json_t *name = NULL;
	const char *user = b->settings.user;
	int r = settings_expand(&b->settings, step->user, &name, err);

	/* A name that comes out empty must not mean root. */
	if (r == 0 && json_string_length(name) == 0)
		return fail(err, -EINVAL, "its variables leave the name empty");
	r = r ?: settings_set_user(&b->settings, json_string_value(name), err);
	if (r < 0 || !b->recipe.e2b || strcmp(user, "root") == 0 ||
	    strcmp(user, b->known_user) == 0)
		return r;
	return layers_add(b, json_pack("{ssss}", "do", "account", "name", user), NULL, err);
}

static json_t *present_directory(const struct build *b)
{
	return json_pack("[ss]", b->settings.cwd, b->settings.user);
}

static int take_workdir(struct build *b, const struct recipe_step *step, struct error *err)
{
	cleanup_json json_t *path = NULL;
	int r = settings_expand(&b->settings, step->path, &path, err);

	r = r ?: settings_set_cwd(&b->settings, json_string_value(path), err);
	if (r < 0 || strcmp(b->settings.cwd, "/") == 0)
		return r;
	return json_array_append_new(b->directories, present_directory(b)) ? build_no_memory(err) :
									     0;
}

/* The agent makes the template's own directory for its user, which spares most builds this layer. */
static int make_last_directories(struct build *b, struct error *err)
{
	cleanup_json json_t *own = present_directory(b);
	size_t count = json_array_size(b->directories);

	if (count == 0 || (count == 1 && json_equal(json_array_get(b->directories, 0), own)))
		return 0;
	return layers_add(b, json_pack("{ss}", "do", "nothing"), NULL, err);
}

/* Of a pair, only the name: a value may be a secret. */
static void announce(struct build *b, uint32_t number, const struct recipe_step *step)
{
	const json_t *list = step->command.argv ?: step->sources ?: step->values;
	const char *last = step->type == STEP_RUN  ? step->command.text :
			   step->type == STEP_USER ? step->user :
						     step->path;
	char words[2 * TITLE_SIZE] = "";
	size_t len = 0;

	last += strspn(last, " \t\r\n");
	for (size_t i = 0; i < json_array_size(list) && len < sizeof(words); i++) {
		const json_t *item = json_array_get(list, i);

		len += snprintf(words + len, sizeof(words) - len, " %s",
				json_string_value(json_array_get(item, 0) ?: item));
	}
	build_announce(b, number, "%s%s%s%s", step_type_names[step->type], words,
		       last[0] ? " " : "", last);
}

int steps_take(struct build *b, struct error *err)
{
	static int (*const takers[STEP_TYPES])(struct build *b, const struct recipe_step *step,
					       struct error *err) = {
		[STEP_RUN] = take_run,	  [STEP_COPY] = take_copy, [STEP_ENV] = take_values,
		[STEP_ARG] = take_values, [STEP_USER] = take_user, [STEP_WORKDIR] = take_workdir,
	};
	int r = 0;

	for (uint32_t i = 0; r == 0 && i < b->recipe.step_count; i++) {
		const struct recipe_step *step = &b->recipe.steps[i];

		announce(b, i + 1, step);
		b->force |= step->force;
		r = takers[step->type](b, step, err);
	}
	return r ?: make_last_directories(b, err);
}
