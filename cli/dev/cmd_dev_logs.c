#include <fcntl.h>
#include <poll.h>

#include "cli/command.h"
#include "cli/dev/console.h"
#include "cli/dev/qemu.h"
#include "cli/terminal/text.h"
#include "lib/util.h"

#define CHECK_EVERY_MS 100

static int dev_logs(int argc, char **argv, struct error *err)
{
	cleanup_dev_dir struct dev_dir dir = DEV_DIR_INIT;
	const char *path = NULL;
	bool follow = false;

	for (int option; (option = option_next(argc, argv));) {
		if (option == 'd')
			path = optarg;
		else
			follow = true;
	}

	int r = dev_dir_open(&dir, path, false, err);

	if (r < 0)
		return r;

	cleanup_console struct console console =
		CONSOLE_INIT(openat(dir.fd, DEV_CONSOLE, O_RDONLY | O_CLOEXEC));

	if (console.fd < 0)
		return fail(err, -errno,
			    "cannot read %s/" DEV_CONSOLE ": %m; `kiln dev up%s` makes it",
			    dir.path, dir.option);
	for (;;) {
		bool finished = !follow || !qemu_running(&dir);
		struct pollfd reader_gone = { .fd = STDOUT_FILENO };
		struct span line;

		while (console_next(&console, finished, &line)) {
			text_put_harmless(stdout, line);
			putchar('\n');
		}
		if (finished || fflush(stdout) != 0 || poll(&reader_gone, 1, CHECK_EVERY_MS) > 0)
			return 0;
	}
}

const struct command command_dev_logs = {
	.name = "dev logs",
	.summary = "print the dev node's console",
	.help = "[--dir D] [--follow]\n\n" DEV_DIR_HELP
		"  -f, --follow  go on printing until the node stops\n"
		"\n  kiln dev logs | tail\n",
	.short_options = "f",
	.options = (const struct option[]){ DEV_DIR_OPTION,
					    { "follow", no_argument, NULL, 'f' },
					    OPTIONS_END },
	.run = dev_logs,
};
