#include "lib/build/recipe.h"

#include <ctype.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "lib/build/expand.h"
#include "lib/text/plain_text.h"

#define SETTINGS_MAX (64 * KIB)
#define CA_MAX (512 * KIB)

const char *const step_type_names[STEP_TYPES] = { "RUN", "COPY", "ENV", "ARG", "USER", "WORKDIR" };

/* An object that is being read. The first error sticks. */
struct reader {
	json_t *object;
	char place[48]; /* what messages put before a member's name */
	int error;
	struct error *err;
};

__attribute__((format(printf, 4, 5))) static void refuse(struct reader *r, int code,
							 const char *key, const char *format, ...)
{
	char why[ERROR_SIZE];
	va_list args;

	if (r->error)
		return;
	va_start(args, format);
	vsnprintf(why, sizeof(why), format, args);
	va_end(args);
	r->error = fail(r->err, code, "%s%s: %s", r->place, key, why);
}

static json_t *member(const struct reader *r, const char *key)
{
	json_t *value = json_object_get(r->object, key);

	return json_is_null(value) ? NULL : value;
}

static void allow_only(struct reader *r, const char *const *keys)
{
	const char *key;
	json_t *value;
	char shown[64];

	json_object_foreach(r->object, key, value) {
		const char *const *known = keys;

		while (*known && strcmp(*known, key) != 0)
			known++;
		if (*known || json_is_null(value))
			continue;
		plain_text(shown, sizeof(shown), span_text(key));
		refuse(r, -EINVAL, shown, "there is no such field here");
	}
}

static const char *as_text(struct reader *r, const char *key, const json_t *value, size_t max)
{
	if (!json_is_string(value))
		refuse(r, -EINVAL, key, "it takes text");
	else if (json_string_length(value) > max)
		refuse(r, -EMSGSIZE, key, "it is longer than %zu bytes", max);
	else if (strlen(json_string_value(value)) != json_string_length(value))
		refuse(r, -EINVAL, key, "it cannot hold a NUL");
	return r->error ? "" : json_string_value(value);
}

static const char *text(struct reader *r, const char *key, size_t max)
{
	return member(r, key) ? as_text(r, key, member(r, key), max) : "";
}

static const char *needed(struct reader *r, const char *key, const char *value)
{
	if (!value[0])
		refuse(r, -EINVAL, key, "it is missing or empty");
	return value;
}

static const char *expandable(struct reader *r, const char *key, const char *value)
{
	cleanup_buf struct buf result = BUF_INIT(RECIPE_TEXT_MAX + 1);
	struct error why;
	int code = expand(value, NULL, NULL, &result, &why);

	if (code < 0)
		refuse(r, code, key, "%s", why.text);
	return value;
}

static const char *value_text(struct reader *r, const char *key)
{
	return expandable(r, key, text(r, key, PATH_MAX - 1));
}

/* Letters, digits and any of extra. */
static const char *name(struct reader *r, const char *key, size_t max, const char *extra)
{
	const char *value = needed(r, key, text(r, key, max));

	for (const char *c = value; *c; c++)
		if (!isalnum((uint8_t)*c) && !strchr(extra, *c))
			refuse(r, -EINVAL, key, "it may hold only letters, digits and %s", extra);
	return value;
}

static const char *upload_key(struct reader *r, const char *key)
{
	return name(r, key, UPLOAD_KEY_SIZE - 1, "-_");
}

static bool flag(struct reader *r, const char *key)
{
	if (member(r, key) && !json_is_boolean(member(r, key)))
		refuse(r, -EINVAL, key, "it takes true or false");
	return json_is_true(member(r, key));
}

static json_t *list(struct reader *r, const char *key, size_t least, size_t most)
{
	json_t *value = member(r, key);

	if (value && !json_is_array(value))
		refuse(r, -EINVAL, key, "it takes a list");
	else if (json_array_size(value) < least)
		refuse(r, -EINVAL, key, "it is missing or empty");
	else if (json_array_size(value) > most)
		refuse(r, -EMSGSIZE, key, "it has more than %zu items", most);
	return r->error ? NULL : value;
}

static json_t *argv(struct reader *r, const char *key, size_t max)
{
	json_t *words = list(r, key, 1, RECIPE_LIST_MAX);

	for (size_t i = 0; i < json_array_size(words); i++)
		as_text(r, key, json_array_get(words, i), max);
	needed(r, key, json_string_value(json_array_get(words, 0)) ?: "");
	return words;
}

