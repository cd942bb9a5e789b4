/* The commands of `kiln`, each in a cmd_*.c of its own, and how they read their options. */
#pragma once

#include <getopt.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/error.h"

#define EXIT_USAGE 2

struct command {
	const char *name; /* one word, or a group and a word */
	const char *summary;
	const char *help; /* from the word after the name in the usage line */
	const char *short_options;
	const struct option *options; /* ends with OPTIONS_END */
	bool takes_words;	      /* after the options */
	bool takes_operand;	      /* one word, anywhere among the options and ahead of those */
	bool takes_operands;	      /* any number, likewise */
	bool needs_no_node;	      /* so no profile is applied */
	int failure_status; /* for all of its own failures; 0 means EXIT_FAILURE and EXIT_USAGE */
	/* Returns the exit status, or a negative errno and a message. */
	int (*run)(int argc, char **argv, struct error *err);
};

#define OPTIONS_END                         \
	{ "help", no_argument, NULL, 'h' }, \
	{                                   \
	}

extern const struct command command_config_apply, command_config_check, command_config_set_ca,
	command_config_show, command_dev_down, command_dev_env, command_dev_logs, command_dev_up,
	command_enroll, command_node_logs, command_node_poweroff, command_node_reboot,
	command_node_selftest, command_node_support_bundle, command_pki_init, command_pki_issue,
	command_pki_list, command_pki_renew, command_pki_revoke, command_run, command_status;

extern const struct command command_cp, command_create, command_exec, command_forward, command_kill,
	command_logs, command_ls, command_network, command_shell, command_timeout, command_tunnel;

extern const struct command command_checkpoint, command_checkpoint_ls, command_checkpoint_rm,
	command_df, command_erase, command_export, command_fork, command_import, command_pause,
	command_resume, command_rollback;

extern const struct command command_secret_ls, command_secret_rm, command_secret_set;

extern const struct command command_policy_apply, command_policy_check, command_policy_explain,
	command_policy_rm, command_policy_show;

extern const struct command command_diff, command_volume_create, command_volume_ls,
	command_volume_pull, command_volume_push, command_volume_rm;

extern const struct command command_template_add, command_template_build, command_template_import,
	command_template_ls, command_template_rm, command_template_set, command_template_show,
	command_template_tag, command_template_untag;

extern const struct command command_approvals, command_approve, command_deny;
extern const struct command command_key_ls, command_key_mint, command_key_revoke, command_key_show,
	command_plan;

extern const struct command command_audit, command_audit_verify, command_trace;

extern const struct command command_bench, command_console, command_mcp;

extern const struct command command_node_drain, command_node_rollback, command_node_update,
	command_update_show, command_update_sign;

extern const struct command command_node_change_key, command_node_make_key, command_node_unlock;

extern const struct command command_fleet_config;
extern const struct command command_fleet_apply, command_fleet_retire, command_fleet_status,
	command_fleet_update, command_node_backup, command_node_restore;

extern const struct command command_completion, command_doctor, command_man, command_profile_ls,
	command_profile_rm, command_profile_save, command_profile_use;

/* Runs the command. argv[0] is the last word of its name. Returns the exit status. */
int command_main(const struct command *command, int argc, char **argv);

/*
 * The running command's next option, with its value in optarg, or 0 after the last, with optind at
 * the first other word. Exits after --help, and after a mistake. After the last it applies the profile.
 */
int option_next(int argc, char **argv);
/* optarg as a whole number. Exits if it is none, or is out of range. */
uint32_t option_number(const char *name, uint32_t min, uint32_t max);
/* optarg as seconds, or a time with its unit. Exits likewise. */
uint32_t option_seconds(const char *name, uint32_t min_s, uint32_t max_s);
/* For --wait, whose time is optional: it may follow after "=" or as the next word. */
uint32_t option_wait_s(int argc, char **argv);
/* After the last option. If there is none: NULL, or an exit if missing says what to give. */
const char *option_operand(const char *missing);
/* Likewise, all of them. NULL follows the last. */
const char *const *option_operands(size_t *count);
/* Likewise, exactly two; or else an exit, with wanted as its message. */
const char *const *option_operand_pair(const char *wanted);

#define WAIT_OPTION { "wait", optional_argument, NULL, 'w' }

/* Reports a mistake on the command line, and exits. */
_Noreturn void usage_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
