/* `kiln policy explain`. */
#include "cli/api/api.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/local/files.h"
#include "cli/policy/policy_text.h"
#include "cli/terminal/text.h"

/* Those whose letter is a capital go into the request under their own names. */
static const struct option options[] = {
	{ "script", required_argument, NULL, 'A' },
	{ "code", no_argument, NULL, 'B' },
	{ "terminal", no_argument, NULL, 'C' },
	{ "stdin", no_argument, NULL, 'D' },
	{ "port", required_argument, NULL, 'E' },
	{ "read", required_argument, NULL, 'F' },
	{ "write", required_argument, NULL, 'G' },
	{ "host", required_argument, NULL, 'H' },
	{ "template", required_argument, NULL, 'I' },
	{ "secret", required_argument, NULL, 'J' },
	{ "read-volume", required_argument, NULL, 'K' },
	{ "write-volume", required_argument, NULL, 'L' },
	{ "tenant", required_argument, NULL, 'M' },
	{ "sandbox", required_argument, NULL, 'N' },
	{ "policy", required_argument, NULL, 'p' },
	JSON_OPTION,
	OPTIONS_END,
};

static int set_option(json_t *body, int letter)
{
	const struct option *option = &options[letter - 'A'];
	char field[32];

	snprintf(field, sizeof(field), "%s", option->name);
	if (strchr(field, '-'))
		*strchr(field, '-') = '_';
	if (json_object_get(body, field))
		usage_error("give --%s once", option->name);
	if (letter == 'E')
		return json_object_set_new(body, field,
					   json_integer(option_number("--port", 1, UINT16_MAX)));
	return json_object_set_new(body, field,
				   option->has_arg ? argument_text(optarg) : json_true());
}

static int set_words(json_t *body, char **words)
{
	int r = *words ? json_object_set_new(body, "argv", json_array()) : 0;

	for (; r == 0 && *words; words++)
		r = json_array_append_new(json_object_get(body, "argv"), argument_text(*words));
	return r;
}

static void print_explanation(const json_t *reply)
{
	const json_t *levels = json_object_get(reply, "levels");
	const char *rule = json_text(reply, "rule");

	show("%s: %s", json_text(reply, "verdict"), rule[0] ? rule : "no level restricts it");
	for (size_t i = 0; json_array_size(levels) > 1 && i < json_array_size(levels); i++) {
		const json_t *level = json_array_get(levels, i);
		const char *name = json_text(level, "name");

		if (json_text(level, "rule")[0])
			show("  %-5s  %s", json_text(level, "verdict"), json_text(level, "rule"));
		else
			show("  %-5s  %s%s%s says nothing of it", "", json_text(level, "level"),
			     name[0] ? " " : "", name);
	}
}

static int explain(int argc, char **argv, struct error *err)
{
	cleanup_json json_t *body = json_object();
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	cleanup_buf struct buf text = {};
	const char *path = NULL;
	bool as_json = false;
	size_t subjects = 0;
	int r = 0;

	for (int option; (option = option_next(argc, argv));) {
		as_json |= option == 'j';
		if (option == 'p' && path)
			usage_error("give --policy once");
		path = option == 'p' ? optarg : path;
		subjects += option < 'M';
		if (option <= 'N')
			r |= set_option(body, option);
	}
	if (subjects + (optind < argc) != 1)
		usage_error("ask about one thing: a command after --, or an option such as --host");
	if (r < 0 || set_words(body, argv + optind) < 0)
		return fail(err, -ENOMEM, "out of memory");
	if (path && ((r = policy_text_read(path, &text, err)) < 0 ||
		     (r = json_set(body, "policy", json_string(buf_text(&text)), err)) < 0))
		return r;
	r = endpoint_find(&endpoint, NULL, err);
	r = r ?: api_ask(&api, "POST", "/v1/policy/explain", body, API_WAIT_MS, err);
	if (r < 0)
		return r;
	if (as_json)
		show_json(api.reply.document, false);
	else
		print_explanation(api.reply.document);
	return policy_verdict_status(json_text(api.reply.document, "verdict"));
}

const struct command command_policy_explain = {
	.name = "policy explain",
	.summary = "say which rule allows, holds or denies an action, and run nothing",
	.help = "[OPTION]... [-- COMMAND [ARG]...]\n\n"
		"Ask about a command, or one of:\n"
		"  --script TEXT   shell text, as the SDKs send it\n"
		"  --code, --terminal, --stdin, --port N\n"
		"                  the other ways into a sandbox\n"
		"  --read PATH, --write PATH\n"
		"  --host H        [METHOD ]HOST[:PORT][/PATH]\n"
		"  --template NAME, --secret NAME, --read-volume NAME, --write-volume NAME\n\n"
		"It is judged as your own, or with:\n"
		"  --tenant T      as that tenant's, for an operator\n"
		"  --sandbox ID    as one in that sandbox\n"
		"  --policy FILE   under this policy too\n"
		"  --json          print all that the node says\n\n"
		"It exits with 0 for allow, 3 for deny and 4 for ask.\n\n"
		"  kiln policy explain --tenant acme -- git push origin\n" ENDPOINT_HELP,
	.options = options,
	.takes_words = true,
	.run = explain,
};
