#include "supervisor/gateway/template/recipe_e2b.h"

#include <strings.h>

#include "lib/build/expand.h"
#include "lib/build/recipe.h"
#include "supervisor/gateway/json/field.h"
#include "supervisor/gateway/json/json_join.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/template/template_request.h"

#define WILDCARDS "*?["
/* No byte becomes more than three. */
#define REWRITTEN_MAX (3 * RECIPE_BYTES_MAX)

static const char *skip(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0 ? text + strlen(start) : text;
}

/* The SDKs' default. */
static bool is_e2b_base(const char *image)
{
	image = skip(image, "docker.io/");
	return strcmp(image, "e2bdev/base") == 0 || strcmp(image, "e2bdev/base:latest") == 0;
}

static int check_login(json_t *login, struct problem *problem)
{
	static const char *const names[] = { "type", "username", "password", NULL };
	const json_t *type = field_of(login, "type");

	if (field_is(type, "aws") || field_is(type, "gcp"))
		return problem_set(
			problem, PROBLEM_NOT_SUPPORTED,
			"a registry login of the type %s is not supported: give the image a "
			"username and a password, such as %s",
			field_string(type),
			field_is(type, "aws") ? "AWS and what `aws ecr get-login-password` prints" :
						"_json_key and the service account's JSON");
	if (!field_is(type, "registry"))
		return problem_invalid(problem,
				       "fromImageRegistry must be an object of the type registry");
	return json_check_members(login, names, "fromImageRegistry", problem);
}

static int read_source(json_t *recipe, const json_t *body, struct problem *problem)
{
	json_t *image = field_of(body, "fromImage"), *login = field_of(body, "fromImageRegistry");
	char template[TEMPLATE_REF_SIZE];
	json_t *from;

	if (reference_field(body, "fromTemplate", DIALECT_E2B, template, problem) < 0 ||
	    (login && check_login(login, problem) < 0))
		return -EINVAL;
	if (!image == !template[0])
		return problem_invalid(problem, "give either fromImage or fromTemplate");
	if (!image || is_e2b_base(field_string(image) ?: ""))
		from = json_pack("{s:s}", "template", image ? "base" : template);
	else
		from = json_pack("{s:O,s:O*,s:O*,s:O*}", "image", image, "username",
				 field_of(login, "username"), "password",
				 field_of(login, "password"), "pull", field_of(body, "force"));
	return field_check_room(json_object_set_new(recipe, "from", from), problem);
}

/* E2B expands variables, and has no escapes. */
static json_t *with_plain_backslashes(const char *text)
{
	cleanup_buf struct buf out = BUF_INIT(REWRITTEN_MAX);
	int r = buf_reserve(&out, strlen(text));

	for (; r == 0 && *text; text++)
		r = *text == '\\' ? buf_put(&out, "\\\\", 2) : buf_put(&out, text, 1);
	return r < 0 ? NULL : json_stringn((const char *)out.data, out.len);
}

/*
 * The SDK has matched the pattern, and uploaded nothing else. What is copied is then the last
 * directory before any wildcard, so each file keeps its path below that.
 */
static json_t *source_of(const char *pattern)
{
	cleanup_buf struct buf out = BUF_INIT(REWRITTEN_MAX);
	size_t directory_len = 0;
	int r = 0;

	for (; r == 0 && *pattern && !strchr(WILDCARDS "{", *pattern); pattern++) {
		pattern += pattern[0] == '\\' && pattern[1];
		if (*pattern == '/')
			directory_len = out.len;
		if (strchr(WILDCARDS, *pattern))
			r = buf_put(&out, (char[]){ '[', *pattern, ']' }, 3);
		else
			r = expand_quote(span_of(pattern, 1), &out);
	}

	size_t len = *pattern ? directory_len : out.len;

	if (r < 0)
		return NULL;
	return len > 0 ? json_stringn((const char *)out.data, len) : json_string(".");
}

static const char *argument(const json_t *args, size_t index)
{
	return json_string_value(json_array_get(args, index)) ?: "";
}

static json_t *values_of(const json_t *args)
{
	cleanup_json json_t *values = json_array();

	for (size_t i = 0; i < json_array_size(args); i += 2) {
		json_t *pair = json_pack("[s,o]", argument(args, i),
					 with_plain_backslashes(argument(args, i + 1)));

		if (json_array_append_new(values, pair) < 0)
			return NULL;
	}
	return json_incref(values);
}

static json_t *own_fields(enum step_type type, const json_t *args, const char *files_hash)
{
	switch (type) {
	case STEP_RUN:
		return json_pack("{s:s,s:s}", "command", argument(args, 0), "user",
				 argument(args, 1));
	case STEP_COPY:
		return json_pack("{s:s+,s:[o],s:o,s:s,s:s}", "upload", E2B_UPLOAD_PREFIX,
				 files_hash, "sources", source_of(argument(args, 0)), "destination",
				 with_plain_backslashes(argument(args, 1)), "owner",
				 argument(args, 2), "mode", argument(args, 3));
	case STEP_USER:
		return json_pack("{s:s}", "name", argument(args, 0));
	case STEP_WORKDIR:
		return json_pack("{s:o}", "path", with_plain_backslashes(argument(args, 0)));
	default:
		return json_pack("{s:o}", "values", values_of(args));
	}
}

