/* Shells' completion. Each script asks this program, so it never falls behind the commands. */
#include "cli/api/api.h"
#include "cli/api/profile.h"
#include "cli/api/route.h"
#include "cli/common_option.h"
#include "cli/help.h"
#include "cli/pki/pki_dir.h"

#define LIST_WAIT_MS 1500

static const char *const scripts[][2] = {
	{ "bash",
	  "_kiln() {\n"
	  "\tCOMPREPLY=($(\"${1/#\\~/$HOME}\" completion --of -- \"${COMP_WORDS[@]:1:COMP_CWORD}\"))\n"
	  "}\n"
	  "complete -o default -F _kiln kiln\n" },
	{ "zsh",
	  "#compdef kiln\n"
	  "_kiln() {\n"
	  "\tlocal -a found\n"
	  "\tfound=(${(f)\"$(${(Q)words[1]/#\\~/$HOME} completion --of -- \"${(@Q)words[2,CURRENT]}\")\"})\n"
	  "\tcompadd -a found || { compset -P '--*='; _files }\n"
	  "}\n"
	  "if [[ $funcstack[1] == _kiln ]]; then\n"
	  "\t_kiln \"$@\"\n"
	  "else\n"
	  "\t(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }\n"
	  "\tcompdef _kiln kiln\n"
	  "fi\n" },
	{ "fish", "function __kiln_ask\n"
		  "\tset -l words (commandline -opc)\n"
		  "\tset -l typed (commandline -ct)\n"
		  "\tset -l program (string replace -r '^~' $HOME -- $words[1])\n"
		  "\tset -g __kiln_found ($program completion --of -- $words[2..] \"$typed\")\n"
		  "\tset -q __kiln_found[1]\n"
		  "end\n"
		  "complete -c kiln -f -n __kiln_ask -a '$__kiln_found'\n" },
};

/* Their first operand is a sandbox's id. */
static const struct command *const sandbox_commands[] = {
	&command_checkpoint, &command_checkpoint_ls, &command_diff,    &command_exec,
	&command_export,     &command_fork,	     &command_forward, &command_kill,
	&command_logs,	     &command_network,	     &command_pause,   &command_resume,
	&command_rollback,   &command_shell,	     &command_timeout,
};

static void offer(const char *typed, const char *start, const char *rest, size_t len)
{
	static char last[ERROR_SIZE];
	char word[ERROR_SIZE];

	snprintf(word, sizeof(word), "%s%.*s", start, (int)len, rest);
	if (word[0] && strncmp(word, typed, strlen(typed)) == 0 && strcmp(word, last) != 0)
		puts(word);
	memcpy(last, word, sizeof(last));
}

static void offer_commands(const char *typed, const char *group)
{
	for (const struct command *const *at = commands; *at; at++) {
		const char *rest = group ? name_after(*at, group) : (*at)->name;

		if (rest)
			offer(typed, "", rest, strcspn(rest, " "));
	}
}

/* A shell puts them on its command line, so only what has an id's form is passed on. */
static void offer_ids(const char *typed)
{
	cleanup_json json_t *page = NULL;
	struct endpoint endpoint;
	struct error ignored;

	if (profile_apply(&ignored) < 0 || endpoint_find(&endpoint, NULL, &ignored) < 0 ||
	    api_get(&endpoint, ROUTE_SANDBOXES, LIST_WAIT_MS, &page, &ignored) < 0)
		return;

	const json_t *all = json_object_get(page, "sandboxes");

	for (size_t i = 0; i < json_array_size(all); i++) {
		const char *id = json_text(json_array_get(all, i), "id");

		if (route_is_id(span_text(id)))
			offer(typed, "", id, strlen(id));
	}
}

static void offer_profiles(const char *typed)
{
	cleanup_json json_t *file = NULL;
	char path[PATH_MAX];
	struct error ignored;
	const char *name;
	json_t *profile;

	offer(typed, "", PROFILE_DEV, strlen(PROFILE_DEV));
	if (profiles_read(&file, path, &ignored) < 0)
		return;
	json_object_foreach(json_object_get(file, "profiles"), name, profile)
		if (pki_name_valid(name))
			offer(typed, "", name, strlen(name));
}

