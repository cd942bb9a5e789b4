/* The `kiln template` commands for those that a node has. cmd_template_build.c makes them. */
#include "cli/api/api.h"
#include "cli/api/collection.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/template/template_option.h"
#include "cli/terminal/table.h"
#include "lib/config/units.h"

#define MISSING_TEMPLATE "give a template, as NAME or NAME:TAG; `kiln template ls` lists them"
#define SHARED_HELP "  --shared    it is one that all tenants share; this needs an operator\n"
#define JSON_HELP "  --json      print all that the node says of it\n"

struct options {
	bool shared, quiet, as_json;
};

struct tags_text {
	char text[TAGS_MAX * TAG_SIZE];
};

/* Sizes go into the request. */
static struct options read_options(int argc, char **argv, json_t *request)
{
	struct options o = {};

	for (int option; (option = option_next(argc, argv));) {
		o.shared |= option == 'S';
		o.quiet |= option == 'q';
		o.as_json |= option == 'j';
		if (size_option(option, request) < 0)
			usage_error("out of memory");
	}
	return o;
}

static const char *query(const struct options *o)
{
	return o->shared ? "?shared=true" : "";
}

static const char *the_template(void)
{
	const char *text = option_operand(MISSING_TEMPLATE);

	reference_argument(text);
	return text;
}

static struct tags_text tags_of(const json_t *template)
{
	const json_t *tags = json_object_get(template, "tags");
	struct tags_text all = { "-" };

	for (size_t i = 0, len = 0; i < json_array_size(tags) && len < sizeof(all.text); i++)
		len += snprintf(all.text + len, sizeof(all.text) - len, "%s%s", i ? "," : "",
				json_string_value(json_array_get(tags, i)) ?: "?");
	return all;
}

static struct units_text size_of(const json_t *template, const char *key)
{
	return units_text(UNITS_BYTES, json_count(template, key));
}

static bool has_version(const json_t *template)
{
	return json_text(template, "version")[0];
}

static void print_table(const json_t *all)
{
	int names = table_width(all, "name", "NAME"),
	    versions = table_width(all, "version", "VERSION");

	show("%-*s  %-*s  OWNER   CPUS  MEMORY   DISK  WARM        ROOT     AGE  TAGS", names,
	     "NAME", versions, "VERSION");
	for (size_t i = 0; i < json_array_size(all); i++) {
		const json_t *t = json_array_get(all, i);
		const char *problem = json_text(t, "problem");

		show("%-*s  %-*s  %-6s  %4llu  %6s  %5s  %4llu  %10s  %6s  %s%s%s", names,
		     json_text(t, "name"), versions, has_version(t) ? json_text(t, "version") : "-",
		     json_text(t, "owner"), json_count(t, "cpus"), size_of(t, "memory_bytes").text,
		     size_of(t, "disk_bytes").text, json_count(t, "warm"),
		     json_count(t, "root_bytes") ? table_amount(t, "root_bytes").text : "-",
		     has_version(t) ? table_distance(t, "created_at", -1).text : "-",
		     tags_of(t).text, problem[0] ? "  problem: " : "", problem);
	}
}

static int list(int argc, char **argv, struct error *err)
{
	struct options o = read_options(argc, argv, NULL);
	const char *name = option_operand(NULL);
	struct route route = { ROUTE_TEMPLATES };
	cleanup_json json_t *all = json_array();

	if (o.as_json && o.quiet)
		usage_error("give either --json or -q");
	if (name && reference_argument(name).tag)
		usage_error("give a name without a tag; `kiln template show` takes one");
	if (route_add(&route, "name", name) < 0)
		return fail(err, -ENOMEM, "out of memory");

	int r = collection_list(&route, "templates", all, err);

	if (r < 0)
		return r;
	if (o.as_json)
		show_json(all, false);
	else if (!o.quiet)
		print_table(all);
	for (size_t i = 0; o.quiet && i < json_array_size(all); i++) {
		const json_t *t = json_array_get(all, i);

		show("%s%s%s", json_text(t, "name"), has_version(t) ? ":" : "",
		     json_text(t, "version"));
	}
	return 0;
}

