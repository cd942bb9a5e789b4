/* The `kiln` command, for the user's own machine. It trusts nothing that a node or a guest sends. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "cli/common_option.h"
#include "cli/help.h"
#include "lib/util.h"
#include "lib/version.h"

const struct command *const commands[] = {
	&command_run,
	&command_create,
	&command_ls,
	&command_exec,
	&command_shell,
	&command_cp,
	&command_diff,
	&command_logs,
	&command_timeout,
	&command_network,
	&command_kill,
	&command_pause,
	&command_resume,
	&command_checkpoint,
	&command_checkpoint_ls,
	&command_checkpoint_rm,
	&command_rollback,
	&command_fork,
	&command_export,
	&command_import,
	&command_df,
	&command_erase,
	&command_volume_create,
	&command_volume_ls,
	&command_volume_push,
	&command_volume_pull,
	&command_volume_rm,
	&command_template_import,
	&command_template_build,
	&command_template_add,
	&command_template_ls,
	&command_template_show,
	&command_template_set,
	&command_template_tag,
	&command_template_untag,
	&command_template_rm,
	&command_policy_check,
	&command_policy_apply,
	&command_policy_show,
	&command_policy_explain,
	&command_policy_rm,
	&command_secret_set,
	&command_secret_ls,
	&command_secret_rm,
	&command_approvals,
	&command_approve,
	&command_deny,
	&command_key_mint,
	&command_key_ls,
	&command_key_show,
	&command_key_revoke,
	&command_plan,
	&command_audit,
	&command_audit_verify,
	&command_trace,
	&command_mcp,
	&command_console,
	&command_tunnel,
	&command_forward,
	&command_status,
	&command_bench,
	&command_fleet_config,
	&command_fleet_status,
	&command_fleet_apply,
	&command_fleet_update,
	&command_fleet_retire,
	&command_dev_up,
	&command_dev_down,
	&command_dev_logs,
	&command_dev_env,
	&command_pki_init,
	&command_pki_issue,
	&command_pki_renew,
	&command_pki_revoke,
	&command_pki_list,
	&command_enroll,
	&command_config_check,
	&command_config_show,
	&command_config_apply,
	&command_config_set_ca,
	&command_node_logs,
	&command_node_selftest,
	&command_node_support_bundle,
	&command_node_make_key,
	&command_node_unlock,
	&command_node_change_key,
	&command_node_backup,
	&command_node_restore,
	&command_node_reboot,
	&command_node_poweroff,
	&command_node_drain,
	&command_node_update,
	&command_node_rollback,
	&command_update_sign,
	&command_update_show,
	&command_doctor,
	&command_profile_save,
	&command_profile_use,
	&command_profile_ls,
	&command_profile_rm,
	&command_completion,
	&command_man,
	NULL,
};

static bool asks_for_help(const char *word)
{
	return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

/* Otherwise the first file or socket that we open would be taken for input or output. */
static bool fill_standard_descriptors(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
			return false;
	}
	return true;
}

int main(int argc, char **argv)
{
	static char stderr_buffer[BUFSIZ];
	int used;

	if (!fill_standard_descriptors())
		return EXIT_FAILURE;
	/* A message is put together in pieces, and should leave in one write. */
	setvbuf(stderr, stderr_buffer, _IOLBF, sizeof(stderr_buffer));
	if (argc > 1 && (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "version") == 0)) {
		puts("kiln " KILN_VERSION);
		return EXIT_SUCCESS;
	}
	command_put_first(argc - 1, argv + 1);
	/* `kiln help COMMAND` is `kiln COMMAND --help`. */
	if (argc > 2 && strcmp(argv[1], "help") == 0) {
		memmove(argv + 1, argv + 2, (argc - 2) * sizeof(*argv));
		argv[argc - 1] = "--help";
		command_put_first(argc - 1, argv + 1);
	}

	const struct command *command = command_find(argc - 1, argv + 1, &used);

	if (command)
		return command_main(command, argc - used, argv + used);

	const char *group = used ? argv[1] : NULL, *word = argv[MIN(argc, 1 + used)];

	if (word && asks_for_help(word)) {
		help_list(stdout, group);
		return EXIT_SUCCESS;
	}
	if (word && common_options_span(argc - 1, argv + 1) == 0)
		help_unknown(group, word);
	else
		help_list(stderr, group);
	return EXIT_USAGE;
}
