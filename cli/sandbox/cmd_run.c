#include "cli/api/asking.h"
#include "cli/api/endpoint.h"
#include "cli/argument.h"
#include "cli/sandbox/mount_option.h"
#include "cli/sandbox/network_option.h"
#include "cli/sandbox/policy_option.h"
#include "cli/sandbox/run.h"
#include "cli/sandbox/run_code.h"
#include "cli/sandbox/run_diff.h"

static int run_command(int argc, char **argv, struct error *err)
{
	cleanup_run_order struct run_order order = run_order_new();
	struct mount_options mounts = {};
	const char *patch_path = NULL, *code_path = NULL;

	order.timeout_ms = RUN_TIMEOUT_DEFAULT_MS;
	for (int option; (option = option_next(argc, argv));) {
		if (mount_option(&mounts, option))
			continue;
		if (option == 'D')
			patch_path = optarg;
		else if (option == 'C')
			code_path = optarg;
		else if (option == 'R')
			order.results_dir = optarg;
		else if (option == 't')
			run_order_set(&order, "template", argument_text(optarg));
		else if (option == 'j')
			order.as_json = true;
		else if (option == OPTION_ALLOW || option == OPTION_SECRET)
			order.lost |= network_option(order.request, option);
		else if ((option == OPTION_OWN_POLICY ?
				  policy_option(order.request, err) :
				  run_order_option(&order, option, false, err)) < 0)
			return -EINVAL;
	}
	if (code_path && (optind < argc || patch_path))
		usage_error("--code takes the place of a command, and does not go with --diff");
	if (order.results_dir && !code_path)
		usage_error("--results goes with --code");
	if (optind == argc && !code_path)
		usage_error("name a command to run, as in `kiln run -- echo hello`");
	if (patch_path && !mounts.project)
		usage_error("--diff goes with --project");
	mounts.layer |= patch_path != NULL;

	int r = run_order_finish(&order, (const char *const *)argv + optind, err);

	r = r ?: code_path ? run_code_read(order.request, code_path, err) : 0;
	r = r ?: patch_path ? run_diff_check(err) : 0;
	r = r ?: mount_options_apply(&mounts, order.request, err);
	return r ?: patch_path ? run_diff(&order, patch_path, err) : run_attended(&order, err);
}

const struct command command_run = {
	.name = "run",
	.summary = "run one command in a fresh sandbox",
	.help = "[OPTION]... -- COMMAND [ARGUMENT]...\n\n"
		"  -t, --template T      the sandbox's template (default: the node's)\n"
		"  --timeout S           end the run after S seconds (default: 600)\n" RUN_HELP
		"  --code FILE           in place of a command, run this Python, .js or .sh file\n"
		"  --results DIR         save its charts and tables there (with code-interpreter-v1)\n"
		"  --allow RULE          let it reach this, in place of the node's default grant\n"
		"  --secret NAME[=VAR]   give it a stored secret's placeholder, in VAR (default: NAME)\n"
		"  --policy FILE         bind it by this policy too\n"
		"  --label L             " LABEL_HELP
		"  --json                print the result and the output as one JSON object\n"
		"\n" MOUNT_HELP
		"  --diff FILE           as --layer, and afterwards write the changes to FILE, as a patch\n"
		"\n" RULE_HELP "--allow and --secret may be repeated.\n\n" RUN_STATUS_HELP
		"\n  kiln run -- python3 -c 'print(1+1)'\n"
		"  kiln run --project . --allow preset:pypi -- make test\n" ENDPOINT_HELP,
	.short_options = "t:e:",
	.options = (const struct option[]){ { "template", required_argument, NULL, 't' },
					    RUN_OPTIONS,
					    LABEL_OPTION,
					    NETWORK_OPTIONS,
					    OWN_POLICY_OPTION,
					    MOUNT_OPTIONS,
					    { "diff", required_argument, NULL, 'D' },
					    { "code", required_argument, NULL, 'C' },
					    { "results", required_argument, NULL, 'R' },
					    JSON_OPTION,
					    OPTIONS_END },
	.takes_words = true,
	.failure_status = RUN_FAILED,
	.run = run_command,
};
