#include "cli/mcp/tools.h"

#include <stdio.h>

#include "lib/text/ascii.h"

#define NAME_CHARACTERS ALPHANUMERIC "._-"
#define TIMEOUT_MAX_S 3600
#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define PARAMETERS(...) ((const struct parameter *const[]){ __VA_ARGS__, NULL })
#define PARAMETER(label, kind, ...) \
	(&(const struct parameter){ .name = (label), .type = PARAMETER_##kind, __VA_ARGS__ })

#define SANDBOX \
	PARAMETER("sandbox", NAME, .description = "One from spawn_sandbox. Default: " MAIN_BOX)
#define TIMEOUT                                                        \
	PARAMETER("timeout_s", NUMBER, .min = 1, .max = TIMEOUT_MAX_S, \
		  .description = "It is stopped after so many seconds. Default: 60")
#define IMAGES \
	PARAMETER("images", LIST, .description = "Paths or globs of images to return afterwards")
#define PATH                                      \
	PARAMETER("path", TEXT, .required = true, \
		  .description = "Absolute, or from the directory where commands start")

static const struct tool tools[] = {
	{ "run_code",
	  "Run code in the sandbox, and get its output. Files last between calls. In the template "
	  "code-interpreter-v1 variables do too, and figures come back as images.",
	  PARAMETERS(PARAMETER("language", CHOICE, .required = true,
			       .choices = WORDS("python", "javascript", "bash", "sh")),
		     PARAMETER("code", TEXT, .required = true), TIMEOUT, IMAGES, SANDBOX),
	  .run = tool_run_code },
	{ "run_command",
	  "Run a shell command in the sandbox, by bash or else sh, and get its output and exit "
	  "code. Each call has a new shell, with no input.",
	  PARAMETERS(PARAMETER("command", TEXT, .required = true),
		     PARAMETER("cwd", TEXT, .description = "The directory to run it in"),
		     PARAMETER("background", FLAG,
			       .description = "Return at once, and leave it running, as for a "
					      "server. Redirect its output to a file"),
		     TIMEOUT, IMAGES, SANDBOX),
	  .run = tool_run_command },
	{ "read_file",
	  "Read a file of the sandbox, or list a directory. An image comes back as an image, and a "
	  "long text in parts.",
	  PARAMETERS(PATH,
		     PARAMETER("offset", NUMBER, .max = INT32_MAX,
			       .description = "Bytes to skip, or a directory's entries"),
		     SANDBOX),
	  .only_reads = true, .run = tool_read_file },
	{ "write_file", "Write a file in the sandbox, with any missing directories.",
	  PARAMETERS(PATH, PARAMETER("content", TEXT, .required = true, .binary = true),
		     PARAMETER("encoding", CHOICE, .choices = WORDS("text", "base64")), SANDBOX),
	  .run = tool_write_file },
	{ "checkpoint",
	  "Save the sandbox's files, memory and processes under a name, before a risky step. It "
	  "runs on. An earlier checkpoint of that name is replaced.",
	  PARAMETERS(PARAMETER("name", NAME, .required = true), SANDBOX), .run = tool_checkpoint },
	{ "rollback",
	  "Put the sandbox back to one of its checkpoints. All that it has done since is lost.",
	  PARAMETERS(PARAMETER("name", NAME, .required = true), SANDBOX), .run = tool_rollback },
	{ "spawn_sandbox",
	  "Make a fresh sandbox with less authority than " MAIN_BOX ", for code or data that you "
	  "distrust. It has no network, secrets or volumes but those named here, and never more "
	  "than " MAIN_BOX " has.",
	  PARAMETERS(PARAMETER("name", NAME, .required = true,
			       .description = "To give other tools as their sandbox"),
		     PARAMETER("allow", LIST,
			       .description = "Hosts that it may reach, as pypi.org"),
		     PARAMETER("secrets", LIST, .description = "Names of secrets that it may use"),
		     PARAMETER("mounts", FLAG,
			       .description = "Give it the project and the read-only volumes"),
		     /* These keys can only narrow. `children` could grant. */
		     PARAMETER("policy", OBJECT, .choices = WORDS("commands", "files"),
			       .description = "Further rules, as {\"commands\": {\"allow\": [\"git "
					      "log **\"]}, \"files\": {\"read\": [\"/\"], "
					      "\"write\": [\"/tmp\"], \"execute\": [\"/\"]}}")),
	  .run = tool_spawn },
	{ "kill_sandbox",
	  "Destroy a sandbox and its checkpoints. " MAIN_BOX " is made afresh on its next use.",
	  PARAMETERS(PARAMETER("sandbox", NAME, .required = true)), .run = tool_kill },
};

const struct tool *tool_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_LEN(tools); i++)
		if (strcmp(tools[i].name, name) == 0)
			return &tools[i];
	return NULL;
}

static json_t *shape_of(const struct parameter *p)
{
	cleanup_json json_t *choices = json_array();

	for (size_t i = 0; p->choices && p->choices[i]; i++)
		if (json_array_append_new(choices, json_string(p->choices[i])) < 0)
			return NULL;
	switch (p->type) {
	case PARAMETER_CHOICE:
		return json_pack("{s:s,s:O}", "type", "string", "enum", choices);
	case PARAMETER_LIST:
		return json_pack("{s:s,s:{s:s}}", "type", "array", "items", "type", "string");
	case PARAMETER_NUMBER:
		return json_pack("{s:s,s:I,s:I}", "type", "integer", "minimum", p->min, "maximum",
				 p->max);
	default:
		return json_pack("{s:s}", "type",
				 p->type == PARAMETER_FLAG   ? "boolean" :
				 p->type == PARAMETER_OBJECT ? "object" :
							       "string");
	}
}

