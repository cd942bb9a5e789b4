#include "cli/api/api.h"
#include "cli/api/route.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/terminal/text.h"
#include "lib/sandbox.h"

static int set_timeout(int argc, char **argv, struct error *err)
{
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	bool as_json = false;

	while (option_next(argc, argv))
		as_json = true;

	const char *const *words =
		option_operand_pair("give a sandbox's id and a time, as in `kiln timeout ID 1h`");
	const char *id = argument_id(words[0]);
	uint64_t life_ms = argument_ms("a timeout", words[1], false, SANDBOX_LIFE_MAX_MS);
	cleanup_json json_t *body = json_pack("{s:I}", "timeout_ms", (json_int_t)life_ms);
	int r = endpoint_find(&endpoint, NULL, err);

	r = r ?: api_ask(&api, "POST", route_of(id, "/timeout").text, body, API_WAIT_MS, err);
	if (r < 0)
		return r;
	if (as_json)
		show_json(api.reply.document, false);
	else
		show("%s ends at %s", id, json_text(api.reply.document, "ends_at"));
	return 0;
}

const struct command command_timeout = {
	.name = "timeout",
	.summary = "change when a sandbox ends",
	.help = "[--json] ID TIME\n\n"
		"  --json  print all that the node says of it, with its tokens\n\n"
		"It then ends TIME from now, sooner or later than before: seconds, or a time such as\n"
		"30m, up to 168h.\n\n"
		"  kiln timeout \"$id\" 2h\n" ENDPOINT_HELP,
	.options = (const struct option[]){ JSON_OPTION, OPTIONS_END },
	.takes_operands = true,
	.run = set_timeout,
};
