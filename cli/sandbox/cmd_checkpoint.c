/* `kiln checkpoint`, its `ls` and `rm`, and `kiln rollback`. */
#include "cli/api/api.h"
#include "cli/api/collection.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/terminal/table.h"

static int make(int argc, char **argv, struct error *err)
{
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	bool as_json = false, disk_only = false;
	const char *name = NULL;

	for (int option; (option = option_next(argc, argv));) {
		as_json |= option == 'j';
		disk_only |= option == 'D';
		name = option == 'n' ? argument_name(optarg) : name;
	}

	const char *id = argument_id(option_operand(MISSING_ID));
	int r = endpoint_find(&endpoint, NULL, err);

	r = r	  ?:
		    api_change(&api, "POST", route_of(id, "/checkpoints").text,
			       json_pack("{s:s*,s:b}", "name", name, "disk_only", disk_only), err);
	return r ?: api_show_id(api.reply.document, as_json, err);
}

static void print_table(const json_t *all)
{
	int id_width = table_width(all, "id", "ID"), width = table_width(all, "name", "NAME");
	int sandbox_width = table_width(all, "sandbox", "SANDBOX");

	show("%-*s  %-*s  %-*s     AGE      STORED  HOLDS", id_width, "ID", width, "NAME",
	     sandbox_width, "SANDBOX");
	for (size_t i = 0; i < json_array_size(all); i++) {
		const json_t *c = json_array_get(all, i);
		const char *name = json_text(c, "name"), *problem = json_text(c, "problem");
		const char *holds = json_flag(c, "disk_only") ? "disk" : "memory, disk";

		show("%-*s  %-*s  %-*s  %6s  %10s  %s%s", id_width, json_text(c, "id"), width,
		     name[0] ? name : "-", sandbox_width, json_text(c, "sandbox"),
		     table_distance(c, "created_at", -1).text, table_amount(c, "stored_bytes").text,
		     problem[0] ? "damaged: " : holds, problem);
	}
}

static int list(int argc, char **argv, struct error *err)
{
	struct route route = { ROUTE_CHECKPOINTS };
	cleanup_json json_t *all = json_array();
	bool as_json = false, quiet = false;

	for (int option; (option = option_next(argc, argv));) {
		as_json |= option == 'j';
		quiet |= option == 'q';
	}
	if (as_json && quiet)
		usage_error("give either --json or -q");

	const char *id = option_operand(NULL);
	int r = route_add(&route, "sandbox", id ? argument_id(id) : NULL);

	r = r < 0 ? fail(err, r, "out of memory") :
		    collection_list(&route, "checkpoints", all, err);
	if (r < 0)
		return r;
	collection_show(all, as_json, quiet, "id", print_table);
	return 0;
}

static int remove_checkpoints(int argc, char **argv, struct error *err)
{
	size_t count;

	option_next(argc, argv);
	option_operand("give a checkpoint's name or id, which `kiln checkpoint ls` lists");

	const char *const *names = option_operands(&count);

	for (size_t i = 0; i < count; i++)
		argument_name(names[i]);
	return collection_remove(&(struct route){ ROUTE_CHECKPOINTS }, names, err);
}

static int roll_back(int argc, char **argv, struct error *err)
{
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	bool as_json = false;

	while (option_next(argc, argv))
		as_json = true;

	const char *const *words = option_operand_pair(
		"give a sandbox's id, and the name or id of one of its checkpoints");
	const char *id = argument_id(words[0]), *name = argument_name(words[1]);
	int r = endpoint_find(&endpoint, NULL, err);

	r = r	  ?:
		    api_change(&api, "POST", route_of(id, "/rollback").text,
			       json_pack("{s:s}", "checkpoint", name), err);
	if (r < 0)
		return r;
	if (as_json)
		show_json(api.reply.document, false);
	else
		show("%s is back at %s, and is %s", id, name,
		     json_text(api.reply.document, "state"));
	return 0;
}

const struct command command_checkpoint = {
	.name = "checkpoint",
	.summary = "save a sandbox as it is now, and print the checkpoint's id",
	.help = "[OPTION]... ID\n\n"
		"  --name NAME  to use in place of its id\n"
		"  --disk-only  keep only its files; whatever starts from it is booted\n"
		"  --json       print all that the node says of it\n\n"
		"The sandbox runs on. The checkpoint lasts until `kiln checkpoint rm`, also without\n"
		"the sandbox, and `kiln checkpoint ls` lists it.\n\n"
		"  kiln checkpoint \"$id\" --name clean\n"
		"  kiln rollback \"$id\" clean\n"
		"  kiln create -t clean\n" ENDPOINT_HELP,
	.options = (const struct option[]){ { "name", required_argument, NULL, 'n' },
					    { "disk-only", no_argument, NULL, 'D' },
					    JSON_OPTION,
					    OPTIONS_END },
	.takes_operand = true,
	.run = make,
};

const struct command command_checkpoint_ls = {
	.name = "checkpoint ls",
	.summary = "list your tenant's checkpoints, or one sandbox's, newest first",
	.help = "[OPTION]... [ID]\n\n"
		"  -q, --quiet  print only their ids\n"
		"  --json       print an array with all that the node says of each\n\n"
		"  kiln checkpoint ls \"$id\"\n" ENDPOINT_HELP,
	.short_options = "q",
	.options = (const struct option[]){ QUIET_OPTION, JSON_OPTION, OPTIONS_END },
	.takes_operand = true,
	.run = list,
};

const struct command command_checkpoint_rm = {
	.name = "checkpoint rm",
	.summary = "remove checkpoints; what was started from them is unharmed",
	.help = "CHECKPOINT...\n\n"
		"It goes on after one that is not found, and then exits with 1.\n\n"
		"  kiln checkpoint ls -q \"$id\" | xargs -r kiln checkpoint rm\n" ENDPOINT_HELP,
	.options = (const struct option[]){ OPTIONS_END },
	.takes_operands = true,
	.run = remove_checkpoints,
};

const struct command command_rollback = {
	.name = "rollback",
	.summary = "put a sandbox back to one of its checkpoints",
	.help = "[--json] ID CHECKPOINT\n\n"
		"  --json  print all that the node says of the sandbox\n\n"
		"It keeps its id, and loses all that has happened in it since. The checkpoint stays.\n\n"
		"  kiln rollback \"$id\" clean\n" ENDPOINT_HELP,
	.options = (const struct option[]){ JSON_OPTION, OPTIONS_END },
	.takes_operands = true,
	.run = roll_back,
};
