#include "cli/api/asking.h"
#include "cli/api/collection.h"
#include "cli/argument.h"
#include "cli/command.h"
#include "cli/fleet/fleet.h"
#include "cli/storage/pull.h"
#include "cli/storage/push.h"
#include "cli/terminal/table.h"
#include "lib/config/units.h"
#include "lib/storage/volume.h"

#define MISSING_NAME "give a volume's name; `kiln volume ls` lists them"
#define SIZE_OPTION { "size", required_argument, NULL, 's' }

struct options {
	uint64_t size_bytes;
	bool all, quiet, as_json;
};

static struct options read_options(int argc, char **argv)
{
	struct options o = {};

	for (int option; (option = option_next(argc, argv));) {
		o.all |= option == 'a';
		o.quiet |= option == 'q';
		o.as_json |= option == 'j';
		if (option == 's' &&
		    (units_parse(UNITS_BYTES, optarg, &o.size_bytes) < 0 ||
		     o.size_bytes < VOLUME_BYTES_MIN || o.size_bytes > VOLUME_BYTES_MAX))
			usage_error("--size takes from %s to %s, such as 20G, not \"%s\"",
				    units_text(UNITS_BYTES, VOLUME_BYTES_MIN).text,
				    units_text(UNITS_BYTES, VOLUME_BYTES_MAX).text, optarg);
	}
	return o;
}

/* Returns the name. */
static const char *name_and_directory(const char **directory)
{
	const char *const *words =
		option_operand_pair("give a volume's name, and then a directory");

	*directory = words[1];
	return volume_name_argument(words[0]);
}

static int create(int argc, char **argv, struct error *err)
{
	struct options o = read_options(argc, argv);
	const char *name = volume_name_argument(option_operand("give the new volume a name"));
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	int r = endpoint_find(&endpoint, NULL, err);

	if (r < 0)
		return r;
	/* The other nodes must not have that name. */
	fleet_widen(&endpoint);
	r = volume_create(&api, name, o.size_bytes, err);
	if (r == 0 && o.as_json)
		show_json(api.reply.document, false);
	else if (r == 0)
		show("%s", name);
	return r;
}

static void print_table(const json_t *all)
{
	int width = table_width(all, "name", "NAME");

	show("%-*s        SIZE      STORED  GENERATION  WRITER", width, "NAME");
	for (size_t i = 0; i < json_array_size(all); i++) {
		const json_t *v = json_array_get(all, i);
		const char *writer = json_text(v, "writer"), *problem = json_text(v, "problem");

		show("%-*s  %10s  %10s  %10llu  %s%s%s", width, json_text(v, "name"),
		     table_amount(v, "size_bytes").text, table_amount(v, "stored_bytes").text,
		     json_count(v, "generation"), writer[0] ? writer : "-",
		     problem[0] ? "  damaged: " : "", problem);
	}
}

static int list(int argc, char **argv, struct error *err)
{
	struct options o = read_options(argc, argv);
	cleanup_json json_t *all = json_array();

	if (o.as_json && o.quiet)
		usage_error("give either --json or -q");

	int r = collection_list(&(struct route){ ROUTE_VOLUMES }, "volumes", all, err);

	if (r < 0)
		return r;
	collection_show(all, o.as_json, o.quiet, "name", print_table);
	return 0;
}

static int remove_volumes(int argc, char **argv, struct error *err)
{
	size_t count;

	read_options(argc, argv);
	option_operand(MISSING_NAME);

	const char *const *names = option_operands(&count);

	for (size_t i = 0; i < count; i++)
		volume_name_argument(names[i]);
	return collection_remove(&(struct route){ ROUTE_VOLUMES }, names, err);
}

static int push_directory(int argc, char **argv, struct error *err)
{
	struct options o = read_options(argc, argv);
	const char *directory;
	char root[PATH_MAX];
	struct push push = { .name = name_and_directory(&directory),
			     .root = root,
			     .all = o.all,
			     .size_bytes = o.size_bytes,
			     .quiet = o.quiet };
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	int r = push_find_root(directory, root, err) ?: endpoint_find(&endpoint, NULL, err);

	r = r ?: push_run(&push, &api, err);
	if (r == 0 && !push.changed && !o.quiet)
		say("nothing has changed; %s stays at generation %llu", push.name, push.generation);
	if (r == 0 && o.as_json) {
		cleanup_json json_t *totals = progress_json(&push.sent);

		json_object_update_new(totals, json_pack("{s:I,s:I}", "removed", push.removed,
							 "generation", push.generation));
		show_json(totals, false);
	}
	return r;
}