static void print_template(const json_t *t)
{
	time_t created;

	show("Name:     %s", json_text(t, "name"));
	show("Owner:    %s", json_text(t, "owner"));
	if (has_version(t)) {
		show("Version:  %s", json_text(t, "version"));
		show("Tags:     %s", tags_of(t).text);
	}
	if (has_version(t) && text_parse_time(json_text(t, "created_at"), &created) == 0)
		show("Built:    %s", text_date(created).text);
	if (json_count(t, "root_bytes"))
		show("Root:     %s", table_amount(t, "root_bytes").text);
	show("CPUs:     %llu", json_count(t, "cpus"));
	show("Memory:   %s", size_of(t, "memory_bytes").text);
	show("Disk:     %s", size_of(t, "disk_bytes").text);
	show("Warm:     %llu", json_count(t, "warm"));
	if (json_text(t, "problem")[0])
		show("Problem:  %s", json_text(t, "problem"));
}

/* Asks, and prints the template that the node answers with. */
static int ask(const char *method, const struct route *route, json_t *body, bool as_json,
	       struct error *err)
{
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	int r = endpoint_find(&endpoint, NULL, err);

	if (body)
		r = r ?: api_change(&api, method, route->text, json_incref(body), err);
	else
		r = r ?: api_ask(&api, method, route->text, NULL, API_WAIT_MS, err);
	if (r == 0 && as_json)
		show_json(api.reply.document, false);
	else if (r == 0)
		print_template(api.reply.document);
	return r;
}

static int show_template(int argc, char **argv, struct error *err)
{
	struct options o = read_options(argc, argv, NULL);
	struct route route = route_named(ROUTE_TEMPLATES, the_template(), "");

	return ask("GET", &route, NULL, o.as_json, err);
}

static int set_sizes(int argc, char **argv, struct error *err)
{
	cleanup_json json_t *body = json_object();
	struct options o = read_options(argc, argv, body);
	struct route route = route_named(ROUTE_TEMPLATES, the_template(), query(&o));

	if (json_object_size(body) == 0)
		usage_error("give at least one of --cpus, --memory, --disk and --warm");
	return ask("PATCH", &route, body, o.as_json, err);
}

/* The operands after the first. NULL follows the last. */
static const char *const *the_tags(void)
{
	size_t count;
	const char *const *words = option_operands(&count);

	if (count < 2)
		usage_error("give a template, and then at least one tag");
	for (size_t i = 1; i < count; i++)
		tag_argument(words[i]);
	return words + 1;
}

static int add_tags(int argc, char **argv, struct error *err)
{
	struct options o = read_options(argc, argv, NULL);
	struct route route = route_named(ROUTE_TEMPLATES, the_template(),
					 o.shared ? "/tags?shared=true" : "/tags");
	cleanup_json json_t *body = json_pack("{s:[]}", "tags");

	for (const char *const *tag = the_tags(); *tag; tag++)
		if (json_array_append_new(json_object_get(body, "tags"), json_string(*tag)) < 0)
			return fail(err, -ENOMEM, "out of memory");
	return ask("POST", &route, body, o.as_json, err);
}

static int remove_tags(int argc, char **argv, struct error *err)
{
	struct options o = read_options(argc, argv, NULL);
	struct reference reference = reference_argument(the_template());
	struct route route = route_named(ROUTE_TEMPLATES, reference.name,
					 o.shared ? "/tags?shared=true" : "/tags");

	if (reference.tag)
		usage_error("give the name and the tags apart: %s %s", reference.name,
			    reference.tag);
	return collection_remove(&route, the_tags(), err);
}

