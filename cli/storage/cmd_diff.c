#include "cli/argument.h"
#include "cli/command.h"
#include "cli/storage/diff.h"
#include "cli/terminal/text.h"

static int diff(int argc, char **argv, struct error *err)
{
	struct diff_order order = {};
	struct endpoint endpoint;

	for (int option; (option = option_next(argc, argv));) {
		order.with_ignored |= option == 'i';
		order.path = option == 'p' ? optarg : order.path;
	}
	order.id = argument_id(option_operand(MISSING_ID));

	int r = endpoint_find(&endpoint, NULL, err) ?: diff_write(&endpoint, &order, stdout, err);

	if (r == 0)
		say("no changes");
	return MIN(r, 0);
}

const struct command command_diff = {
	.name = "diff",
	.summary = "print what a sandbox has changed in its project, as a patch",
	.help = "[OPTION]... ID\n\n"
		"  --ignored    also show new files that .gitignore names\n"
		"  --path PATH  the layered volume that is there, if there are several\n\n"
		"This needs git. The sandbox wrote the changes, so read them before you apply them.\n\n"
		"  id=$(kiln create --project . --layer)\n"
		"  kiln exec \"$id\" -- make format\n"
		"  kiln diff \"$id\" >../changes.patch\n"
		"  git apply ../changes.patch\n" ENDPOINT_HELP,
	.options = (const struct option[]){ { "ignored", no_argument, NULL, 'i' },
					    { "path", required_argument, NULL, 'p' },
					    OPTIONS_END },
	.takes_operand = true,
	.run = diff,
};
