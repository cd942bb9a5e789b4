#include "cli/api/endpoint.h"
#include "cli/argument.h"
#include "cli/sandbox/run.h"

/* Not a login shell, whose /etc/profile would replace the template's PATH. */
static const char *const words[] = { "sh", "-c", "command -v bash >/dev/null && exec bash; exec sh",
				     NULL };

static int shell(int argc, char **argv, struct error *err)
{
	cleanup_run_order struct run_order order = run_order_new();

	for (int option; (option = option_next(argc, argv));) {
		if (run_order_option(&order, option, true, err) < 0)
			return -EINVAL;
	}
	order.sandbox = argument_id(option_operand(MISSING_ID));
	order.terminal = order.hangs_up = isatty(STDIN_FILENO);
	return run_order_finish(&order, words, err) ?: run_attended(&order, err);
}

const struct command command_shell = {
	.name = "shell",
	.summary = "open a shell in a sandbox",
	.help = "[OPTION]... ID\n\n" RUN_CONTEXT_HELP "\n"
		"The shell is bash, or else sh. The exit status is its own, or 125 if kiln failed.\n"
		"Enter, ~ and . hang up on one that no longer answers. If standard input is not a\n"
		"terminal, the shell reads it as a script. The sandbox still ends when its time is\n"
		"up; `kiln timeout` gives it more.\n\n"
		"  kiln shell \"$(kiln create --timeout 1h)\"\n"
		"  kiln shell --user root \"$id\" <setup.sh\n" ENDPOINT_HELP,
	.short_options = "e:",
	.options = (const struct option[]){ RUN_CONTEXT_OPTIONS, OPTIONS_END },
	.takes_operand = true,
	.failure_status = RUN_FAILED,
	.run = shell,
};
