#include "cli/api/api.h"
#include "cli/api/asking.h"
#include "cli/api/route.h"
#include "cli/argument.h"
#include "cli/sandbox/run.h"
#include "cli/terminal/text.h"

static int start_detached(const struct run_order *order, struct error *err)
{
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	int r = endpoint_find(&endpoint, NULL, err);

	r = r	  ?:
		    api_ask(&api, "POST", route_of(order->sandbox, "/exec").text, order->request,
			    API_SANDBOX_MS, err);
	if (r < 0)
		return r;
	if (json_count(api.reply.document, "pid") == 0)
		return fail(err, -EBADMSG, "the node named no process");
	if (order->as_json)
		show_json(api.reply.document, false);
	else
		show("%llu", json_count(api.reply.document, "pid"));
	return 0;
}

static int exec(int argc, char **argv, struct error *err)
{
	cleanup_run_order struct run_order order = run_order_new();
	bool detached = false, interactive = false;

	for (int option; (option = option_next(argc, argv));) {
		detached |= option == 'd';
		interactive |= option == 'i';
		order.terminal |= option == 't';
		order.as_json |= option == 'j';
		if (run_order_option(&order, option, true, err) < 0)
			return -EINVAL;
	}
	order.sandbox = argument_id(option_operand(MISSING_ID));
	if (optind == argc)
		usage_error("name a sandbox and a command, as in `kiln exec ID -- echo hello`");
	if (detached && (interactive || json_array_size(order.patterns) > 0))
		usage_error(
			"--detach does not wait for the command, so it goes with neither -i nor --get");
	if (order.terminal && order.as_json && !detached)
		usage_error("--json holds the output back, so it does not go with -t");
	if (!order.timeout_given && !detached && !order.terminal)
		order.timeout_ms = RUN_TIMEOUT_DEFAULT_MS;
	if (detached)
		run_order_set(&order, "background", json_true());
	return run_order_finish(&order, (const char *const *)argv + optind, err) ?:
		       (detached ? start_detached : run_attended)(&order, err);
}

const struct command command_exec = {
	.name = "exec",
	.summary = "run a command in a sandbox",
	.help = "[OPTION]... ID [--] COMMAND [ARGUMENT]...\n\n"
		"  -d, --detach          print its process id and return; `kiln logs` has its output\n"
		"  -t, --tty             give it a terminal\n"
		"  -i, --interactive     pass input on, which is the default\n"
		"  --timeout S           kill it after S seconds, or never for 0 (default: 600,\n"
		"                        but never with -d or -t)\n" RUN_HELP
		"  --label L             " LABEL_HELP
		"  --json                print the result and the output as one JSON object\n"
		"\n" RUN_STATUS_HELP
		"Ctrl-C and SIGTERM are passed on. A second one, or 5 s, kills it and its children.\n\n"
		"  kiln exec \"$id\" -- sh -c 'make test >log'\n"
		"  kiln exec -d \"$id\" -- python3 -m http.server 8000\n"
		"  kiln exec -t \"$id\" -- top\n" ENDPOINT_HELP,
	.short_options = "dtie:",
	.options = (const struct option[]){ { "detach", no_argument, NULL, 'd' },
					    { "tty", no_argument, NULL, 't' },
					    { "interactive", no_argument, NULL, 'i' },
					    RUN_OPTIONS,
					    LABEL_OPTION,
					    JSON_OPTION,
					    OPTIONS_END },
	.takes_words = true,
	.takes_operand = true,
	.failure_status = RUN_FAILED,
	.run = exec,
};
