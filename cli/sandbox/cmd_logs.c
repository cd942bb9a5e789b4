#include "cli/api/api.h"
#include "cli/api/route.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/sandbox/log_lines.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"

/* Between two such waits, we see whether anything still reads our output. */
#define FOLLOW_WAIT_MS 10000
/* Longer than the node takes to restart its gateway or its broker. */
#define RECOVER_MS 30000

struct logs {
	const char *id;
	bool as_json;
	unsigned long long after;
	struct api api;
	struct log_lines lines;
};

static void print_entry(struct logs *logs, const json_t *entry)
{
	unsigned long long seq = json_count(entry, "seq");

	if (seq > logs->after + 1) {
		log_lines_end(&logs->lines);
		say("the sandbox no longer has entries %llu to %llu", logs->after + 1, seq - 1);
	}
	logs->after = seq;
	if (logs->as_json)
		show_json(entry, true);
	else
		log_lines_put(&logs->lines, entry);
}

static int print_more(struct logs *logs, int wait_ms, struct error *err)
{
	char rest[80];

	snprintf(rest, sizeof(rest), "/logs?after=%llu&wait_ms=%d", logs->after, wait_ms);

	int r = api_ask(&logs->api, "GET", route_of(logs->id, rest).text, NULL, API_SANDBOX_MS,
			err);
	const json_t *entries = json_object_get(logs->api.reply.document, "entries");

	if (r == 0 && !json_is_array(entries))
		return fail(err, -EBADMSG, "the node sent no log");
	for (size_t i = 0; r == 0 && i < json_array_size(entries); i++)
		print_entry(logs, json_array_get(entries, i));
	return r;
}

/* A sandbox that ends during a wait gives 502, and only the next request finds it ended. */
static int follow(struct logs *logs, struct error *err)
{
	struct pollfd reader_gone = { .fd = STDOUT_FILENO };
	uint64_t give_up_ms = 0;

	while (fflush(stdout) == 0 && poll(&reader_gone, 1, 0) == 0) {
		int r = print_more(logs, FOLLOW_WAIT_MS, err);

		if (reply_refused_as(&logs->api.reply, "sandbox_not_found") ||
		    (r == 0 && json_flag(logs->api.reply.document, "ended"))) {
			log_lines_end(&logs->lines);
			say("the sandbox has ended");
			break;
		}
		give_up_ms = r == 0 ? 0 : give_up_ms ?: monotonic_ms() + RECOVER_MS;
		if (r < 0 && !(api_may_ask_again(&logs->api, r) && api_pause(give_up_ms)))
			return r;
	}
	return 0;
}

static int print_logs(int argc, char **argv, struct error *err)
{
	struct endpoint endpoint;
	struct logs logs = { .api = API_INIT(&endpoint), .lines.out = stdout };
	bool follows = false;

	for (int option; (option = option_next(argc, argv));) {
		follows |= option == 'f';
		logs.as_json |= option == 'j';
	}
	logs.id = argument_id(option_operand(MISSING_ID));

	int r = endpoint_find(&endpoint, NULL, err) ?: print_more(&logs, 0, err);

	if (r == 0 && follows)
		r = follow(&logs, err);
	log_lines_end(&logs.lines);
	api_done(&logs.api);
	return r;
}

const struct command command_logs = {
	.name = "logs",
	.summary = "print what a sandbox's commands were, wrote and came to",
	.help = "[--follow] [--json] ID\n\n"
		"  -f, --follow  go on printing, until the sandbox ends\n"
		"  --json        print each entry as a JSON object on a line\n\n"
		"A line has the time, the process id, the kind (event, warning, stdout or stderr) and\n"
		"the text. The last of it stays readable after the sandbox, or a run, has ended. For the\n"
		"node's own log, see `kiln node logs`.\n\n"
		"  kiln exec -d \"$id\" -- make\n"
		"  kiln logs -f \"$id\"\n" ENDPOINT_HELP,
	.short_options = "f",
	.options = (const struct option[]){ { "follow", no_argument, NULL, 'f' },
					    JSON_OPTION,
					    OPTIONS_END },
	.takes_operand = true,
	.run = print_logs,
};
