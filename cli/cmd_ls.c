#include "cli/api.h"
#include "cli/argument.h"
#include "cli/collection.h"
#include "cli/command.h"
#include "cli/route.h"
#include "cli/text.h"
#include "lib/config/units.h"
#include "lib/sandbox.h"

#define METADATA_SHOWN_BYTES 200

static int add_filter(struct route *route, const char *name, const char *value, struct error *err)
{
	int r = route_add(route, name, value);

	return r < 0 ? fail(err, r, "the filters are over %llu KiB in a URL", ROUTE_SIZE / KIB) : 0;
}

static int width_of(const json_t *all, const char *key, const char *title)
{
	size_t width = strlen(title);

	for (size_t i = 0; i < json_array_size(all); i++)
		width = MAX(width,
			    strnlen(json_text(json_array_get(all, i), key), SANDBOX_ID_SIZE));
	return (int)width;
}

/* sign is 1 for the time until it, and -1 for the time since. */
static struct date_text distance(const json_t *sandbox, const char *key, int sign)
{
	time_t when;

	if (text_parse_time(json_text(sandbox, key), &when) < 0)
		return (struct date_text){ "?" };
	return text_duration(sign * (when - time(NULL)));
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

static void print_table(const json_t *all)
{
	int id_width = width_of(all, "id", "ID"), width = width_of(all, "template", "TEMPLATE");

	show("%-*s  %-*s  CPUS  MEMORY     AGE  ENDS IN  METADATA", id_width, "ID", width,
	     "TEMPLATE");
	for (size_t i = 0; i < json_array_size(all); i++) {
		const json_t *s = json_array_get(all, i);

		show("%-*s  %-*s  %4llu  %6s  %6s  %7s%s", id_width, json_text(s, "id"), width,
		     json_text(s, "template"), json_count(s, "cpus"),
		     units_text(UNITS_BYTES, json_count(s, "memory_bytes")).text,
		     distance(s, "started_at", -1).text, distance(s, "ends_at", 1).text,
		     labels_of(s).text);
	}
}

static int list(int argc, char **argv, struct error *err)
{
	struct route route = { ROUTE_SANDBOXES };
	const char *template = NULL;
	bool as_json = false, quiet = false;
	int r = 0;

	for (int option; (option = option_next(argc, argv));) {
		as_json |= option == 'j';
		quiet |= option == 'q';
		template = option == 't' ? optarg : template;
		if (option == 'm' && (optarg[0] == '=' || !strchr(optarg, '=')))
			usage_error("-m takes NAME=VALUE, not \"%s\"", optarg);
		if (option == 'm')
			r = r ?: add_filter(&route, "metadata", optarg, err);
	}
	if (as_json && quiet)
		usage_error("give either --json or -q");

	cleanup_json json_t *all = json_array();

	r = r ?: add_filter(&route, "template", template, err);
	r = r ?: collection_list(&route, "sandboxes", all, err);
	if (r < 0)
		return r;
	if (as_json)
		show_json(all, false);
	else if (!quiet)
		print_table(all);
	for (size_t i = 0; quiet && i < json_array_size(all); i++)
		show("%s", json_text(json_array_get(all, i), "id"));
	return 0;
}

const struct command command_ls = {
	.name = "ls",
	.summary = "list your tenant's sandboxes, newest first",
	.help = "[OPTION]...\n\n"
		"  -t, --template T           only those of this template\n"
		"  -m, --metadata NAME=VALUE  only those with this label; if repeated, with all\n"
		"  -q, --quiet                print only their ids\n"
		"  --json                     print an array with all that the node says of each\n\n"
		"  kiln ls -m job=42\n" ENDPOINT_HELP,
	.short_options = "t:m:q",
	.options =
		(const struct option[]){
			{ "template", required_argument, NULL, 't' },
			{ "metadata", required_argument, NULL, 'm' },
			{ "quiet", no_argument, NULL, 'q' },
			JSON_OPTION,
			OPTIONS_END,
		},
	.run = list,
};
