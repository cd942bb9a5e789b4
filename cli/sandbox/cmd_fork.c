#include "cli/api/api.h"
#include "cli/api/route.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/terminal/text.h"
#include "lib/msg/storage_msg.h"

static int fork_sandbox(int argc, char **argv, struct error *err)
{
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	uint64_t life_ms = SANDBOX_LIFE_DEFAULT_MS;
	bool as_json = false, failed = false;
	uint32_t count = 1;

	for (int option; (option = option_next(argc, argv));) {
		as_json |= option == 'j';
		if (option == 'n')
			count = option_number("-n", 1, FORKS_MAX);
		if (option == 'T')
			life_ms = argument_ms("--timeout", optarg, false, SANDBOX_LIFE_MAX_MS);
	}

	const char *id = argument_id(option_operand(MISSING_ID));
	int r = endpoint_find(&endpoint, NULL, err);

	r = r	  ?:
		    api_change(&api, "POST", route_of(id, "/fork").text,
			       json_pack("{s:i,s:I}", "count", count, "timeout_ms",
					 (json_int_t)life_ms),
			       err);
	if (r < 0)
		return r;

	const json_t *results = json_object_get(api.reply.document, "results");

	for (uint32_t i = 0; i < count; i++) {
		const json_t *result = json_array_get(results, i);
		const json_t *problem = json_object_get(result, "error");

		r = problem ? reply_refusal(problem, err) : 0;
		if (!problem && !as_json)
			r = api_show_id(json_object_get(result, "sandbox"), false, err);
		if (r < 0)
			say("copy %u of %u did not start: %s", i + 1, count, err->text);
		failed |= r < 0;
	}
	if (as_json)
		show_json(results, false);
	return failed ? EXIT_FAILURE : 0;
}

const struct command command_fork = {
	.name = "fork",
	.summary = "start running copies of a sandbox, and print their ids",
	.help = "[OPTION]... ID\n\n"
		"  -n, --count N  how many, up to 64 (default: 1)\n"
		"  --timeout S    their time is up after S seconds, or a time such as 2h (default: 5m)\n"
		"  --json         print an array, with each copy or why it did not start\n\n"
		"Each has the source's files, processes, network and labels. A random generator inside\n"
		"a running program is copied too. If some do not start, the others run, and it exits with 1.\n\n"
		"  for copy in $(kiln fork \"$id\" -n 8); do kiln exec \"$copy\" -- ./try.sh & done\n" ENDPOINT_HELP,
	.short_options = "n:",
	.options = (const struct option[]){ { "count", required_argument, NULL, 'n' },
					    { "timeout", required_argument, NULL, 'T' },
					    JSON_OPTION,
					    OPTIONS_END },
	.takes_operand = true,
	.run = fork_sandbox,
};
