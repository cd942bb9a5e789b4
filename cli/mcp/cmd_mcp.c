#include <signal.h>

#include "cli/argument.h"
#include "cli/command.h"
#include "cli/mcp/session.h"
#include "cli/sandbox/sandbox_option.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/text.h"

#define OUTPUT_DEFAULT_BYTES 16384
#define OPTION_MAX_OUTPUT 256

static int serve(const json_t *order, const struct endpoint *endpoint, size_t output_bytes,
		 struct error *err)
{
	struct session s = { .order = order,
			     .output_bytes = output_bytes,
			     .signals = interrupt_catch(err),
			     .api = API_INIT(endpoint),
			     .side = API_INIT(endpoint) };

	if (s.signals < 0)
		return s.signals;
	signal(SIGPIPE, SIG_IGN);
	if (isatty(STDIN_FILENO))
		say("this is a server for a coding agent to start; `kiln mcp --help` shows how");
	s.client = client_new();
	session_serve(&s);
	client_done(&s.client);
	api_done(&s.api);
	api_done(&s.side);
	return 0;
}

static int mcp(int argc, char **argv, struct error *err)
{
	cleanup_json json_t *order = json_pack("{s:{},s:{s:s}}", "env", "metadata", "made_by",
					       "kiln mcp");
	size_t output_bytes = OUTPUT_DEFAULT_BYTES;
	struct mount_options mounts = {};
	struct endpoint endpoint;

	for (int option; (option = option_next(argc, argv));) {
		if (sandbox_option(order, &mounts, option, err) < 0)
			return -EINVAL;
		if (option == OPTION_MAX_OUTPUT)
			output_bytes = option_number("--max-output", 256, MIB);
	}

	int r = order ? endpoint_find(&endpoint, NULL, err) : fail(err, -ENOMEM, "out of memory");

	r = r ?: mount_options_apply(&mounts, order, err);
	return r ?: serve(order, &endpoint, output_bytes, err);
}

const struct command command_mcp = {
	.name = "mcp",
	.summary = "give a coding agent sandboxes, as a Model Context Protocol server",
	.help = "[OPTION]...\n\n"
		"  -t, --template T          what its sandboxes are made from (default: the node's)\n"
		"  -e, --env NAME=VALUE      set a variable in them\n"
		"  --allow RULE              let them reach this, in place of the node's default grant\n"
		"  --secret NAME[=VARIABLE]  give them a stored secret's placeholder\n"
		"  --policy FILE             bind them by this policy too\n"
		"  --max-output BYTES        of each output, and of a file's part (default: 16384)\n\n" MOUNT_HELP
		"\n" RULE_HELP
		"It speaks on standard input and output. The model can narrow these options, and never\n"
		"widen them. Its sandboxes and checkpoints end with it. In the agent's configuration:\n\n"
		"  {\"mcpServers\": {\"kiln\": {\"command\": \"kiln\", \"args\": [\"mcp\"]}}}\n"
		"  kiln mcp --project . --layer --allow preset:pypi --policy agent.yaml\n" ENDPOINT_HELP,
	.short_options = "t:e:",
	.options =
		(const struct option[]){
			{ "template", required_argument, NULL, 't' },
			{ "env", required_argument, NULL, 'e' },
			{ "max-output", required_argument, NULL, OPTION_MAX_OUTPUT },
			NETWORK_OPTIONS,
			OWN_POLICY_OPTION,
			MOUNT_OPTIONS,
			OPTIONS_END,
		},
	.run = mcp,
};
