/* `kiln node update` and `rollback`. */
#include "cli/api/api.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/node/node_update.h"
#include "cli/node/system_text.h"
#include "cli/pki/pki_dir.h"
#include "cli/terminal/text.h"
#include "lib/update/system_status.h"

#define OPTIONS                                                 \
	PKI_DIR_OPTION, { "force", no_argument, NULL, 'f' },    \
		{ "drain-time", required_argument, NULL, 'D' }, \
		{ "trial-time", required_argument, NULL, 'T' }, \
		{ "key-file", required_argument, NULL, 'k' }, JSON_OPTION
#define OPTIONS_HELP                                                                         \
	"  --force             go on even if the reboot ends what cannot be paused\n"        \
	"  --drain-time T      how long runs and builds may take to finish (default: 10m)\n" \
	"  --trial-time T      how long the system has to pass its test (default: 20m)\n"    \
	"  --key-file F        the key that unlocks an encrypted node after its reboot\n"    \
	"  --json              print the node's `system` of GET /v1/node at the end\n" PKI_DIR_HELP

struct wishes {
	struct node_update_options options;
	const char *dir;
	bool as_json;
};

static struct wishes read_wishes(int argc, char **argv)
{
	struct wishes w = {};

	for (int option; (option = option_next(argc, argv));) {
		if (option == 'D')
			w.options.drain_s = option_seconds("--drain-time", 1, UPDATE_WAIT_MAX_S);
		if (option == 'T')
			w.options.trial_s = option_seconds("--trial-time", UPDATE_TRIAL_MIN_S,
							   UPDATE_WAIT_MAX_S);
		w.dir = option == 'd' ? optarg : w.dir;
		w.options.older = option == 'o' ? optarg : w.options.older;
		w.options.key_file = option == 'k' ? optarg : w.options.key_file;
		w.options.force |= option == 'f';
		w.as_json |= option == 'j';
	}
	return w;
}

static int report(const struct endpoint *endpoint, bool as_json, struct error *err)
{
	cleanup_json json_t *node = NULL;
	int r = api_get(endpoint, "/v1/node", API_WAIT_MS, &node, err);

	if (r == 0 && as_json)
		show_json(json_object_get(node, "system") ?: json_null(), false);
	else if (r == 0)
		system_show(node);
	return r;
}

static int update(int argc, char **argv, struct error *err)
{
	struct wishes w = read_wishes(argc, argv);
	const char *path = option_operand("name the update file, which `make image` writes");
	struct endpoint endpoint;
	int r = endpoint_find(&endpoint, w.dir, err) ?:
						       node_update(&endpoint, path, &w.options, err);

	if (r == 1)
		say("the node runs that system already");
	return r < 0 ? r : report(&endpoint, w.as_json, err);
}

static int rollback(int argc, char **argv, struct error *err)
{
	struct wishes w = read_wishes(argc, argv);
	struct endpoint endpoint;
	int r = endpoint_find(&endpoint, w.dir, err) ?: node_rollback(&endpoint, &w.options, err);

	return r ?: report(&endpoint, w.as_json, err);
}

const struct command command_node_update = {
	.name = "node update",
	.summary = "install a signed update, and keep it if it passes its test",
	.help = "FILE [OPTION]...\n\n"
		"  --older VERSION     allow the file to be of this older version\n" OPTIONS_HELP
		"\n"
		"The node writes its other slot, pauses its sandboxes, and reboots. It goes back by\n"
		"itself if the new system fails, and resumes them either way.\n"
		"\n  kiln node update kiln.update\n" ENDPOINT_HELP,
	.options = (const struct option[]){ OPTIONS,
					    { "older", required_argument, NULL, 'o' },
					    OPTIONS_END },
	.takes_operand = true,
	.run = update,
};

const struct command command_node_rollback = {
	.name = "node rollback",
	.summary = "go back to the system before the last update, or call one off",
	.help = "[OPTION]...\n\n" OPTIONS_HELP "\n  kiln node rollback\n" ENDPOINT_HELP,
	.options = (const struct option[]){ OPTIONS, OPTIONS_END },
	.run = rollback,
};
