#include "cli/api/endpoint.h"
#include "cli/command.h"
#include "cli/dev/qemu.h"
#include "cli/terminal/text.h"
#include "lib/util.h"

static int print_export(const char *name, const char *value, struct error *err)
{
	cleanup_free char *word = text_shell_word(value);

	if (!word)
		return fail(err, -ENOMEM, "out of memory");
	printf("export %s=%s\n", name, word);
	return 0;
}

static const struct dev_role *role_option(void)
{
	const struct dev_role *role = dev_role_find(optarg);

	if (!role)
		usage_error("--role takes " DEV_ROLES ", not \"%s\"", optarg);
	return role;
}

static int dev_env(int argc, char **argv, struct error *err)
{
	cleanup_dev_dir struct dev_dir dir = DEV_DIR_INIT;
	struct endpoint endpoint;
	const struct dev_role *role = NULL;
	const char *path = NULL;

	for (int option; (option = option_next(argc, argv));) {
		if (option == 'r')
			role = role_option();
		else
			path = optarg;
	}

	int r = dev_dir_open(&dir, path, false, err);

	r = r ?: endpoint_of_dev(&endpoint, &dir, err);
	if (r == 0 && role)
		r = endpoint_take_dev_role(&endpoint, &dir, role, err);
	r = r ?: print_export("KILN_URL", endpoint.url, err);
	r = r ?: print_export("KILN_CA", endpoint.ca, err);
	r = r ?: print_export("KILN_CERT", endpoint.cert, err);
	r = r ?: print_export("KILN_KEY", endpoint.key, err);
	/* A fleet would come before all of those. */
	if (r == 0 && (getenv("KILN_FLEET") || getenv("KILN_NODE")))
		puts("unset KILN_FLEET KILN_NODE");
	if (r == 0 && !qemu_running(&dir))
		say("the dev node is not running; `kiln dev up%s` starts it", dir.option);
	return r;
}

const struct command command_dev_env = {
	.name = "dev env",
	.summary = "print the variables that lead a client to the dev node",
	.help = "[--dir D] [--role R]\n\n" DEV_DIR_HELP
		"  --role R      operator (the default), approver or auditor: each is somebody else\n\n"
		"Prints `export` lines for KILN_URL, KILN_CA, KILN_CERT and KILN_KEY. Use it as:\n"
		"  eval \"$(kiln dev env)\"\n",
	.options = (const struct option[]){ DEV_DIR_OPTION,
					    { "role", required_argument, NULL, 'r' },
					    OPTIONS_END },
	.run = dev_env,
};
