/* `kiln config check`, `show` and `set-ca`. */
#include "cli/api/api.h"
#include "cli/command.h"
#include "cli/node/config_file.h"
#include "cli/pki/pki_dir.h"
#include "cli/terminal/text.h"

static int config_check(int argc, char **argv, struct error *err)
{
	cleanup_buf struct buf text = CONFIG_TEXT_INIT;

	option_next(argc, argv);

	const char *path = option_operand("name the file to check");
	int r = config_file_check(path, &text, err);

	if (r < 0)
		return r;
	config_file_warn(path, buf_span(&text));
	show("%s has no mistakes. Whether it fits a node, `kiln config apply --dry-run` can tell.",
	     strcmp(path, "-") == 0 ? "The input" : path);
	return 0;
}

static int config_show(int argc, char **argv, struct error *err)
{
	cleanup_json json_t *answer = NULL;
	struct endpoint endpoint;
	const char *dir = NULL;

	while (option_next(argc, argv))
		dir = optarg;

	int r = endpoint_find(&endpoint, dir, err);

	r = r ?: api_get(&endpoint, "/v1/node/config", API_WAIT_MS, &answer, err);
	if (r < 0)
		return r;

	struct span text = span_text(json_text(answer, "config"));

	say("source: %s%s", json_text(answer, "source"),
	    json_flag(answer, "on_trial") ? "; it is on trial, and reverts unless confirmed" : "");
	config_text_show(text);
	return 0;
}

static int config_set_ca(int argc, char **argv, struct error *err)
{
	cleanup_cert_file struct cert_file cas = CERT_FILE_INIT;
	const char *given = NULL;
	struct pki_dir dir;

	while (option_next(argc, argv))
		given = optarg;

	const char *path = option_operand("name the configuration to change");

	if (strcmp(path, "-") == 0)
		usage_error("name a file, which is changed in place");

	int r = pki_dir_find(&dir, given, err);

	if (r < 0)
		return r;

	struct path source = pki_dir_path(&dir, PKI_CA);

	r = cert_file_read(&cas, source.text, err);
	if (r == -ENOENT)
		return fail(err, r, "there is no CA in %s; `kiln pki init%s` makes one", dir.path,
			    dir.option);
	r = r ?: config_file_set_ca(path, buf_span(&cas.pem), err);
	if (r < 0)
		return r;
	show("%s now trusts what is in %s. Next: boot a node with it, or", path, source.text);
	show("  kiln config apply %s%s", text_quoted(path).text, dir.option);
	return 0;
}

const struct command command_config_check = {
	.name = "config check",
	.summary = "find the mistakes in a node's configuration, without a node",
	.help = "FILE\n\n"
		"Prints each mistake as FILE: line N: ..., and exits with 1 if there is any.\n"
		"- is standard input.\n"
		"\n  kiln config check kiln.yaml\n",
	.options = (const struct option[]){ OPTIONS_END },
	.takes_operand = true,
	.run = config_check,
};

const struct command command_config_show = {
	.name = "config show",
	.summary = "print the configuration that a node has in force",
	.help = "[--dir D]\n\n" PKI_DIR_HELP "\n  kiln config show >kiln.yaml\n" ENDPOINT_HELP,
	.options = (const struct option[]){ PKI_DIR_OPTION, OPTIONS_END },
	.run = config_show,
};

const struct command command_config_set_ca = {
	.name = "config set-ca",
	.summary = "put your ca.pem in a configuration file",
	.help = "FILE [--dir D]\n\n" PKI_DIR_HELP "\n"
		"Sets or replaces the file's `ca`, and leaves its other lines as they are.\n"
		"\n  kiln config set-ca kiln.yaml\n",
	.options = (const struct option[]){ PKI_DIR_OPTION, OPTIONS_END },
	.takes_operand = true,
	.run = config_set_ca,
};
