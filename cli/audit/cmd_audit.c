#include "cli/argument.h"
#include "cli/audit/audit_pages.h"
#include "cli/audit/audit_text.h"
#include "cli/command.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"

/* Between two such waits, we see whether anything still reads our output. */
#define FOLLOW_WAIT_MS 10000
/* Longer than the node takes to restart its gateway or its broker. */
#define RECOVER_MS 30000

static const struct option options[] = {
	{ "task", required_argument, NULL, 'T' },
	{ "sandbox", required_argument, NULL, 'S' },
	{ "action", required_argument, NULL, 'A' },
	{ "outcome", required_argument, NULL, 'O' },
	{ "key", required_argument, NULL, 'K' },
	{ "approval", required_argument, NULL, 'P' },
	{ "tenant", required_argument, NULL, 'N' },
	{ "after", required_argument, NULL, 'a' },
	{ "follow", no_argument, NULL, 'f' },
	JSON_OPTION,
	OPTIONS_END,
};

#define FILTERS 7 /* the first of those, which are named as their parameters are */

static int print_record(void *as_json, json_t *record, struct error *err)
{
	if (*(bool *)as_json) {
		show_json(record, true);
	} else {
		audit_text_put_record(stdout, record);
		putchar('\n');
	}
	return ferror(stdout) ? fail(err, -EIO, "write the records: %m") : 0;
}

static int follow(struct audit_pages *pages, struct error *err)
{
	struct pollfd reader_gone = { .fd = STDOUT_FILENO };
	uint64_t give_up_ms = 0;

	while (fflush(stdout) == 0 && poll(&reader_gone, 1, 0) == 0) {
		int r = audit_pages_fetch(pages, FOLLOW_WAIT_MS, err);

		give_up_ms = r == 0 ? 0 : give_up_ms ?: monotonic_ms() + RECOVER_MS;
		if (r < 0 && !(api_may_ask_again(&pages->api, r) && api_pause(give_up_ms)))
			return r;
	}
	return 0;
}

/* Returns whether it is "now". */
static bool read_after(unsigned long long *after)
{
	char *end;

	if (strcmp(optarg, "now") == 0)
		return true;
	*after = strtoull(optarg, &end, 10);
	if (optarg[0] < '0' || optarg[0] > '9' || *end || *after > INT64_MAX / 2)
		usage_error("--after takes a record's number, or now");
	return false;
}

static int print_log(int argc, char **argv, struct error *err)
{
	bool as_json = false, follows = false, from_now = false;
	const char *filters[FILTERS] = { NULL };
	struct endpoint endpoint;
	struct audit_pages pages = {
		API_INIT(&endpoint), { ROUTE_AUDIT }, .take = print_record, .context = &as_json
	};

	for (int option; (option = option_next(argc, argv));) {
		as_json |= option == 'j';
		follows |= option == 'f';
		from_now = option == 'a' ? read_after(&pages.after) : from_now;
		for (size_t i = 0; i < FILTERS; i++)
			filters[i] = option == options[i].val ? optarg : filters[i];
	}
	for (size_t i = 0; i < FILTERS; i++)
		audit_pages_filter(&pages, options[i].name, filters[i]);

	int r = endpoint_find(&endpoint, NULL, err);

	if (r == 0)
		r = from_now ? audit_pages_skip(&pages, err) : audit_pages_fetch(&pages, 0, err);
	if (r == 0 && follows)
		r = follow(&pages, err);
	api_done(&pages.api);
	return r;
}

const struct command command_audit = {
	.name = "audit",
	.summary = "print the audit log, oldest first",
	.help = "[OPTION]...\n\n"
		"  --task TASK        only the records of this task\n"
		"  --sandbox ID       of this sandbox or run\n"
		"  --action NAME      of this action, such as exec\n"
		"  --outcome WORD     with this outcome, such as refused\n"
		"  --key ID           of this key\n"
		"  --approval ID      of this approval\n"
		"  --tenant NAME      of this tenant\n"
		"  --after SEQ        only those after this record; or after all so far, with `now`\n"
		"  -f, --follow       go on printing new ones\n"
		"  --json             print each as the log has it: a JSON object on a line\n\n"
		"An auditor sees its tenant's records, and an operator all. A line has the time, the\n"
		"record's number, who asked, the [task], the sandbox after its parents, and the action.\n"
		"See also `kiln trace` and `kiln audit verify`.\n\n"
		"  kiln audit --outcome refused --after now --follow\n" ENDPOINT_HELP,
	.short_options = "f",
	.options = options,
	.run = print_log,
};
