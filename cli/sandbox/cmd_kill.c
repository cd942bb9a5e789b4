#include "cli/api/api.h"
#include "cli/api/route.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/terminal/text.h"

static int kill_sandboxes(int argc, char **argv, struct error *err)
{
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	bool as_json = false, failed = false;
	size_t count;

	while (option_next(argc, argv))
		as_json = true;
	option_operand(MISSING_ID);

	const char *const *ids = option_operands(&count);

	for (size_t i = 0; i < count; i++)
		argument_id(ids[i]);

	cleanup_json json_t *results = json_array();
	int r = endpoint_find(&endpoint, NULL, err);

	if (r < 0)
		return r;
	for (size_t i = 0; i < count; i++) {
		const char *id = argument_id(ids[i]);

		/* A node that cannot be reached is not waited for again, but each id is reported. */
		if (r == 0 || r == -EREMOTEIO)
			r = api_ask(&api, "DELETE", route_of(id, "").text, NULL, API_WAIT_MS, err);
		if (r < 0)
			say("cannot kill %s: %s", id, err->text);
		failed |= r < 0;
		json_array_append_new(
			results, json_pack("{s:s,s:b,s:o*}", "id", id, "killed", r == 0, "error",
					   r < 0 ? json_from_lossy(span_text(err->text)) : NULL));
	}
	if (as_json)
		show_json(results, false);
	return failed ? EXIT_FAILURE : 0;
}

const struct command command_kill = {
	.name = "kill",
	.summary = "destroy sandboxes, with all that runs in them",
	.help = "[--json] ID...\n\n"
		"  --json  print what became of each\n\n"
		"It goes on after one that is not found, and then exits with 1.\n\n"
		"  kiln kill \"$id\"\n"
		"  kiln ls -q -m job=42 | xargs -r kiln kill\n" ENDPOINT_HELP,
	.options = (const struct option[]){ JSON_OPTION, OPTIONS_END },
	.takes_operands = true,
	.run = kill_sandboxes,
};
