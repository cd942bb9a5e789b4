#include <strings.h>

#include "cli/api/api.h"
#include "cli/api/collection.h"
#include "cli/api/route.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/policy/secret_value.h"
#include "cli/terminal/text.h"
#include "lib/aws/keys.h"
#include "lib/config/units.h"
#include "lib/msg/secret_msg.h"

#define ROUTE_SECRETS "/v1/secrets"
#define MISSING_NAME "give the secret's name"
#define HOSTS_SHOWN_SIZE 256

#define TENANT_HELP "  --tenant T      another tenant's, for an operator\n"

static struct route route_to(const char *name, const char *tenant)
{
	struct route route;
	struct error err;

	/* It is not quoted, as it may be NAME=VALUE. */
	if (name && secret_name_check(name, &err) < 0)
		usage_error("%s", err.text);
	snprintf(route.text, sizeof(route.text), ROUTE_SECRETS "%s%s", name ? "/" : "", name ?: "");
	argument_tenant(&route, tenant);
	return route;
}

static int set_ttl(json_t *body, const char *text)
{
	bool none = strcasecmp(text, "none") == 0;
	uint64_t ms = none ? 0 : argument_ms("--ttl", text, false, SECRET_TTL_MAX_MS);

	return json_object_set_new(body, "ttl_ms", json_integer((json_int_t)ms));
}

/* A mistake is found before anybody has typed a value. */
static int add_host(json_t *body, const char *text)
{
	cleanup_buf struct buf list = BUF_INIT(RULES_BYTES_MAX);
	struct error err;

	if (secret_hosts_add(&list, text, &err) < 0)
		usage_error("--host %s: %s", text, err.text);
	if (!json_object_get(body, "hosts"))
		json_object_set_new(body, "hosts", json_array());
	return json_array_append_new(json_object_get(body, "hosts"), argument_text(text));
}

static int set_checked(json_t *body, const char *field, const char *option,
		       int (*check)(const char *text, struct error *err))
{
	struct error err;

	if (check(optarg, &err) < 0)
		usage_error("%s: %s", option, err.text);
	return json_object_set_new(body, field, argument_text(optarg));
}

static int add_value(json_t *body, const char *file, struct error *err)
{
	bool role = json_object_get(body, "aws_role");
	cleanup_wipe struct buf text = BUF_INIT(0);
	struct span value;
	int r = secret_value_read(file,
				  role ? "ACCESS_KEY_ID:SECRET_ACCESS_KEY, or nothing for the "
					 "machine's own role (not shown): " :
					 "Value (not shown): ",
				  &text, &value, err);

	if (r < 0)
		return r;
	if (value.len == 0 && !role)
		return fail(err, -EINVAL,
			    "the value is empty; give it on standard input or --from-file");
	if (value.len > 0 &&
	    json_object_set_new(body, "value", json_stringn((const char *)value.data, value.len)) <
		    0)
		return fail(err, -ENOMEM, "out of memory");
	if (value.len == 0)
		say("there is no value, so the machine's own role is to assume this one");
	return 0;
}

static int set(int argc, char **argv, struct error *err)
{
	cleanup_json json_t *body = json_object();
	const char *tenant = NULL, *file = NULL;
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	bool as_json = false;
	size_t count;
	int r = 0;

	for (int option; (option = option_next(argc, argv));) {
		as_json |= option == 'j';
		tenant = option == 'T' ? optarg : tenant;
		file = option == 'f' ? optarg : file;
		if (option == 'o')
			r |= add_host(body, optarg);
		else if (option == 'H')
			r |= set_checked(body, "header", "--header", secret_header_check);
		else if (option == 'r')
			r |= set_checked(body, "aws_role", "--aws-role", aws_role_check);
		else if (option == 't')
			r |= set_ttl(body, optarg);
	}
	option_operands(&count);
	if (count > 1)
		usage_error("give one name; the value comes from standard input or --from-file, as "
			    "others can see a command line");

	const struct route route = route_to(option_operand(MISSING_NAME), tenant);

	r = r < 0 ? fail(err, -ENOMEM, "out of memory") : endpoint_find(&endpoint, NULL, err);
	r = r ?: add_value(body, file, err);
	r = r ?: api_ask(&api, "PUT", route.text, body, API_WAIT_MS, err);
	if (r == 0 && as_json)
		show_json(api.reply.document, false);
	else if (r == 0)
		say("stored %s, version %llu", json_text(api.reply.document, "name"),
		    json_count(api.reply.document, "version"));
	return r;
}

static struct date_text expiry_of(const json_t *secret)
{
	time_t when;

	if (text_parse_time(json_text(secret, "expires_at"), &when) < 0)
		return (struct date_text){ "never" };
	return when <= time(NULL) ? (struct date_text){ "expired" } :
				    text_duration(when - time(NULL));
}

