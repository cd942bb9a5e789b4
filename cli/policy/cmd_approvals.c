#include "cli/api/api.h"
#include "cli/api/collection.h"
#include "cli/api/profile.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/policy/approval_text.h"
#include "cli/terminal/text.h"
#include "lib/msg/approval_msg.h"
#include "lib/msg/secret_msg.h"

#define ROUTE_APPROVALS "/v1/approvals"

static struct route route_to(const char *id, const char *rest)
{
	if (!approval_id_is_sound(id))
		usage_error("\"%s\" is not an approval's id; `kiln approvals` lists them", id);
	return route_named(ROUTE_APPROVALS, id, rest);
}

static int print(const json_t *approval, struct error *err)
{
	int r = approval_put(stdout, approval);

	return r < 0 ? fail(err, r, "out of memory: this approval is not shown whole") : 0;
}

static int ask_for_one(const char *method, const struct route *route, const json_t *body,
		       bool as_json, struct error *err)
{
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	int r = endpoint_find(&endpoint, NULL, err) ?:
			api_ask(&api, method, route->text, body, API_WAIT_MS, err);

	if (r < 0 || !as_json)
		return r ?: print(api.reply.document, err);
	show_json(api.reply.document, false);
	return 0;
}

static int list(int argc, char **argv, struct error *err)
{
	struct route route = { ROUTE_APPROVALS };
	cleanup_json json_t *all = json_array();
	bool as_json = false, quiet = false, closed_too = false;
	const char *tenant = NULL;

	for (int option; (option = option_next(argc, argv));) {
		as_json |= option == 'j';
		quiet |= option == 'q';
		closed_too |= option == 'a';
		tenant = option == 'T' ? optarg : tenant;
	}

	const char *id = option_operand(NULL);

	if (id && (quiet || closed_too || tenant))
		usage_error("--all, --tenant and --quiet are for the list, and not for one id");
	if (id) {
		route = route_to(id, "");
		return ask_for_one("GET", &route, NULL, as_json, err);
	}
	argument_tenant(&route, tenant);
	if (route_add(&route, "all", closed_too ? "true" : NULL) < 0)
		return fail(err, -ENOMEM, "out of memory");

	int r = collection_list(&route, "approvals", all, err);

	if (r == 0 && (as_json || quiet))
		collection_show(all, as_json, quiet && !as_json, "id", NULL);
	else if (r == 0 && json_array_size(all) == 0)
		say("nothing waits for approval");
	for (size_t i = 0; r == 0 && !as_json && !quiet && i < json_array_size(all); i++) {
		if (i > 0)
			putchar('\n');
		r = print(json_array_get(all, i), err);
	}
	return r;
}

static int answer(int argc, char **argv, const char *verb, struct error *err)
{
	cleanup_json json_t *body = json_object();
	bool as_json = false;

	for (int option; (option = option_next(argc, argv));) {
		as_json |= option == 'j';
		if (option == 'm' && strlen(optarg) >= APPROVAL_COMMENT_SIZE)
			usage_error("--comment: it is over %d bytes", APPROVAL_COMMENT_SIZE - 1);
		if (option == 'm' &&
		    json_object_set_new(body, "comment", argument_text(optarg)) < 0)
			return fail(err, -ENOMEM, "out of memory");
	}

	const struct route route = route_to(
		option_operand("give an approval's id, which `kiln approvals` lists"), verb);

	return ask_for_one("POST", &route, body, as_json, err);
}

static int approve(int argc, char **argv, struct error *err)
{
	return answer(argc, argv, "/approve", err);
}

static int deny(int argc, char **argv, struct error *err)
{
	return answer(argc, argv, "/deny", err);
}

const struct command command_approvals = {
	.name = "approvals",
	.summary = "show what waits for an approver, exactly",
	.help = "[ID] [OPTION]...\n\n"
		"  --all         also those that have been answered, or have expired\n"
		"  --tenant T    only that tenant's; an operator otherwise sees all\n"
		"  -q, --quiet   print only their ids\n"
		"  --json        print all that the node says of each\n\n"
		"It needs an approver's or an operator's certificate. \"|\" starts a further line of a\n"
		"text, \"+\" goes on with a long one, and <U+001B> is a character that would not show.\n\n"
		"  kiln approvals\n" ENDPOINT_HELP,
	.short_options = "q",
	.options = (const struct option[]){ { "all", no_argument, NULL, 'a' },
					    { "tenant", required_argument, NULL, 'T' },
					    QUIET_OPTION,
					    JSON_OPTION,
					    OPTIONS_END },
	.takes_operand = true,
	.run = list,
};

#define ANSWER_HELP                                                                          \
	"ID [OPTION]...\n\n"                                                                 \
	"  --comment TEXT  for the audit log; after a denial the asker sees it\n"            \
	"  --json          print all that the node says of it\n\n"                           \
	"Nobody answers their own request, or one in a sandbox that they made. A dev node\n" \
	"has somebody else to do it: --profile " PROFILE_DEV_APPROVER ".\n\n"

static const struct option answer_options[] = {
	{ "comment", required_argument, NULL, 'm' },
	JSON_OPTION,
	OPTIONS_END,
};

const struct command command_approve = {
	.name = "approve",
	.summary = "let a held action go ahead, once",
	.help = ANSWER_HELP "  kiln approve kiln5f0c2a91d7e4\n" ENDPOINT_HELP,
	.options = answer_options,
	.takes_operand = true,
	.run = approve,
};

const struct command command_deny = {
	.name = "deny",
	.summary = "refuse a held action",
	.help = ANSWER_HELP
	"  kiln deny kiln5f0c2a91d7e4 --comment 'open a pull request'\n" ENDPOINT_HELP,
	.options = answer_options,
	.takes_operand = true,
	.run = deny,
};
