#include "cli/api/api.h"
#include "cli/api/route.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/sandbox/sandbox_option.h"
#include "cli/terminal/text.h"
#include "lib/config/units.h"
#include "lib/sandbox.h"

enum {
	OPTION_TIMEOUT = 256,
	OPTION_ON_TIMEOUT,
	OPTION_AUTO_RESUME,
	OPTION_RETENTION,
	OPTION_PRIVATE
};

static json_t *on_timeout_of(const char *word)
{
	if (strcmp(word, "pause-disk") == 0)
		return json_string("pause_disk");
	if (strcmp(word, "kill") != 0 && strcmp(word, "pause") != 0)
		usage_error("--on-timeout takes kill, pause or pause-disk, not \"%s\"", word);
	return json_string(word);
}

static json_t *time_of(const char *option, uint64_t max_ms)
{
	return json_integer((json_int_t)argument_ms(option, optarg, false, max_ms));
}

static int create(int argc, char **argv, struct error *err)
{
	cleanup_json json_t *request = json_pack("{s:{},s:{}}", "env", "metadata");
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	struct mount_options mounts = {};
	char id[SANDBOX_ID_SIZE];
	bool as_json = false;
	int lost = !request; /* not 0 once jansson has run out of memory */

	for (int option; (option = option_next(argc, argv));) {
		if (sandbox_option(request, &mounts, option, err) < 0)
			return -EINVAL;
		as_json |= option == 'j';
		if (option == 'm')
			lost |= argument_pair("-m", optarg, json_object_get(request, "metadata"));
		else if (option == OPTION_PRIVATE)
			lost |= json_object_set_new(request, "private", json_true());
		else if (option == OPTION_ON_TIMEOUT)
			lost |= json_object_set_new(request, "on_timeout", on_timeout_of(optarg));
		else if (option == OPTION_AUTO_RESUME)
			lost |= json_object_set_new(request, "auto_resume", json_true());
		else if (option == OPTION_TIMEOUT)
			lost |= json_object_set_new(request, "timeout_ms",
						    time_of("--timeout", SANDBOX_LIFE_MAX_MS));
		else if (option == OPTION_RETENTION)
			lost |= json_object_set_new(request, "retention_ms",
						    time_of("--retention",
							    SANDBOX_RETENTION_MAX_MS));
	}

	int r = lost ? fail(err, -ENOMEM, "out of memory") : endpoint_find(&endpoint, NULL, err);

	r = r ?: mount_options_apply(&mounts, request, err);
	r = r ?: api_ask(&api, "POST", ROUTE_SANDBOXES, request, API_STORAGE_MS, err);
	/* Scripts put it into commands. */
	r = r ?: route_take_id(api.reply.document, id, err);
	if (r < 0)
		return r;
	if (as_json)
		show_json(api.reply.document, false);
	else
		show("%s", id);
	if (!json_object_get(request, "timeout_ms") && !json_object_get(request, "on_timeout") &&
	    isatty(STDOUT_FILENO))
		say("it ends in %s; `kiln timeout %s 1h` keeps it longer",
		    units_text(UNITS_MS, SANDBOX_LIFE_DEFAULT_MS).text, id);
	return 0;
}

const struct command command_create = {
	.name = "create",
	.summary = "make a sandbox that lasts, and print its id",
	.help = "[OPTION]...\n\n"
		"  -t, --template T           a template or a checkpoint (default: the node's template)\n"
		"  --timeout S                it ends after S seconds, or a time such as 2h (default: 5m)\n"
		"  --on-timeout ACTION        kill (the default), pause, or pause-disk, which keeps only files\n"
		"  --auto-resume              asking for a command, a file or a port resumes it\n"
		"  --retention TIME           it is removed after so long paused, such as 72h\n"
		"  -e, --env NAME=VALUE       set a variable for all its commands\n"
		"  -m, --metadata NAME=VALUE  label it, for `kiln ls`\n"
		"  --allow RULE               let it reach this, in place of the node's default grant\n"
		"  --secret NAME[=VARIABLE]   give it a stored secret's placeholder (default: in NAME)\n"
		"  --policy FILE              bind it by this policy too\n"
		"  --private                  its ports need a token, also through a preview host\n"
		"  --json                     print all that the node says of it, with its tokens\n\n" MOUNT_HELP
		"\n" RULE_HELP "-e, -m, --allow and --secret may be repeated.\n\n"
		"  id=$(kiln create --timeout 1h -m job=42)\n"
		"  kiln exec \"$id\" -- uname -a\n"
		"  kiln kill \"$id\"\n" ENDPOINT_HELP,
	.short_options = "t:e:m:",
	.options =
		(const struct option[]){
			{ "template", required_argument, NULL, 't' },
			{ "timeout", required_argument, NULL, OPTION_TIMEOUT },
			{ "on-timeout", required_argument, NULL, OPTION_ON_TIMEOUT },
			{ "auto-resume", no_argument, NULL, OPTION_AUTO_RESUME },
			{ "retention", required_argument, NULL, OPTION_RETENTION },
			{ "env", required_argument, NULL, 'e' },
			{ "metadata", required_argument, NULL, 'm' },
			{ "private", no_argument, NULL, OPTION_PRIVATE },
			NETWORK_OPTIONS,
			OWN_POLICY_OPTION,
			MOUNT_OPTIONS,
			JSON_OPTION,
			OPTIONS_END,
		},
	.run = create,
};