static int remove_templates(int argc, char **argv, struct error *err)
{
	struct options o = read_options(argc, argv, NULL);
	struct route route;
	size_t count;

	option_operand(MISSING_TEMPLATE);

	const char *const *references = option_operands(&count);

	for (size_t i = 0; i < count; i++)
		reference_argument(references[i]);
	snprintf(route.text, sizeof(route.text), ROUTE_TEMPLATES "%s", query(&o));
	return collection_remove(&route, references, err);
}

const struct command command_template_ls = {
	.name = "template ls",
	.summary = "list the templates that you can use, with each version",
	.help = "[OPTION]... [NAME]\n\n"
		"  -q, --quiet  print only NAME:VERSION\n"
		"  --json       print an array with all that the node says of each\n\n"
		"OWNER is tenant for your own, shared for an operator's, and node for those of the\n"
		"node's configuration.\n\n"
		"  kiln template ls\n" ENDPOINT_HELP,
	.short_options = "q",
	.options = (const struct option[]){ QUIET_OPTION, JSON_OPTION, OPTIONS_END },
	.takes_operand = true,
	.run = list,
};

const struct command command_template_show = {
	.name = "template show",
	.summary = "show a template's version, tags and sizes",
	.help = "[--json] NAME[:TAG]\n\n" JSON_HELP "\n"
		"  kiln template show app:v2\n" ENDPOINT_HELP,
	.options = (const struct option[]){ JSON_OPTION, OPTIONS_END },
	.takes_operand = true,
	.run = show_template,
};

const struct command command_template_set = {
	.name = "template set",
	.summary = "change a template's CPUs, memory, disk or warm slots",
	.help = "[OPTION]... NAME[:TAG]\n\n"
		"  --cpus N    of each sandbox\n"
		"  --memory M  likewise, such as 8G\n"
		"  --disk D    likewise\n"
		"  --warm N    how many slots are kept ready\n" SHARED_HELP JSON_HELP "\n"
		"Running sandboxes keep their sizes.\n\n"
		"  kiln template set app --cpus 4 --memory 8G --warm 2\n" ENDPOINT_HELP,
	.options = (const struct option[]){ SIZE_OPTIONS, SHARED_OPTION, JSON_OPTION, OPTIONS_END },
	.takes_operand = true,
	.run = set_sizes,
};

const struct command command_template_tag = {
	.name = "template tag",
	.summary = "move tags to one version of a template",
	.help = "[OPTION]... NAME[:TAG] NEW_TAG...\n\n" SHARED_HELP JSON_HELP "\n"
		"NAME alone means NAME:default, and a version can stand for a tag.\n\n"
		"  kiln template tag app:v2 default\n" ENDPOINT_HELP,
	.options = (const struct option[]){ SHARED_OPTION, JSON_OPTION, OPTIONS_END },
	.takes_operands = true,
	.run = add_tags,
};

const struct command command_template_untag = {
	.name = "template untag",
	.summary = "take tags off a template",
	.help = "[--shared] NAME TAG...\n\n" SHARED_HELP "\n"
		"  kiln template untag app staging\n" ENDPOINT_HELP,
	.options = (const struct option[]){ SHARED_OPTION, OPTIONS_END },
	.takes_operands = true,
	.run = remove_tags,
};

const struct command command_template_rm = {
	.name = "template rm",
	.summary = "delete templates, or versions of them",
	.help = "[--shared] NAME[:TAG]...\n\n" SHARED_HELP "\n"
		"NAME alone is ALL OF ITS VERSIONS; with a tag or a version it is that version, with all\n"
		"of its tags. Sandboxes that use it go on. After one that cannot be deleted it goes on,\n"
		"and then exits with 1.\n\n"
		"  kiln template rm app:v1\n" ENDPOINT_HELP,
	.options = (const struct option[]){ SHARED_OPTION, OPTIONS_END },
	.takes_operands = true,
	.run = remove_templates,
};
