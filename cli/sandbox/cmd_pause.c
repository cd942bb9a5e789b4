/* `kiln pause` and `kiln resume`. */
#include "cli/api/api.h"
#include "cli/api/route.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/terminal/text.h"
#include "lib/sandbox.h"

static int pause_sandbox(int argc, char **argv, struct error *err)
{
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	bool as_json = false, disk_only = false;

	for (int option; (option = option_next(argc, argv));) {
		as_json |= option == 'j';
		disk_only |= option == 'D';
	}

	const char *id = argument_id(option_operand(MISSING_ID));
	int r = endpoint_find(&endpoint, NULL, err);

	r = r	  ?:
		    api_change(&api, "POST", route_of(id, "/pause").text,
			       json_pack("{s:b}", "disk_only", disk_only), err);

	bool already = r == -EREMOTEIO && reply_refused_as(&api.reply, "sandbox_paused");

	if (already)
		r = api_ask(&api, "GET", route_of(id, "").text, NULL, API_WAIT_MS, err);
	if (r < 0)
		return r;
	if (as_json)
		show_json(api.reply.document, false);
	else
		show("%s %s; `kiln resume %s` goes on with it", id,
		     already ? "was paused already" : "is paused", id);
	return 0;
}

static int resume_sandbox(int argc, char **argv, struct error *err)
{
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	uint64_t life_ms = SANDBOX_LIFE_DEFAULT_MS;
	bool as_json = false, from_disk = false;

	for (int option; (option = option_next(argc, argv));) {
		as_json |= option == 'j';
		from_disk |= option == 'D';
		if (option == 'T')
			life_ms = argument_ms("--timeout", optarg, false, SANDBOX_LIFE_MAX_MS);
	}

	const char *id = argument_id(option_operand(MISSING_ID));
	int r = endpoint_find(&endpoint, NULL, err);

	r = r	  ?:
		    api_change(&api, "POST", route_of(id, "/resume").text,
			       json_pack("{s:I,s:b}", "timeout_ms", (json_int_t)life_ms,
					 "from_disk", from_disk),
			       err);
	if (r < 0)
		return r;

	bool resumed = json_flag(api.reply.document, "resumed");

	if (from_disk && !resumed)
		return fail(err, -EBUSY,
			    "%s was running, and has not been booted; `kiln pause %s` comes first",
			    id, id);
	if (as_json)
		show_json(api.reply.document, false);
	else
		show("%s %s, until %s", id, resumed ? "runs" : "was running already",
		     json_text(api.reply.document, "ends_at"));
	return 0;
}

const struct command command_pause = {
	.name = "pause",
	.summary = "save a sandbox to the node's disk, and free its memory",
	.help = "[OPTION]... ID\n\n"
		"  --disk-only  keep only its files; resuming it is then a boot\n"
		"  --json       print all that the node says of it\n\n"
		"It has no deadline while it is paused, and outlasts a reboot of the node.\n\n"
		"  kiln pause \"$id\"\n" ENDPOINT_HELP,
	.options = (const struct option[]){ { "disk-only", no_argument, NULL, 'D' },
					    JSON_OPTION,
					    OPTIONS_END },
	.takes_operand = true,
	.run = pause_sandbox,
};

const struct command command_resume = {
	.name = "resume",
	.summary = "go on with a paused sandbox",
	.help = "[OPTION]... ID\n\n"
		"  --timeout S  its time is up after S seconds, or a time such as 2h (default: 5m)\n"
		"  --from-disk  boot it with its files, and give up its memory and processes\n"
		"  --json       print all that the node says of it, with its tokens\n\n"
		"  kiln resume \"$id\" --timeout 1h\n" ENDPOINT_HELP,
	.options = (const struct option[]){ { "timeout", required_argument, NULL, 'T' },
					    { "from-disk", no_argument, NULL, 'D' },
					    JSON_OPTION,
					    OPTIONS_END },
	.takes_operand = true,
	.run = resume_sandbox,
};
