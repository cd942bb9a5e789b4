/* `kiln policy check`, `apply`, `show` and `rm`. */
#include "cli/api/api.h"
#include "cli/api/route.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/local/files.h"
#include "cli/node/config_file.h"
#include "cli/policy/policy_text.h"
#include "cli/terminal/text.h"
#include "lib/msg/secret_msg.h"
#include "lib/policy/policy.h"

struct choice {
	const char *tenant, *sandbox;
	bool as_json;
	struct route route;
	struct error whose;
};

static void choose(int argc, char **argv, struct choice *c)
{
	*c = (struct choice){ .route = { "/v1/policy" }, .whose = { "the node" } };
	for (int option; (option = option_next(argc, argv));) {
		c->as_json |= option == 'j';
		c->tenant = option == 'T' ? optarg : c->tenant;
		c->sandbox = option == 's' ? optarg : c->sandbox;
	}
	c->sandbox = c->sandbox ? argument_id(c->sandbox) : NULL;
	if (c->tenant && c->sandbox)
		usage_error("give --tenant or --sandbox, not both");
	argument_tenant(&c->route, c->tenant);
	if (c->sandbox)
		c->route = route_of(c->sandbox, "/policy");
	if (c->tenant || c->sandbox)
		fail(&c->whose, 0, "the %s %s", c->tenant ? "tenant" : "sandbox",
		     c->tenant ?: c->sandbox);
}

static int check(int argc, char **argv, struct error *err)
{
	cleanup_buf struct buf text = {}, policy = BUF_INIT(POLICY_BYTES_MAX);
	struct choice c;

	choose(argc, argv, &c);

	const char *path = option_operand("name the file to check");
	int r = policy_text_read(path, &text, err);

	if (r == 0 && !c.as_json)
		show("%s has no mistakes.", strcmp(path, "-") == 0 ? "The input" : path);
	if (r < 0 || !c.as_json || (r = policy_compile(buf_span(&text), &policy, NULL, err)) < 0)
		return r;

	cleanup_json json_t *document = policy_json(buf_span(&policy));

	if (!document)
		return fail(err, -ENOMEM, "out of memory");
	show_json(document, false);
	return 0;
}

static int apply(int argc, char **argv, struct error *err)
{
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	cleanup_buf struct buf text = {};
	struct choice c;

	choose(argc, argv, &c);

	int r = policy_text_read(option_operand("name the policy's file"), &text, err);

	r = r ?: endpoint_find(&endpoint, NULL, err);
	r = r ?: api_upload_as(&api, "PUT", c.route.text, "application/yaml", err);
	if (r == 0 && text.len > 0)
		r = api_send(&api, buf_span(&text), err);
	r = r ?: api_send(&api, span_of(NULL, 0), err);
	while (r == 0 && !api.reply.complete)
		r = api_step(&api, NULL, 0, API_SANDBOX_MS, err);
	if (r == 0 && c.as_json)
		show_json(api.reply.document ?: json_null(), false);
	else if (r == 0)
		say("the policy is in force for %s", c.whose.text);
	return r;
}

static int print_policy(const json_t *level, struct error *err)
{
	const json_t *policy = json_object_get(level, "policy");
	const char *tenant = json_text(level, "tenant");
	struct span text = span_text(json_text(level, "text"));

	if (json_flag(level, "damaged"))
		return fail(err, -EIO,
			    "the stored policy is damaged, and allows nothing; apply it again");
	if (!json_is_object(policy))
		say("%s%s has no policy", tenant[0] ? "the tenant " : "the node", tenant);
	else if (text.len == 0)
		show_json(policy, false);
	else
		config_text_show(text);
	return 0;
}

static int show_policy(int argc, char **argv, struct error *err)
{
	cleanup_json json_t *level = NULL;
	struct endpoint endpoint;
	struct choice c;

	choose(argc, argv, &c);

	int r = endpoint_find(&endpoint, NULL, err);

	r = r ?: api_get(&endpoint, c.route.text, API_WAIT_MS, &level, err);
	if (r == 0 && c.as_json)
		show_json(level, false);
	return r < 0 || c.as_json ? r : print_policy(level, err);
}

static int remove_policy(int argc, char **argv, struct error *err)
{
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	struct choice c;

	choose(argc, argv, &c);

	int r = endpoint_find(&endpoint, NULL, err);

	r = r ?: api_ask(&api, "DELETE", c.route.text, NULL, API_WAIT_MS, err);
	if (r == 0)
		say("%s has no policy now", c.whose.text);
	return r;
}

const struct command command_policy_check = {
	.name = "policy check",
	.summary = "find the mistakes in a policy, without a node",
	.help = "FILE [--json]\n\n"
		"  --json          print the policy as kiln has read it\n\n"
		"Prints each mistake as FILE: line N: ..., and exits with 1 if there is any.\n"
		"- is standard input.\n"
		"\n  kiln policy check agent.yaml\n",
	.options = (const struct option[]){ JSON_OPTION, OPTIONS_END },
	.takes_operand = true,
	.run = check,
};

const struct command command_policy_apply = {
	.name = "policy apply",
	.summary = "put a policy in force for the node, a tenant or a sandbox",
	.help = "FILE [OPTION]...\n\n"
		"  --tenant T      replace this tenant's policy, and not the node's\n"
		"  --sandbox ID    add it to those that bind a sandbox, which can only narrow\n"
		"  --json          print what the node answers\n\n"
		"The node's and a tenant's need an operator. It also binds the sandboxes that run, and\n"
		"ends those that it would not have let start. After a mistake the old one stays.\n\n"
		"  kiln policy apply agent.yaml --tenant acme\n" ENDPOINT_HELP,
	.options = (const struct option[]){ TENANT_OPTION,
					    { "sandbox", required_argument, NULL, 's' },
					    JSON_OPTION,
					    OPTIONS_END },
	.takes_operand = true,
	.run = apply,
};

const struct command command_policy_show = {
	.name = "policy show",
	.summary = "print the node's policy, or a tenant's",
	.help = "[OPTION]...\n\n"
		"  --tenant T      this tenant's. Without it an operator gets the node's, and others\n"
		"                  their own tenant's\n"
		"  --json          print all that the node says of it\n"
		"\n  kiln policy show --tenant acme\n" ENDPOINT_HELP,
	.options = (const struct option[]){ TENANT_OPTION, JSON_OPTION, OPTIONS_END },
	.run = show_policy,
};

const struct command command_policy_rm = {
	.name = "policy rm",
	.summary = "remove the node's policy, or a tenant's",
	.help = "[--tenant T]\n\n"
		"  --tenant T      this tenant's, and not the node's\n\n"
		"It needs an operator.\n"
		"\n  kiln policy rm --tenant acme\n" ENDPOINT_HELP,
	.options = (const struct option[]){ TENANT_OPTION, OPTIONS_END },
	.run = remove_policy,
};