static int pull_directory(int argc, char **argv, struct error *err)
{
	struct options o = read_options(argc, argv);
	const char *directory, *name = name_and_directory(&directory);
	cleanup_pull struct pull pull = PULL_INIT(directory);
	struct endpoint endpoint;
	cleanup_api struct api api = API_INIT(&endpoint);
	struct tree_reader reader;
	int r = endpoint_find(&endpoint, NULL, err);

	/* So a wrong name leaves no directory behind. */
	r = r ?: api_ask(&api, "GET", volume_route(name, "").text, NULL, API_WAIT_MS, err);
	r = r ?: pull_open(&pull, err);
	progress_init(&pull.copy.progress, !o.quiet);
	tree_reader_init(&reader, TREE_PULL);
	r = r ?: volume_read_tree(&api, name, &reader, pull_take, &pull, err);
	tree_reader_done(&reader);
	return copy_conclude(&pull.copy, r, o.as_json);
}

const struct command command_volume_create = {
	.name = "volume create",
	.summary = "make a named disk that outlasts sandboxes",
	.help = "[OPTION]... NAME\n\n"
		"  --size S  what it can hold, all of which counts against your quota (default: 10G)\n"
		"  --json    print all that the node says of it, with its token\n\n"
		"  kiln volume create notes --size 1G\n"
		"  kiln run --volume notes:/notes -- sh -c 'date >>/notes/log'\n" ENDPOINT_HELP,
	.options = (const struct option[]){ SIZE_OPTION, JSON_OPTION, OPTIONS_END },
	.takes_operand = true,
	.run = create,
};

const struct command command_volume_ls = {
	.name = "volume ls",
	.summary = "list your tenant's volumes, newest first",
	.help = "[OPTION]...\n\n"
		"  -q, --quiet  print only their names\n"
		"  --json       print an array with all that the node says of each\n\n"
		"  kiln volume ls\n" ENDPOINT_HELP,
	.short_options = "q",
	.options = (const struct option[]){ QUIET_OPTION, JSON_OPTION, OPTIONS_END },
	.run = list,
};

const struct command command_volume_rm = {
	.name = "volume rm",
	.summary = "delete volumes, with all that is in them",
	.help = "NAME...\n\n"
		"It goes on after one that cannot be deleted, and then exits with 1.\n\n"
		"  kiln volume rm notes\n" ENDPOINT_HELP,
	.options = (const struct option[]){ OPTIONS_END },
	.takes_operands = true,
	.run = remove_volumes,
};

const struct command command_volume_push = {
	.name = "volume push",
	.summary = "make a volume hold just what a directory does",
	.help = "[OPTION]... NAME DIR\n\n"
		"  --all        also send .git, and what git would ignore; this needs no git\n"
		"  --label L    " LABEL_HELP
		"  --size S     first grow the volume to S, such as 20G\n"
		"  -q, --quiet  show neither progress nor what was sent\n"
		"  --json       print how much was sent, and the generation\n\n"
		"Only what has changed is sent, and WHAT IS NOT IN DIR IS REMOVED from the volume.\n"
		"Running sandboxes keep what they had. A push that fails changes nothing.\n\n"
		"  kiln volume push data ./data\n" ENDPOINT_HELP,
	.short_options = "q",
	.options = (const struct option[]){ { "all", no_argument, NULL, 'a' },
					    LABEL_OPTION,
					    SIZE_OPTION,
					    QUIET_OPTION,
					    JSON_OPTION,
					    OPTIONS_END },
	.takes_operands = true,
	.run = push_directory,
};

const struct command command_volume_pull = {
	.name = "volume pull",
	.summary = "copy what a volume holds into a directory",
	.help = "[OPTION]... NAME DIR\n\n"
		"  -q, --quiet  show no progress\n"
		"  --json       print how much was copied\n\n"
		"DIR is made if it is missing. Files in it are replaced, and none is removed. Nothing\n"
		"is written outside it, so pull what you distrust into a new one.\n\n"
		"  kiln volume pull notes ./notes\n" ENDPOINT_HELP,
	.short_options = "q",
	.options = (const struct option[]){ QUIET_OPTION, JSON_OPTION, OPTIONS_END },
	.takes_operands = true,
	.run = pull_directory,
};
