#include "cli/api/api.h"
#include "cli/api/collection.h"
#include "cli/api/route.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/terminal/table.h"
#include "lib/config/units.h"

#define METADATA_SHOWN_BYTES 200

static int add_filter(struct route *route, const char *name, const char *value, struct error *err)
{
	int r = route_add(route, name, value);

	return r < 0 ? fail(err, r, "the filters are over %llu KiB in a URL", ROUTE_SIZE / KIB) : 0;
}

struct labels {
	char text[METADATA_SHOWN_BYTES + sizeof("...")];
};

/* Each pair follows a space. */
static struct labels labels_of(const json_t *sandbox)
{
	json_t *metadata = json_object_get(sandbox, "metadata");
	struct labels labels = { "" };
	size_t len = 0;

	for (void *at = json_object_iter(metadata); at && len <= METADATA_SHOWN_BYTES;
	     at = json_object_iter_next(metadata, at))
		len += snprintf(labels.text + len, sizeof(labels.text) - len, "%s %s=%s",
				len ? "" : " ", json_object_iter_key(at),
				json_string_value(json_object_iter_value(at)) ?: "");
	if (len > METADATA_SHOWN_BYTES)
		memcpy(labels.text + utf8_whole(span_of(labels.text, METADATA_SHOWN_BYTES)), "...",
		       sizeof("..."));
	return labels;
}

/* A paused one ends only if it has a retention. */
static struct date_text time_left(const json_t *sandbox)
{
	if (strcmp(json_text(sandbox, "state"), "paused") != 0)
		return table_distance(sandbox, "ends_at", 1);
	return json_text(sandbox, "expires_at")[0] ? table_distance(sandbox, "expires_at", 1) :
						     (struct date_text){ "-" };
}

static void print_table(const json_t *all)
{
	int id_width = table_width(all, "id", "ID"),
	    width = table_width(all, "template", "TEMPLATE");

	show("%-*s  %-*s  STATE    CPUS  MEMORY     AGE  ENDS IN  METADATA", id_width, "ID", width,
	     "TEMPLATE");
	for (size_t i = 0; i < json_array_size(all); i++) {
		const json_t *s = json_array_get(all, i);

		show("%-*s  %-*s  %-7s  %4llu  %6s  %6s  %7s%s", id_width, json_text(s, "id"),
		     width, json_text(s, "template"), json_text(s, "state"), json_count(s, "cpus"),
		     units_text(UNITS_BYTES, json_count(s, "memory_bytes")).text,
		     table_distance(s, "started_at", -1).text, time_left(s).text,
		     labels_of(s).text);
	}
}

static int list(int argc, char **argv, struct error *err)
{
	struct route route = { ROUTE_SANDBOXES };
	const char *template = NULL, *state = NULL;
	bool as_json = false, quiet = false;
	int r = 0;

	for (int option; (option = option_next(argc, argv));) {
		as_json |= option == 'j';
		quiet |= option == 'q';
		template = option == 't' ? optarg : template;
		state = option == 's' ? optarg : state;
		if (option == 'm' && (optarg[0] == '=' || !strchr(optarg, '=')))
			usage_error("-m takes NAME=VALUE, not \"%s\"", optarg);
		if (option == 'm')
			r = r ?: add_filter(&route, "metadata", optarg, err);
	}
	if (as_json && quiet)
		usage_error("give either --json or -q");
	if (template && strchr(template, ':'))
		usage_error("a sandbox keeps only its template's name, so give -t no tag");

	cleanup_json json_t *all = json_array();

	r = r ?: add_filter(&route, "template", template, err);
	r = r ?: add_filter(&route, "state", state, err);
	r = r ?: collection_list(&route, "sandboxes", all, err);
	if (r < 0)
		return r;
	collection_show(all, as_json, quiet, "id", print_table);
	return 0;
}

const struct command command_ls = {
	.name = "ls",
	.summary = "list your tenant's sandboxes, newest first",
	.help = "[OPTION]...\n\n"
		"  -t, --template T           only those of this template\n"
		"  -m, --metadata NAME=VALUE  only those with this label; if repeated, with all\n"
		"  --state STATE              only those that are running, or paused\n"
		"  -q, --quiet                print only their ids\n"
		"  --json                     print an array with all that the node says of each\n\n"
		"  kiln ls -m job=42\n" ENDPOINT_HELP,
	.short_options = "t:m:q",
	.options =
		(const struct option[]){
			{ "template", required_argument, NULL, 't' },
			{ "metadata", required_argument, NULL, 'm' },
			{ "state", required_argument, NULL, 's' },
			QUIET_OPTION,
			JSON_OPTION,
			OPTIONS_END,
		},
	.run = list,
};
