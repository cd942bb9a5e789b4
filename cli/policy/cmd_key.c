/* `kiln key mint`, `ls`, `show` and `revoke`. */
#include "cli/api/api.h"
#include "cli/api/collection.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/policy/key_order.h"
#include "cli/policy/policy_text.h"
#include "cli/terminal/table.h"
#include "lib/msg/key_msg.h"
#include "lib/policy/policy.h"

#define ROUTE_KEYS "/v1/keys"
#define MISSING_KEY "give a key's id, which `kiln key ls` lists"

#define TENANT_HELP "  --tenant T      another tenant's, for an operator\n"

static struct route route_to(const char *id, const char *tenant)
{
	struct route route = { ROUTE_KEYS };

	/* It is not quoted, as it may be the key itself. */
	if (id && (strlen(id) >= KEY_ID_SIZE || id[strspn(id, "_0123456789abcdefky")]))
		usage_error("a key is named by its id, such as key_0123456789abcdef");
	if (id)
		route = route_named(ROUTE_KEYS, id, "");
	argument_tenant(&route, tenant);
	return route;
}

static int mint(int argc, char **argv, struct error *err)
{
	cleanup_buf struct buf policy = BUF_INIT(POLICY_TEXT_MAX);
	cleanup_json json_t *body = json_object();
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	const char *file = NULL;
	bool as_json = false;
	int r = 0;

	for (int option; (option = option_next(argc, argv));) {
		as_json |= option == 'j';
		if (option == 'p' && file)
			usage_error("give --policy once: the second would replace the first");
		file = option == 'p' ? optarg : file;
		r |= key_order_option(body, option);
	}
	if (file && policy_text_read(file, &policy, err) < 0)
		return -EINVAL;
	if (policy.len > 0)
		r |= json_object_set_new(body, "policy", json_from_lossy(buf_span(&policy)));
	r = r < 0 ? fail(err, -ENOMEM, "out of memory") : endpoint_find(&endpoint, NULL, err);
	r = r ?: api_ask(&api, "POST", ROUTE_KEYS, body, API_WAIT_MS, err);
	if (r == 0 && as_json)
		show_json(api.reply.document, false);
	return r < 0 || as_json ? r : key_order_show(api.reply.document, err);
}

static const char *or_dash(const json_t *key, const char *member)
{
	return json_text(key, member)[0] ? json_text(key, member) : "-";
}

static void print_table(const json_t *all)
{
	int id = table_width(all, "id", "ID"), parent = table_width(all, "parent", "PARENT");
	int minter = table_width(all, "minter", "MINTER"), task = table_width(all, "task", "TASK");

	show("%-*s  %7s  %-*s  %-*s  %-*s  NAME", id, "ID", "EXPIRES", minter, "MINTER", parent,
	     "PARENT", task, "TASK");
	for (size_t i = 0; i < json_array_size(all); i++) {
		const json_t *key = json_array_get(all, i);

		show("%-*s  %7s  %-*s  %-*s  %-*s  %s", id, json_text(key, "id"),
		     table_distance(key, "expires_at", 1).text, minter, or_dash(key, "minter"),
		     parent, or_dash(key, "parent"), task, or_dash(key, "task"),
		     or_dash(key, "name"));
	}
}

static int list(int argc, char **argv, struct error *err)
{
	cleanup_json json_t *all = json_array();
	bool as_json = false, quiet = false;
	const char *tenant = NULL;

	for (int option; (option = option_next(argc, argv));) {
		as_json |= option == 'j';
		quiet |= option == 'q';
		tenant = option == 'T' ? optarg : tenant;
	}

	struct route route = route_to(NULL, tenant);
	int r = collection_list(&route, "keys", all, err);

	if (r == 0)
		collection_show(all, as_json, quiet && !as_json, "id", print_table);
	return r;
}

static int show_key(int argc, char **argv, struct error *err)
{
	cleanup_json json_t *key = NULL;
	const char *tenant = NULL;
	struct endpoint endpoint;

	for (int option; (option = option_next(argc, argv));)
		tenant = option == 'T' ? optarg : tenant;

	struct route route = route_to(option_operand(MISSING_KEY), tenant);
	int r = endpoint_find(&endpoint, NULL, err) ?:
			api_get(&endpoint, route.text, API_WAIT_MS, &key, err);

	if (r == 0)
		show_json(key, false);
	return r;
}

static int revoke_keys(int argc, char **argv, struct error *err)
{
	return collection_remove_command(argc, argv, MISSING_KEY, route_to, err);
}

const struct command command_key_mint = {
	.name = "key mint",
	.summary = "make a short-lived API key with less authority than yours",
	.help = "[OPTION]...\n\n"
		"  --policy FILE   what it may do, within what you may\n" KEY_ORDER_HELP
		"  --json          print all that the node says of it\n\n"
		"Prints the key, which is never shown again. It is an E2B API key for `kiln tunnel`,\n"
		"and binds this command too when it is in KILN_API_KEY.\n\n"
		"  E2B_API_KEY=$(kiln key mint --policy agent.yaml --ttl 15m) python agent.py\n" ENDPOINT_HELP,
	.options = (const struct option[]){ { "policy", required_argument, NULL, 'p' },
					    KEY_ORDER_OPTIONS,
					    JSON_OPTION,
					    OPTIONS_END },
	.run = mint,
};

const struct command command_key_ls = {
	.name = "key ls",
	.summary = "list the minted keys that are in force",
	.help = "[OPTION]...\n\n" TENANT_HELP "  -q, --quiet     print only their ids\n"
		"  --json          print an array with all that the node says of each\n\n"
		"  kiln key ls\n" ENDPOINT_HELP,
	.short_options = "q",
	.options = (const struct option[]){ TENANT_OPTION, QUIET_OPTION, JSON_OPTION, OPTIONS_END },
	.run = list,
};

const struct command command_key_show = {
	.name = "key show",
	.summary = "print one key's facts and policy, as JSON",
	.help = "[--tenant T] ID\n\n" TENANT_HELP "\n"
		"  kiln key show key_0123456789abcdef\n" ENDPOINT_HELP,
	.options = (const struct option[]){ TENANT_OPTION, JSON_OPTION, OPTIONS_END },
	.takes_operand = true,
	.run = show_key,
};

const struct command command_key_revoke = {
	.name = "key revoke",
	.summary = "revoke keys, those minted from them, and end their sandboxes",
	.help = "[--tenant T] ID...\n\n" TENANT_HELP "\n"
		"It goes on after one that is not found, and then exits with 1.\n\n"
		"  kiln key revoke key_0123456789abcdef\n" ENDPOINT_HELP,
	.options = (const struct option[]){ TENANT_OPTION, OPTIONS_END },
	.takes_operands = true,
	.run = revoke_keys,
};
