#include "cli/argument.h"
#include "cli/audit/audit_files.h"
#include "cli/audit/audit_pages.h"
#include "cli/command.h"
#include "cli/terminal/text.h"

static int ask_node(const char *expected, json_t **report, struct error *err)
{
	struct route route = { ROUTE_AUDIT "/verify" };
	struct endpoint endpoint;

	if (route_add(&route, "expect", expected) < 0)
		return fail(err, -ENOMEM, "there is no memory for the request");
	return endpoint_find(&endpoint, NULL, err) ?:
		       api_get(&endpoint, route.text, API_STORAGE_MS, report, err);
}

static void print_report(const json_t *report)
{
	const json_t *faults = json_object_get(report, "faults");
	unsigned long long count = json_count(report, "fault_count");

	for (size_t i = 0; i < json_array_size(faults); i++)
		show("%s", json_string_value(json_array_get(faults, i)) ?: "");
	if (count > json_array_size(faults))
		show("and %llu more faults", count - json_array_size(faults));
	if (json_count(report, "torn_lines") > 0)
		show("lines that are no records, as a power cut may leave: %llu",
		     json_count(report, "torn_lines"));
	show("%s: %llu records, from %llu to %llu",
	     json_flag(report, "intact") ? "intact" : "BROKEN", json_count(report, "records"),
	     json_count(report, "first"), json_count(report, "last"));
	if (json_flag(report, "intact") && json_count(report, "last") > 0)
		show("next time: --expect %llu:%s", json_count(report, "last"),
		     json_text(report, "hash"));
}

static int verify(int argc, char **argv, struct error *err)
{
	struct audit_chain chain = { .records = 0 };
	cleanup_json json_t *report = NULL;
	const char *expected = NULL;
	bool as_json = false;
	size_t count;

	for (int option; (option = option_next(argc, argv));) {
		as_json |= option == 'j';
		expected = option == 'e' ? optarg : expected;
	}
	if (expected && !audit_anchor_parse(expected, &chain.anchor))
		usage_error(
			"--expect takes a record's SEQ:HASH, as an earlier check has printed it");

	const char *const *paths = option_operands(&count);
	int r = count > 0 ? audit_files_check(&chain, paths, count, err) :
			    ask_node(expected, &report, err);

	if (r < 0)
		return r;
	if (count > 0 && !(report = audit_chain_json(&chain)))
		return fail(err, -ENOMEM, "there is no memory for the report");
	if (as_json)
		show_json(report, false);
	else
		print_report(report);
	return json_flag(report, "intact") ? 0 : EXIT_FAILURE;
}

const struct command command_audit_verify = {
	.name = "audit verify",
	.summary = "check that no record of the audit log was changed or taken out",
	.help = "[--expect SEQ:HASH] [--json] [FILE]...\n\n"
		"  --expect SEQ:HASH  this record, noted earlier, must still be there. Without it,\n"
		"                     a log that was rewritten to its end cannot be told from the real one\n"
		"  --json             print the report as JSON\n\n"
		"With no file, the node checks its own log, for an operator or an auditor. Files are checked\n"
		"here, in any order, and - is standard input. They must have all tenants' records.\n"
		"It exits with 1 if the chain is broken.\n\n"
		"  kiln audit --json | kiln audit verify -\n" ENDPOINT_HELP,
	.options = (const struct option[]){ { "expect", required_argument, NULL, 'e' },
					    JSON_OPTION,
					    OPTIONS_END },
	.takes_operands = true,
	.run = verify,
};