static void read_image(struct reader *r, struct recipe_source *from)
{
	allow_only(r, (const char *const[]){ "image", "username", "password", "ca", "plain_http",
					     "pull", NULL });
	from->name = name(r, "image", RECIPE_IMAGE_MAX, "._-/:@[]");
	if (strstr(from->name, "://"))
		refuse(r, -EINVAL, "image", "write it as HOST/REPOSITORY:TAG, with no scheme");
	if (strchr(strchrnul(from->name, '@'), '/'))
		refuse(r, -EINVAL, "image",
		       "a login goes in username and password, not before an @");
	from->username = text(r, "username", RECIPE_TEXT_MAX);
	from->password = text(r, "password", RECIPE_TEXT_MAX);
	if (from->password[0])
		needed(r, "username", from->username);
	if (strchr(from->username, ':'))
		refuse(r, -EINVAL, "username", "it cannot hold a colon");
	from->ca = text(r, "ca", CA_MAX);
	if (from->ca[0] && !strstr(from->ca, "-----BEGIN CERTIFICATE-----"))
		refuse(r, -EINVAL, "ca", "it takes certificates in PEM");
	from->plain_http = flag(r, "plain_http");
	from->pull = flag(r, "pull");
}

static void read_source(struct reader *r, struct recipe_source *from)
{
	static const char *const kinds[SOURCE_KINDS] = { "image", "archive", "template", "root",
							 "scratch" };
	int count = 0;

	*from = (struct recipe_source){ SOURCE_SCRATCH, "", "", "", "", false, false, "", "" };
	for (int kind = 0; kind < SOURCE_KINDS; kind++) {
		if (member(r, kinds[kind])) {
			from->kind = kind;
			count++;
		}
	}
	if (count != 1 || (from->kind == SOURCE_SCRATCH && !json_is_true(member(r, "scratch")))) {
		refuse(r, -EINVAL, "from",
		       "it takes an object with just one of image, archive, template, root and scratch");
		return;
	}
	snprintf(r->place, sizeof(r->place), "from.");
	if (from->kind == SOURCE_IMAGE) {
		read_image(r, from);
	} else if (from->kind == SOURCE_ARCHIVE) {
		allow_only(r, (const char *const[]){ "archive", "reference", NULL });
		from->name = upload_key(r, "archive");
		from->reference = text(r, "reference", RECIPE_IMAGE_MAX);
	} else if (from->kind == SOURCE_ROOT) {
		allow_only(r, (const char *const[]){ "root", "settings", NULL });
		from->name = upload_key(r, "root");
		from->settings = needed(r, "settings", text(r, "settings", SETTINGS_MAX));
	} else {
		allow_only(r, (const char *const[]){ kinds[from->kind], NULL });
		if (from->kind == SOURCE_TEMPLATE)
			from->name = name(r, "template", TEMPLATE_REF_SIZE - 1, "._-:");
	}
}

#define STEP_KEYS(...) ((const char *const[]){ "type", "line", "force", __VA_ARGS__, NULL })

static void read_run(struct reader *r, struct recipe_step *step)
{
	allow_only(r, STEP_KEYS("command", "argv", "user"));
	step->command.text = text(r, "command", RECIPE_COMMAND_MAX);
	if (!member(r, "argv"))
		needed(r, "command", step->command.text);
	else if (member(r, "command"))
		refuse(r, -EINVAL, "argv", "give either it or command");
	else
		step->command.argv = argv(r, "argv", RECIPE_COMMAND_MAX);
	step->user = value_text(r, "user");
}

int recipe_mode(const char *text)
{
	size_t digits = strspn(text, "01234567");
	long mode = digits > 0 && digits <= 5 && !text[digits] ? strtol(text, NULL, 8) : -1;

	return mode >= 0 && mode <= 07777 ? (int)mode : -EINVAL;
}

static void read_copy(struct reader *r, struct recipe_step *step)
{
	allow_only(r, STEP_KEYS("upload", "sources", "destination", "owner", "mode"));
	step->upload = upload_key(r, "upload");
	step->sources = list(r, "sources", 1, RECIPE_LIST_MAX);
	for (size_t i = 0; i < json_array_size(step->sources); i++) {
		const char *source = as_text(r, "sources", json_array_get(step->sources, i),
					     PATH_MAX - 1);

		expandable(r, "sources", needed(r, "sources", source));
	}
	step->path = needed(r, "destination", value_text(r, "destination"));
	step->user = value_text(r, "owner");
	step->mode = value_text(r, "mode");
	if (step->mode[0] && !strchr(step->mode, '$') && recipe_mode(step->mode) < 0)
		refuse(r, -EINVAL, "mode", "it takes octal digits, such as 755");
}

