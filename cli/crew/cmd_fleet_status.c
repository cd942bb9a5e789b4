/* `kiln fleet status`. */
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/crew/crew.h"
#include "cli/crew/recipe_tag.h"
#include "cli/pki/pki_dir.h"
#include "cli/pki/revocation.h"
#include "cli/terminal/table.h"
#include "lib/sha256.h"

#define CLOCK_WARNING_S 300
#define DIGEST_SHOWN 12

static json_t *within(const json_t *object, const char *outer, const char *inner)
{
	return json_object_get(json_object_get(object, outer), inner);
}

static json_t *version_of(const json_t *status)
{
	const json_t *running = within(status, "system", "running");
	const char *build = json_text(running, "build");

	return json_sprintf("%s%s%.*s", json_text(running ?: status, "version"),
			    build[0] ? "+" : "", DIGEST_SHOWN, build);
}

/* Of JSON, whatever the order of its members. */
static json_t *digest_of(const json_t *value)
{
	cleanup_free char *text = json_dumps(value, JSON_SORT_KEYS);
	char digest[DIGEST_SIZE];

	if (!text)
		return json_string("none");
	sha256_of(span_text(text), digest);
	return json_stringn(digest, DIGEST_SHOWN);
}

static void note_template(json_t *traits, const json_t *version)
{
	const json_t *tags = json_object_get(version, "tags");
	cleanup_json json_t *label = json_sprintf("the template %s", json_text(version, "name"));
	const char *recipe = recipe_tag_of(version) ?: "";

	if (!label ||
	    (strcmp(json_text(version, "owner"), "node") != 0 && !json_has_text(tags, "default")))
		return;
	json_object_set_new(traits, json_string_value(label),
			    json_sprintf("%llu CPU, %s%s%s", json_count(version, "cpus"),
					 table_amount(version, "memory_bytes").text,
					 recipe[0] ? ", " : "", recipe));
}

static json_t *digest_of_revocations(const json_t *list)
{
	cleanup_json json_t *serials = json_object();
	const json_t *one;

	json_for_each(one, list)
		json_object_set(serials, json_text(one, "serial"), json_true());

	cleanup_json json_t *digest = digest_of(serials);

	return json_sprintf("%zu (%s)", json_object_size(serials), json_string_value(digest) ?: "");
}

/* What should be the same on all nodes, as text. Where a node cannot say, it is left out. */
static json_t *traits_of(struct member *m, bool is_operator)
{
	json_t *traits =
		json_pack("{s:o*,s:s,s:s}", "the version", version_of(m->status), "the CPU",
			  json_text(json_object_get(m->status, "machine"), "cpu"),
			  "the default template", json_text(m->status, "default_template"));
	cleanup_json json_t *versions = NULL, *revoked = NULL;
	const json_t *version;
	struct error unused;

	member_list(m, &(struct route){ ROUTE_TEMPLATES }, "templates", &versions, &unused);
	json_for_each(version, versions)
		note_template(traits, version);
	if (member_ask(m, "GET", "/v1/policy", NULL, &unused) == 0)
		json_object_set_new(traits, "the policy",
				    digest_of(json_object_get(m->api.reply.document, "policy")));
	if (is_operator && member_list(m, &(struct route){ ROUTE_REVOCATIONS }, "revocations",
				       &revoked, &unused) == 0)
		json_object_set_new(traits, "the revocations", digest_of_revocations(revoked));
	return traits;
}

static json_t *count_paused(struct member *m)
{
	cleanup_json json_t *tenants = NULL;
	unsigned long long count = 0;
	const json_t *tenant;
	struct error unused;

	if (member_list(m, &(struct route){ "/v1/storage" }, "tenants", &tenants, &unused) < 0)
		return json_null();
	json_for_each(tenant, tenants)
		count += json_count(json_object_get(tenant, "paused"), "count");
	return json_integer((json_int_t)count);
}

static json_t *warnings_of(const json_t *status)
{
	long long off_s = (long long)(json_count(status, "time_ms") / 1000) - time(NULL);
	json_t *warnings = json_array();

	if (json_text(status, "problem")[0])
		json_array_append(warnings, json_object_get(status, "problem"));
	json_array_extend(warnings, json_object_get(status, "warnings"));
	if (llabs(off_s) > CLOCK_WARNING_S)
		json_array_append_new(warnings, json_sprintf("its clock is %lld minutes %s yours",
							     llabs(off_s) / 60,
							     off_s > 0 ? "ahead of" : "behind"));
	return warnings;
}

static json_t *row_of(struct member *m, bool is_operator, json_t *traits)
{
	if (!member_greet(m))
		return json_pack("{s:s,s:b,s:s,s:O}", "name", m->name, "retiring",
				 m->node->retiring, "health", "silent", "warnings", m->problems);

	json_t *warnings = warnings_of(m->status);
	/* Only an operator or a monitor may ask for more. */
	json_t *health = json_string(is_operator		      ? member_health(m) :
				     json_flag(m->status, "draining") ? "draining" :
				     json_flag(m->status, "ready")    ? "ready" :
									"starting");
	json_t *paused = count_paused(m);

	json_object_set_new(traits, m->name, traits_of(m, is_operator));
	return json_pack("{s:s,s:b,s:o,s:o,s:o,s:o,s:O}", "name", m->name, "retiring",
			 m->node->retiring, "health", health, "version", version_of(m->status),
			 "paused", paused, "warnings", warnings, "node", m->status);
}

