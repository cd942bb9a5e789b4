#include "cli/api/api.h"
#include "cli/api/route.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/sandbox/network_option.h"
#include "cli/terminal/text.h"
#include "lib/egress/grant.h"

#define OPTION_NONE 256
#define LINE "%-8s%s"

static void show_all(const char *title, const json_t *list)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		show(LINE, title, json_string_value(json_array_get(list, i)) ?: "?");
}

static void show_grant(const json_t *network)
{
	const json_t *allow = json_object_get(network, "allow");
	const json_t *base = json_object_get(network, "default");

	if (json_array_size(allow) == 0)
		show(LINE, "allow", "nothing");
	for (size_t i = 0; i < json_array_size(allow); i++) {
		const char *rule = json_string_value(json_array_get(allow, i)) ?: "?";

		show(LINE, "allow", rule);
		if (strcmp(rule, PRESET_DEFAULT) != 0)
			continue;
		if (base && json_array_size(base) == 0)
			show(LINE, "default", "nothing");
		show_all("default", base);
	}
	show_all("deny", json_object_get(network, "deny"));
}

static void show_network(const json_t *network)
{
	const json_t *secrets = json_object_get(network, "secrets");
	json_t *limits = json_object_get(network, "limits");
	json_t *rules = json_object_get(network, "rules");

	show_grant(network);
	if (json_text(network, "proxy")[0])
		show(LINE, "proxy", json_text(network, "proxy"));
	for (void *at = json_object_iter(rules); at; at = json_object_iter_next(rules, at))
		show(LINE, "headers", json_object_iter_key(at));
	for (size_t i = 0; i < json_array_size(secrets); i++)
		show(LINE " in $%s", "secret", json_text(json_array_get(secrets, i), "name"),
		     json_text(json_array_get(secrets, i), "variable"));
	for (void *at = json_object_iter(limits); at; at = json_object_iter_next(limits, at))
		if (json_count(limits, json_object_iter_key(at)))
			show(LINE " %llu", "limit", json_object_iter_key(at),
			     json_count(limits, json_object_iter_key(at)));
}

static int network(int argc, char **argv, struct error *err)
{
	cleanup_json json_t *change = json_pack("{s:[]}", "allow");
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	bool as_json = false, opens = false, closes = false;
	int lost = !change;

	for (int option; (option = option_next(argc, argv));) {
		if (option == OPTION_ALLOW)
			lost |= network_allow(change, optarg);
		opens |= option == OPTION_ALLOW;
		closes |= option == OPTION_NONE;
		as_json |= option == 'j';
	}
	if (opens && closes)
		usage_error("give either --allow or --none, not both");

	const char *id = argument_id(option_operand(MISSING_ID));
	bool changes = opens || closes;
	int r = lost ? fail(err, -ENOMEM, "out of memory") : endpoint_find(&endpoint, NULL, err);

	if (r == 0)
		r = api_ask(&api, changes ? "PUT" : "GET", route_of(id, "/network").text,
			    changes ? change : NULL, API_WAIT_MS, err);
	if (r < 0)
		return r;
	if (as_json)
		show_json(api.reply.document, false);
	else
		show_network(api.reply.document);
	return 0;
}

const struct command command_network = {
	.name = "network",
	.summary = "show or change where a sandbox may connect",
	.help = "[OPTION]... ID\n\n"
		"  --allow RULE  let it reach this, in place of what it could; may be repeated\n"
		"  --none        let it reach nothing\n"
		"  --json        print all that the node says of its network\n\n" RULE_HELP
		"preset:default is the node's default grant. A change cuts the connections that are no\n"
		"longer allowed, and keeps the sandbox's secrets and limits.\n\n"
		"  kiln network \"$id\" --allow preset:pypi --allow api.example.com:443\n" ENDPOINT_HELP,
	.options = (const struct option[]){ ALLOW_OPTION,
					    { "none", no_argument, NULL, OPTION_NONE },
					    JSON_OPTION,
					    OPTIONS_END },
	.takes_operand = true,
	.run = network,
};
