/* Stands in for `kiln dev`, which runs QEMU and Linux images, in a client for another system. */
#include <errno.h>

#include "cli/command.h"
#include "cli/dev/dev_doctor.h"

#define NO_DEV "a dev node needs x86-64 Linux"

static int refuse(int argc, char **argv, struct error *err)
{
	(void)argc, (void)argv;
	return fail(err, -ENOTSUP, NO_DEV "; name a node elsewhere with KILN_URL");
}

#define ABSENT(word)                                         \
	{ .name = "dev " word,                               \
	  .summary = "not in this build: " NO_DEV,           \
	  .help = "\n",                                      \
	  .options = (const struct option[]){ OPTIONS_END }, \
	  .run = refuse }

const struct command command_dev_up = ABSENT("up");
const struct command command_dev_down = ABSENT("down");
const struct command command_dev_logs = ABSENT("logs");
const struct command command_dev_env = ABSENT("env");

void dev_doctor(struct findings *f, bool node_runs)
{
	(void)node_runs;
	findings_add(f, DOUBTFUL, "dev", NO_DEV);
}