/* For each trait that differs: its values, each with the names of the nodes that have it. */
static json_t *differences_of(json_t *by_node)
{
	json_t *all = json_object(), *traits, *value, *others;
	const char *node, *trait, *other;

	json_object_foreach(by_node, node, traits) {
		json_object_foreach(traits, trait, value) {
			cleanup_json json_t *values = json_object();

			if (json_object_get(all, trait))
				continue;
			json_object_foreach(by_node, other, others) {
				const char *text =
					json_string_value(json_object_get(others, trait)) ?: "none";

				if (!json_object_get(values, text))
					json_object_set_new(values, text, json_array());
				json_array_append_new(json_object_get(values, text),
						      json_string(other));
			}
			if (json_object_size(values) > 1)
				json_object_set(all, trait, values);
		}
	}
	return all;
}

static void print_row(const json_t *row, int name, int version)
{
	const json_t *node = json_object_get(row, "node"), *pool = json_object_get(node, "pool");
	const json_t *identity = json_object_get(node, "identity");
	const char *end = json_text(identity, "certificate_not_after");

	if (!node) {
		show("%-*s  silent", name, json_text(row, "name"));
		return;
	}
	show("%-*s  %-8s  %-*s  %9s of %-9s  %4llu  %6llu  %9s  %-11.10s  %zu%s", name,
	     json_text(row, "name"), json_text(row, "health"), version, json_text(row, "version"),
	     table_amount(pool, "reserved_bytes").text, table_amount(pool, "memory_bytes").text,
	     json_count(json_object_get(node, "slots"), "busy"), json_count(row, "paused"),
	     table_amount(json_object_get(node, "state"), "free_bytes").text, end[0] ? end : "none",
	     json_array_size(json_object_get(row, "warnings")),
	     json_flag(row, "retiring") ? "  (retiring)" : "");
}

static void print_difference(const char *trait, json_t *values)
{
	const json_t *name;
	const char *value;
	json_t *nodes;

	show("The nodes differ in %s:", trait);
	json_object_foreach(values, value, nodes) {
		fputs("  ", stdout);
		json_for_each(name, nodes)
			printf("%s%s", name_at ? ", " : "", json_string_value(name));
		show(": %s", value);
	}
}

static void print_all(const json_t *rows, json_t *differences)
{
	int name = table_width(rows, "name", "NODE"),
	    version = table_width(rows, "version", "VERSION");
	const json_t *row, *warning;
	const char *trait, *gap = "\n";
	json_t *values;

	show("%-*s  HEALTH    %-*s  %-22s  BUSY  PAUSED  DISK FREE  CERTIFICATE  WARNINGS", name,
	     "NODE", version, "VERSION", "POOL RESERVED");
	json_for_each(row, rows)
		print_row(row, name, version);
	json_for_each(row, rows) {
		json_for_each(warning, json_object_get(row, "warnings")) {
			fputs(gap, stdout);
			gap = "";
			show("%s: %s", json_text(row, "name"), json_string_value(warning) ?: "");
		}
	}
	json_object_foreach(differences, trait, values) {
		putchar('\n');
		print_difference(trait, values);
	}
}

static int fleet_status(int argc, char **argv, struct error *err)
{
	cleanup_json json_t *rows = json_array(), *traits = json_object();
	cleanup_crew struct crew crew = {};
	const char *dir = NULL;
	bool as_json = false, all_answered = true;

	for (int option; (option = option_next(argc, argv));) {
		dir = option == 'd' ? optarg : dir;
		as_json |= option == 'j';
	}

	int r = crew_open(&crew, dir, true, err);

	if (r < 0)
		return r;
	crew_for_each(m, &crew) {
		if (json_array_append_new(rows, row_of(m, crew.is_operator, traits)) < 0)
			return fail(err, -ENOMEM, "out of memory");
		all_answered &= m->status != NULL;
	}

	cleanup_json json_t *differences = differences_of(traits);
	cleanup_json json_t *all = json_pack("{s:O,s:O}", "nodes", rows, "differences",
					     differences);

	if (as_json)
		show_json(all, false);
	else
		print_all(rows, differences);
	return all_answered ? 0 : EXIT_FAILURE;
}

const struct command command_fleet_status = {
	.name = "fleet status",
	.summary = "show each node of a fleet, and what differs between them",
	.help = "[OPTION]...\n\n"
		"The status is 1 if a node did not answer.\n\n"
		"  --json              print that, with each node's answer to GET /v1/node\n" CREW_HELP
		"\n  kiln fleet status --fleet fleet.yaml\n",
	.options = (const struct option[]){ PKI_DIR_OPTION, JSON_OPTION, OPTIONS_END },
	.run = fleet_status,
};