static int check_arguments(enum step_type type, const json_t *args, size_t index,
			   struct problem *problem)
{
	static const struct {
		size_t least, most, unit;
		const char *words;
	} forms[STEP_TYPES] = {
		[STEP_RUN] = { 1, 2, 1, "a command, and perhaps a user" },
		[STEP_COPY] = { 2, 4, 1,
				"a source, a destination, and perhaps an owner and a mode" },
		[STEP_ENV] = { 2, SIZE_MAX, 2, "names and values in turn" },
		[STEP_ARG] = { 2, SIZE_MAX, 2, "names and values in turn" },
		[STEP_USER] = { 1, 1, 1, "a name" },
		[STEP_WORKDIR] = { 1, 1, 1, "a path" },
	};
	size_t count = json_array_size(args);
	bool fit = count >= forms[type].least && count <= forms[type].most &&
		   count % forms[type].unit == 0;

	for (size_t i = 0; fit && i < count; i++)
		fit = field_string(json_array_get(args, i));
	return fit ? 0 :
		     problem_invalid(problem, "steps[%zu].args must be strings with no NUL: %s",
				     index, forms[type].words);
}

static int add_step(json_t *steps, json_t *step, struct problem *problem)
{
	static const char *const names[] = { "type",  "args",	     "filesHash",
					     "force", "forceUpload", "resolveSymlinks",
					     "gzip",  NULL };
	const char *name = field_string(field_of(step, "type"));
	const char *files_hash = field_string(field_of(step, "filesHash"));
	const json_t *args = field_of(step, "args");
	size_t index = json_array_size(steps);
	enum step_type type = 0;

	if (!name)
		return problem_invalid(problem, "steps[%zu] must be an object with a type", index);
	while (strcasecmp(name, step_type_names[type]) != 0)
		if (++type == STEP_TYPES)
			return problem_set(problem, PROBLEM_NOT_SUPPORTED,
					   "steps[%zu]: the type \"%.50s\" is not supported", index,
					   name);
	if (json_check_members(step, names, "a step", problem) < 0 ||
	    check_arguments(type, args, index, problem) < 0)
		return -EINVAL;
	if (type == STEP_COPY && !files_hash)
		return problem_invalid(problem, "steps[%zu].filesHash must be a string", index);

	json_t *common = json_pack("{s:s,s:O*}", "type", step_type_names[type], "force",
				   field_of(step, "force"));
	json_t *whole = json_joined(common, own_fields(type, args, files_hash));

	return field_check_room(json_array_append_new(steps, whole), problem);
}

/* The SDKs' waitForPort needs `ss`, which few images have. The kernel's own tables say the same. */
static json_t *ready_command(json_t *command)
{
	static const char start[] = "[ -n \"$(ss -Htuln sport = :", end[] = ")\" ]";
	const char *text = field_string(command) ?: "", *digits = skip(text, start);
	unsigned long port = strtoul(digits, NULL, 10);

	if (digits == text || port == 0 || port > UINT16_MAX ||
	    strcmp(digits + strspn(digits, "0123456789"), end) != 0)
		return json_incref(command);
	return json_sprintf(
		"grep -qsE ':%04lX [0-9A-F]+:0000 0[A7] ' /proc/net/tcp* /proc/net/udp*", port);
}

json_t *recipe_from_e2b(json_t *body, struct problem *problem)
{
	static const char *const names[] = {
		"fromImage", "fromTemplate", "fromImageRegistry", "force",
		"steps",     "startCmd",     "readyCmd",	  NULL
	};
	const json_t *steps = field_of(body, "steps");
	cleanup_json json_t *recipe = json_pack("{s:b,s:[],s:O*,s:O*,s:o*}", "e2b", true, "steps",
						"force", field_of(body, "force"), "start",
						field_of(body, "startCmd"), "ready",
						ready_command(field_of(body, "readyCmd")));
	int r = json_check_members(body, names, "the request", problem) ?:
			read_source(recipe, body, problem);

	if (r == 0 && steps && (!json_is_array(steps) || json_array_size(steps) > RECIPE_STEPS_MAX))
		r = problem_invalid(problem, "steps must be a list of at most %d",
				    RECIPE_STEPS_MAX);
	for (size_t i = 0; r == 0 && i < json_array_size(steps); i++)
		r = add_step(json_object_get(recipe, "steps"), json_array_get(steps, i), problem);
	return r < 0 ? NULL : json_incref(recipe);
}