static void print_row(const json_t *secret, int width)
{
	const json_t *rules = json_object_get(secret, "hosts");
	const char *name = json_text(secret, "name"), *role = json_text(secret, "aws_role");
	char hosts[HOSTS_SHOWN_SIZE] = "wherever a sandbox's rules put it";
	size_t len = 0;

	if (json_is_true(json_object_get(secret, "damaged"))) {
		show("%-*s  damaged: store it again, or remove it", width, name);
		return;
	}
	for (size_t i = 0; i < json_array_size(rules) && len < sizeof(hosts); i++)
		len += snprintf(hosts + len, sizeof(hosts) - len, "%s%s", i ? "; " : " for ",
				json_string_value(json_array_get(rules, i)) ?: "");
	show("%-*s  %7llu  %7s  %-8s  %s%s%s", width, name, json_count(secret, "version"),
	     expiry_of(secret).text,
	     json_is_true(json_object_get(secret, "managed")) ? "operator" : "tenant",
	     role[0] ? role : json_text(secret, "header"), hosts,
	     len >= sizeof(hosts) ? "..." : "");
}

static int list(int argc, char **argv, struct error *err)
{
	cleanup_json json_t *all = json_array();
	const char *tenant = NULL;
	size_t width = strlen("NAME");
	bool as_json = false;

	for (int option; (option = option_next(argc, argv));) {
		as_json |= option == 'j';
		tenant = option == 'T' ? optarg : tenant;
	}

	struct route route = route_to(NULL, tenant);
	int r = collection_list(&route, "secrets", all, err);

	if (r < 0)
		return r;
	if (as_json) {
		show_json(all, false);
		return 0;
	}
	for (size_t i = 0; i < json_array_size(all); i++)
		width = MAX(width,
			    strnlen(json_text(json_array_get(all, i), "name"), SECRET_NAME_SIZE));
	show("%-*s  VERSION  EXPIRES  OWNER     BINDING", (int)width, "NAME");
	for (size_t i = 0; i < json_array_size(all); i++)
		print_row(json_array_get(all, i), (int)width);
	return 0;
}

static int remove_secrets(int argc, char **argv, struct error *err)
{
	return collection_remove_command(argc, argv, MISSING_NAME, route_to, err);
}

const struct command command_secret_set = {
	.name = "secret set",
	.summary = "store a credential that sandboxes can use and never see",
	.help = "NAME [OPTION]...\n\n"
		"  --host RULE     where it may go, as for --allow; a new secret needs one or more\n"
		"  --header H      the request header that it goes in (Authorization)\n"
		"  --ttl TIME      it expires after this, such as 90m or 30d; or none\n"
		"  --aws-role ARN  sign requests as this role. The value is then\n"
		"                  ACCESS_KEY_ID:SECRET_ACCESS_KEY[:SESSION_TOKEN], which assumes it\n"
		"  --from-file F   the value's file, in place of standard input\n"
		"  --tenant T      store it for a tenant, who cannot change it; for an operator\n"
		"  --json          print all that the node says of it\n\n"
		"If the secret exists, what is left out stays, and running sandboxes get the new value.\n\n"
		"  kiln secret set GITHUB_TOKEN --host api.github.com --host github.com <token.txt\n" ENDPOINT_HELP,
	.options =
		(const struct option[]){
			{ "host", required_argument, NULL, 'o' },
			{ "header", required_argument, NULL, 'H' },
			{ "ttl", required_argument, NULL, 't' },
			{ "aws-role", required_argument, NULL, 'r' },
			{ "from-file", required_argument, NULL, 'f' },
			TENANT_OPTION,
			JSON_OPTION,
			OPTIONS_END,
		},
	.takes_operands = true,
	.run = set,
};

const struct command command_secret_ls = {
	.name = "secret ls",
	.summary = "list your tenant's secrets, without their values",
	.help = "[OPTION]...\n\n" TENANT_HELP
		"  --json          print an array with all that the node says of each\n\n"
		"  kiln secret ls\n" ENDPOINT_HELP,
	.options = (const struct option[]){ TENANT_OPTION, JSON_OPTION, OPTIONS_END },
	.run = list,
};

const struct command command_secret_rm = {
	.name = "secret rm",
	.summary = "delete secrets, also from under running sandboxes",
	.help = "[--tenant T] NAME...\n\n" TENANT_HELP "\n"
		"It goes on after one that is not found, and then exits with 1.\n\n"
		"  kiln secret rm GITHUB_TOKEN\n" ENDPOINT_HELP,
	.options = (const struct option[]){ TENANT_OPTION, OPTIONS_END },
	.takes_operands = true,
	.run = remove_secrets,
};
