#include "cli/command.h"
#include "cli/dev/qemu.h"
#include "cli/terminal/text.h"
#include "lib/util.h"

#define PATIENCE_S 30

static int dev_down(int argc, char **argv, struct error *err)
{
	cleanup_dev_dir struct dev_dir dir = DEV_DIR_INIT;
	const char *path = NULL;

	while (option_next(argc, argv))
		path = optarg;

	int r = dev_dir_open(&dir, path, false, err);

	if (r < 0 && r != -ENOENT)
		return r;
	if (r == -ENOENT || !qemu_running(&dir)) {
		puts("The dev node is not running");
		return 0;
	}
	say("pressing the power button; QEMU is killed if the node is not off in %d s", PATIENCE_S);
	r = qemu_stop(&dir, PATIENCE_S, err);
	if (r == 0)
		puts("The dev node has stopped");
	return r;
}

const struct command command_dev_down = {
	.name = "dev down",
	.summary = "power the dev node off, keeping its state",
	.help = "[--dir D]\n\n" DEV_DIR_HELP "\n  kiln dev down\n",
	.options = (const struct option[]){ DEV_DIR_OPTION, OPTIONS_END },
	.run = dev_down,
};