static void offer_options(const char *typed, const struct command *command)
{
	char word[ERROR_SIZE];

	for (const struct option *o = command->options; o->name; o++)
		offer(typed, "--", o->name, strlen(o->name));
	for (const struct common_option *o = common_options; !command->needs_no_node && o->name;
	     o++) {
		snprintf(word, sizeof(word), "--%s", o->name);
		if (common_option_find(command, word))
			offer(typed, "", word, strlen(word));
	}
}

static bool takes_value(const struct command *command, const char *word)
{
	const char *letter = word[0] == '-' && word[1] && !word[2] ?
				     strchr(command->short_options ?: "", word[1]) :
				     NULL;

	for (const struct option *o = command->options; o->name; o++)
		if (strncmp(word, "--", 2) == 0 && strcmp(word + 2, o->name) == 0)
			return o->has_arg == required_argument;
	return letter && letter[1] == ':';
}

static bool takes_sandbox(const struct command *command)
{
	for (size_t i = 0; i < ARRAY_LEN(sandbox_commands); i++)
		if (sandbox_commands[i] == command)
			return true;
	return false;
}

/* Of the words after a command's name. It applies the options that say which node is meant. */
static void complete_arguments(const struct command *command, int count, char **words)
{
	const char *typed = words[count - 1];
	int operands = 0;

	for (int i = 0; i < count - 1; i++) {
		const struct common_option *common = common_option_find(command, words[i]);
		const char *word = words[i], *equals = strchr(word, '=');

		operands += word[0] != '-';
		/* The rest is a command line of the user's. */
		if (strcmp(word, "--") == 0 ||
		    (command->takes_words && operands > (command->takes_operand ? 1 : 0)))
			return;
		if (!equals && (common || takes_value(command, word))) {
			/* bash makes three words of --NAME=VALUE. */
			i += i + 2 < count && strcmp(words[i + 1], "=") == 0 ? 2 : 1;
			if (i == count - 1) {
				if (common && common->set == profile_pick)
					offer_profiles(typed);
				return;
			}
		}
		if (common && common->leads_to_node)
			common->set(equals ? equals + 1 : words[i]);
	}
	if (typed[0] == '-')
		offer_options(typed, command);
	else if (takes_sandbox(command) && (operands == 0 || command == &command_kill))
		offer_ids(typed);
	else if (operands == 0 &&
		 (command == &command_profile_use || command == &command_profile_rm))
		offer_profiles(typed);
}

/* The last word is the one being typed. */
static void complete(int count, char **words)
{
	bool of_help = count > 1 && strcmp(words[0], "help") == 0;
	int used;

	count -= of_help;
	words += of_help;

	int options = common_options_span(count, words);

	if (options == count) {
		if (count > 1 && strcmp(words[count - 2], "--profile") == 0)
			offer_profiles(words[count - 1]);
		return;
	}
	command_put_first(count - 1, words);

	const struct command *command = command_find(count - 1, words, &used);

	if (count - options <= 2 && used == count - options - 1)
		offer_commands(words[count - 1], used ? words[0] : NULL);
	if (command && !of_help)
		complete_arguments(command, count - used, words + used);
}

static int completion(int argc, char **argv, struct error *err)
{
	bool of_words = false;

	(void)err;
	while (option_next(argc, argv))
		of_words = true;
	if (of_words && optind < argc) {
		complete(argc - optind, argv + optind);
		return 0;
	}
	for (size_t i = 0; optind == argc - 1 && i < ARRAY_LEN(scripts); i++) {
		if (strcmp(argv[optind], scripts[i][0]) == 0) {
			fputs(scripts[i][1], stdout);
			return 0;
		}
	}
	usage_error("give one of bash, zsh and fish");
}

const struct command command_completion = {
	.name = "completion",
	.summary = "print a shell's script that completes commands, options and sandboxes' ids",
	.help = "bash|zsh|fish\n\n"
		"  --of -- WORD...  print what the last word could be, as the scripts ask\n\n"
		"  source <(kiln completion bash)\n"
		"  source <(kiln completion zsh)\n"
		"  kiln completion fish | source\n",
	.options = (const struct option[]){ { "of", no_argument, NULL, 'o' }, OPTIONS_END },
	.takes_words = true,
	.needs_no_node = true,
	.run = completion,
};
