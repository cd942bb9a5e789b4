/* `kiln df` and `kiln erase`. */
#include "cli/api/api.h"
#include "cli/api/collection.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/terminal/table.h"
#include "lib/sandbox.h"

struct share_text {
	char text[64];
};

static struct share_text share_of(const json_t *usage, const char *kind)
{
	const json_t *share = json_object_get(usage, kind);
	struct share_text text = { "0" };

	if (json_count(share, "count") > 0)
		snprintf(text.text, sizeof(text.text), "%llu (%s)", json_count(share, "count"),
			 table_amount(share, "stored_bytes").text);
	return text;
}

static struct date_text cache_of(const json_t *usage)
{
	return text_amount((double)(json_count(json_object_get(usage, "layers"), "stored_bytes") +
				    json_count(json_object_get(usage, "uploads"), "stored_bytes")));
}

static void print_usage(const json_t *reply)
{
	static const char row[] = "%-*s  %16s  %16s  %16s  %16s  %10s  %10s  %10s";
	const json_t *all = json_object_get(reply, "tenants");
	int width = table_width(all, "tenant", "TENANT");

	show(row, width, "TENANT", "PAUSED", "CHECKPOINTS", "VOLUMES", "TEMPLATES", "CACHE",
	     "CHARGED", "QUOTA");
	for (size_t i = 0; i < json_array_size(all); i++) {
		const json_t *u = json_array_get(all, i);
		bool has_quota = json_is_integer(json_object_get(u, "quota_bytes"));

		show(row, width, json_text(u, "tenant"), share_of(u, "paused").text,
		     share_of(u, "checkpoints").text, share_of(u, "volumes").text,
		     share_of(u, "templates").text, cache_of(u).text,
		     table_amount(u, "charged_bytes").text,
		     has_quota ? table_amount(u, "quota_bytes").text : "none");
	}
	show("The node's state disk has %s free, of %s.",
	     table_amount(reply, "disk_free_bytes").text, table_amount(reply, "disk_bytes").text);
}

static int df(int argc, char **argv, struct error *err)
{
	cleanup_json json_t *reply = NULL;
	bool as_json = false;

	while (option_next(argc, argv))
		as_json = true;

	int r = collection_fetch(&(struct route){ "/v1/storage" }, "tenants", &reply, err);

	if (r < 0)
		return r;
	json_object_del(reply, "next");
	if (as_json)
		show_json(reply, false);
	else
		print_usage(reply);
	return 0;
}

static int confirm(const char *tenant, const struct endpoint *endpoint, struct error *err)
{
	char typed[2 * TENANT_NAME_MAX] = "";

	if (!isatty(STDIN_FILENO))
		usage_error("there is no terminal to ask on, so give --yes");
	say("this destroys, for good, all that the tenant \"%s\" has on %s", tenant, endpoint->url);
	fputs("Type the tenant's name to go on: ", stderr);
	fflush(stderr);
	if (fgets(typed, sizeof(typed), stdin))
		typed[strcspn(typed, "\r\n")] = '\0';
	if (strcmp(typed, tenant) != 0)
		return fail(err, -ECANCELED, "that is not its name; nothing was erased");
	return 0;
}

static int erase(int argc, char **argv, struct error *err)
{
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	bool as_json = false, sure = false;

	for (int option; (option = option_next(argc, argv));) {
		as_json |= option == 'j';
		sure |= option == 'y';
	}

	const char *tenant = option_operand("give a tenant, which `kiln df` lists");

	if (!tenant[0] || strlen(tenant) > TENANT_NAME_MAX)
		usage_error("a tenant's name is 1 to %d bytes", TENANT_NAME_MAX);

	int r = endpoint_find(&endpoint, NULL, err);

	if (r == 0 && !sure)
		r = confirm(tenant, &endpoint, err);
	r = r	  ?:
		    api_change(&api, "DELETE", route_named("/v1/tenants", tenant, "").text,
			       json_object(), err);
	if (r < 0)
		return r;

	const json_t *had = api.reply.document;

	if (as_json)
		show_json(had, false);
	else
		show("erased %s. Paused sandboxes: %s, checkpoints: %s, volumes: %s, templates: %s",
		     tenant, share_of(had, "paused").text, share_of(had, "checkpoints").text,
		     share_of(had, "volumes").text, share_of(had, "templates").text);
	return 0;
}

const struct command command_df = {
	.name = "df",
	.summary = "show what your tenant has stored, and its quota",
	.help = "[--json]\n\n"
		"  --json  print all that the node says\n\n"
		"An operator sees every tenant. CHARGED counts against the quota, and has each volume\n"
		"at its full size. It leaves out the CACHE of builds' layers and uploads.\n"
		"\n  kiln df\n" ENDPOINT_HELP,
	.options = (const struct option[]){ JSON_OPTION, OPTIONS_END },
	.run = df,
};

const struct command command_erase = {
	.name = "erase",
	.summary = "destroy all that a tenant has on a node",
	.help = "[OPTION]... TENANT\n\n"
		"  --yes   do not ask\n"
		"  --json  print what it had\n\n"
		"Its sandboxes, checkpoints, volumes, templates and secrets go. Its certificates still\n"
		"work, until `kiln pki revoke`, and the audit log keeps its records.\n\n"
		"  kiln erase acme\n" ENDPOINT_HELP,
	.options = (const struct option[]){ { "yes", no_argument, NULL, 'y' },
					    JSON_OPTION,
					    OPTIONS_END },
	.takes_operand = true,
	.run = erase,
};