static json_t *describe(const struct tool *tool)
{
	cleanup_json json_t *properties = json_object();
	cleanup_json json_t *required = json_array();
	int lost = 0;

	for (const struct parameter *const *at = tool->parameters, *p; (p = *at); at++) {
		lost |= json_object_set_new(properties, p->name, shape_of(p));
		if (p->description)
			lost |= json_object_set_new(json_object_get(properties, p->name),
						    "description", json_string(p->description));
		if (p->required)
			lost |= json_array_append_new(required, json_string(p->name));
	}
	if (lost)
		return NULL;
	return json_pack("{s:s,s:s,s:{s:s,s:O,s:O,s:b},s:{s:b}}", "name", tool->name, "description",
			 tool->description, "inputSchema", "type", "object", "properties",
			 properties, "required", required, "additionalProperties", false,
			 "annotations", "readOnlyHint", tool->only_reads);
}

json_t *tools_describe(void)
{
	cleanup_json json_t *all = json_array();

	for (size_t i = 0; i < ARRAY_LEN(tools); i++)
		if (json_array_append_new(all, describe(&tools[i])) < 0)
			return NULL;
	return json_incref(all);
}

static bool is_text(const json_t *value)
{
	return json_is_string(value) &&
	       strlen(json_string_value(value)) == json_string_length(value);
}

static int check_choice(const struct parameter *p, const char *what, const char *word,
			struct error *err)
{
	char known[ERROR_SIZE / 2] = "";

	for (size_t i = 0, len = 0; p->choices[i]; i++) {
		if (strcmp(p->choices[i], word) == 0)
			return 0;
		len += snprintf(known + len, sizeof(known) - len, "%s%s", i ? ", " : "",
				p->choices[i]);
	}
	return fail(err, -EINVAL, "%s%s must be one of: %s", what, p->name, known);
}

static int check_members(const struct parameter *p, json_t *object, struct error *err)
{
	const char *name;
	json_t *value;

	if (!json_is_object(object))
		return fail(err, -EINVAL, "%s must be an object", p->name);
	json_object_foreach(object, name, value)
		if (check_choice(p, "each key of ", name, err) < 0)
			return -EINVAL;
	return 0;
}

static bool is_list(const json_t *value)
{
	for (size_t i = 0; i < json_array_size(value); i++)
		if (!is_text(json_array_get(value, i)))
			return false;
	return json_is_array(value) && json_array_size(value) <= TOOL_LIST_MAX;
}

static int check_value(const struct parameter *p, json_t *value, struct error *err)
{
	const char *text = is_text(value) ? json_string_value(value) : "";
	json_int_t number = json_integer_value(value);

	switch (p->type) {
	case PARAMETER_TEXT:
		return text[0] || (p->binary && json_is_string(value)) ?
			       0 :
			       fail(err, -EINVAL, "%s must be a string%s", p->name,
				    p->binary ? "" : " that is not empty, with no NUL");
	case PARAMETER_NAME:
		return text[0] && strlen(text) <= BOX_NAME_MAX &&
				       !text[strspn(text, NAME_CHARACTERS)] ?
			       0 :
			       fail(err, -EINVAL,
				    "%s must be 1 to %d letters, digits, dots, dashes and underscores",
				    p->name, BOX_NAME_MAX);
	case PARAMETER_CHOICE:
		return check_choice(p, "", text, err);
	case PARAMETER_LIST:
		return is_list(value) ?
			       0 :
			       fail(err, -EINVAL, "%s must be a list of at most %d strings",
				    p->name, TOOL_LIST_MAX);
	case PARAMETER_NUMBER:
		return json_is_integer(value) && number >= p->min && number <= p->max ?
			       0 :
			       fail(err, -EINVAL, "%s must be a whole number from %lld to %lld",
				    p->name, p->min, p->max);
	case PARAMETER_FLAG:
		return json_is_boolean(value) ?
			       0 :
			       fail(err, -EINVAL, "%s must be true or false", p->name);
	default:
		return check_members(p, value, err);
	}
}

/* To JSON Schema 30.0 is an integer, and a client that keeps all numbers as doubles sends that. */
static json_t *made_whole(json_t *arguments, const char *name, json_t *value)
{
	double real = json_real_value(value);

	if (json_is_real(value) && real >= 0 && real <= INT32_MAX && real == (int32_t)real)
		json_object_set_new(arguments, name, json_integer((int32_t)real));
	return json_object_get(arguments, name);
}

int tool_check(const struct tool *tool, json_t *arguments, struct error *err)
{
	const struct parameter *const *at;
	const char *name;
	json_t *value;
	void *next;

	if (arguments && !json_is_object(arguments))
		return fail(err, -EINVAL, "arguments must be an object");
	json_object_foreach_safe(arguments, next, name, value) {
		for (at = tool->parameters; *at && strcmp((*at)->name, name) != 0;)
			at++;
		if (!*at)
			return fail(err, -EINVAL, "%s has no argument \"%.64s\"", tool->name, name);
		if (json_is_null(value))
			json_object_del(arguments, name);
		else if (check_value(*at, made_whole(arguments, name, value), err) < 0)
			return -EINVAL;
	}
	for (at = tool->parameters; *at; at++)
		if ((*at)->required && !json_object_get(arguments, (*at)->name))
			return fail(err, -EINVAL, "%s needs the argument %s", tool->name,
				    (*at)->name);
	return 0;
}
