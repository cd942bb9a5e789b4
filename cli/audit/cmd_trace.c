#include "cli/argument.h"
#include "cli/audit/audit_pages.h"
#include "cli/audit/trace.h"
#include "cli/command.h"
#include "cli/terminal/text.h"

static int add_record(void *trace, json_t *record, struct error *err)
{
	return trace_add(trace, record, err);
}

static int print_trace(int argc, char **argv, struct error *err)
{
	struct endpoint endpoint;
	struct trace trace;
	struct audit_pages pages = {
		API_INIT(&endpoint), { ROUTE_AUDIT }, .take = add_record, .context = &trace
	};
	const char *tenant = NULL;
	bool as_json = false;

	for (int option; (option = option_next(argc, argv));) {
		as_json |= option == 'j';
		tenant = option == 'N' ? optarg : tenant;
	}

	const char *task =
		option_operand("give a task, as --task or a request's Kiln-Task named it");

	audit_pages_filter(&pages, "task", task);
	audit_pages_filter(&pages, "tenant", tenant);

	int r = trace_init(&trace, task, err) ?: endpoint_find(&endpoint, NULL, err);

	r = r ?: audit_pages_fetch(&pages, 0, err);
	if (r == 0 && trace.count == 0)
		r = fail(err, -ENOENT, "the audit log has no record of the task %s", task);
	if (r == 0 && as_json)
		show_json(trace.root, false);
	else if (r == 0)
		trace_print(&trace, stdout);
	trace_done(&trace);
	api_done(&pages.api);
	return r;
}

const struct command command_trace = {
	.name = "trace",
	.summary = "print the tree of a task's sandboxes, and what each did",
	.help = "[--tenant NAME] [--json] TASK\n\n"
		"  --tenant NAME  for an operator: only this tenant's, as any may use the same name\n"
		"  --json         print the tree with its whole records\n\n"
		"It is made from the audit log, so it needs an auditor or an operator.\n\n"
		"  kiln run --task fix-42 -- make\n"
		"  kiln trace fix-42\n" ENDPOINT_HELP,
	.options = (const struct option[]){ { "tenant", required_argument, NULL, 'N' },
					    JSON_OPTION,
					    OPTIONS_END },
	.takes_operand = true,
	.run = print_trace,
};
