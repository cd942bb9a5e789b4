#include "cli/api/api.h"
#include "cli/api/route.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/fleet/fleet.h"
#include "cli/terminal/text.h"
#include "cli/tunnel/forward.h"
#include "cli/tunnel/pool.h"

#define FORWARDS_MAX 64

static struct forward forwards[FORWARDS_MAX];
static struct endpoint node;

static int forward(int argc, char **argv, struct error *err)
{
	while (option_next(argc, argv))
		continue;
	if (argc - optind < 2)
		usage_error("give a sandbox's id and a port");

	cleanup_api struct api api = API_INIT(&node);
	const char *id = argument_id(argv[optind++]);
	int count = argc - optind;

	if (count > FORWARDS_MAX)
		usage_error("at most %d ports can be forwarded at a time", FORWARDS_MAX);
	for (int i = 0; i < count; i++) {
		if (forward_parse(&forwards[i], argv[optind + i]) < 0)
			usage_error("\"%s\" is neither PORT nor LOCAL:PORT, with ports up to 65535",
				    argv[optind + i]);
	}

	int r = endpoint_find(&node, NULL, err);

	r = r ?: api_ask(&api, "GET", route_of(id, "").text, NULL, API_WAIT_MS, err);

	const struct fleet_node *holder = r == 0 ? api_last_node(&api) : NULL;

	api_done(&api);
	if (holder)
		fleet_aim(&node, node.fleet, holder);
	r = r ?: pool_open(&node, err);
	for (int i = 0; i < count; i++)
		r = r ?: forward_open(&forwards[i], id, err);
	if (r < 0)
		return r;
	for (int i = 0; i < count; i++)
		printf("%s -> %s:%u\n", listener_text(&forwards[i].listener).text, id,
		       forwards[i].port);
	if (fflush(stdout) != 0)
		return fail(err, -errno, "cannot write to standard output: %m");
	return forward_run(err);
}

const struct command command_forward = {
	.name = "forward",
	.summary = "reach TCP ports of a sandbox from this machine",
	.help = "ID [LOCAL:]PORT...\n\n"
		"Listens on loopback at LOCAL, which is PORT unless it is given; 0 picks a free one.\n"
		"Prints a line for each port, and serves until it is interrupted or finds that the\n"
		"sandbox has gone. Every user of this machine can connect.\n"
		"\n  kiln forward \"$id\" 5432 8080:80\n" ENDPOINT_HELP,
	.options = (const struct option[]){ OPTIONS_END },
	.takes_words = true,
	.run = forward,
};