static void read_values(struct reader *r, struct recipe_step *step)
{
	allow_only(r, STEP_KEYS("values"));
	step->values = list(r, "values", 1, RECIPE_LIST_MAX);
	for (size_t i = 0; i < json_array_size(step->values); i++) {
		json_t *pair = json_array_get(step->values, i), *value = json_array_get(pair, 1);

		if (json_array_size(pair) != 2)
			refuse(r, -EINVAL, "values", "each is a list of a name and a value");

		const char *variable = as_text(r, "values", json_array_get(pair, 0), PATH_MAX - 1);

		if (!variable[0] || strchr(variable, '='))
			refuse(r, -EINVAL, "values", "a name cannot be empty or hold \"=\"");
		if (step->type == STEP_ENV || !json_is_null(value))
			expandable(r, "values", as_text(r, "values", value, RECIPE_TEXT_MAX));
	}
}

static void read_type(struct reader *r, struct recipe_step *step)
{
	const char *type = needed(r, "type", text(r, "type", RECIPE_TEXT_MAX));
	char shown[64];

	for (int i = 0; i < STEP_TYPES; i++) {
		if (strcasecmp(type, step_type_names[i]) == 0) {
			step->type = i;
			return;
		}
	}
	plain_text(shown, sizeof(shown), span_text(type));
	refuse(r, -EINVAL, "type", "%s is not supported; RUN, COPY, ENV, ARG, USER and WORKDIR are",
	       shown);
}

static void read_step(struct reader *r, uint32_t index, struct recipe_step *step)
{
	json_t *line = member(r, "line");

	*step = (struct recipe_step){ .command.text = "", .user = "", "", "", "" };
	snprintf(r->place, sizeof(r->place), "steps[%u].", index);
	if (line && (!json_is_integer(line) || json_integer_value(line) < 0 ||
		     json_integer_value(line) > INT32_MAX))
		refuse(r, -EINVAL, "line", "it takes a whole number");
	step->line = (uint32_t)json_integer_value(line);
	if (step->line)
		snprintf(r->place, sizeof(r->place), "line %u: steps[%u].", step->line, index);
	read_type(r, step);
	step->force = flag(r, "force");
	if (step->type == STEP_RUN) {
		read_run(r, step);
	} else if (step->type == STEP_COPY) {
		read_copy(r, step);
	} else if (step->type == STEP_USER) {
		allow_only(r, STEP_KEYS("name"));
		step->user = needed(r, "name", value_text(r, "name"));
	} else if (step->type == STEP_WORKDIR) {
		allow_only(r, STEP_KEYS("path"));
		step->path = needed(r, "path", value_text(r, "path"));
	} else {
		read_values(r, step);
	}
}

static struct recipe_command command(struct reader *r, const char *key)
{
	if (json_is_array(member(r, key)))
		return (struct recipe_command){ "", argv(r, key, RECIPE_START_MAX) };
	return (struct recipe_command){ text(r, key, RECIPE_START_MAX), NULL };
}

int recipe_read(json_t *document, struct recipe *recipe, struct error *err)
{
	struct reader r = { .object = document, .err = err };
	struct recipe parsed = { .document = NULL };

	if (!json_is_object(document))
		return fail(err, -EINVAL, "a recipe is a JSON object");
	allow_only(&r, (const char *const[]){ RECIPE_KEYS, NULL });
	parsed.start = command(&r, "start");
	parsed.ready = command(&r, "ready");
	parsed.force = flag(&r, "force");
	parsed.e2b = flag(&r, "e2b");

	json_t *steps = list(&r, "steps", 0, RECIPE_STEPS_MAX);

	r.object = member(&r, "from");
	read_source(&r, &parsed.from);
	parsed.step_count = json_array_size(steps);
	parsed.steps = calloc(parsed.step_count + 1, sizeof(*parsed.steps));
	if (!parsed.steps)
		return fail(err, -ENOMEM, "no memory for the recipe");
	for (uint32_t i = 0; !r.error && i < parsed.step_count; i++) {
		r.object = json_array_get(steps, i);
		read_step(&r, i, &parsed.steps[i]);
	}
	if (r.error) {
		free(parsed.steps);
		return r.error;
	}
	parsed.document = json_incref(document);
	*recipe = parsed;
	return 0;
}

int recipe_parse(struct span text, struct recipe *recipe, struct error *err)
{
	json_error_t problem;

	if (text.len > RECIPE_BYTES_MAX)
		return fail(err, -EMSGSIZE, "the recipe is longer than %llu bytes",
			    RECIPE_BYTES_MAX);

	cleanup_json json_t *document =
		json_loadb(text.len ? (const char *)text.data : "", text.len,
			   JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &problem);

	/* jansson's own words may quote a password. */
	if (!document)
		return fail(err, -EINVAL, "the recipe is not JSON, at byte %d", problem.position);
	return recipe_read(document, recipe, err);
}

void recipe_done(struct recipe *recipe)
{
	free(recipe->steps);
	json_decref(recipe->document);
	*recipe = (struct recipe){ .document = NULL };
}
