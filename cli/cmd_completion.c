/* Shells' completion. Each script asks this program, so it never falls behind the commands. */
#include "cli/api.h"
#include "cli/common_option.h"
#include "cli/help.h"
#include "cli/profile.h"
#include "cli/route.h"

#define LIST_WAIT_MS 1500

static const char *const scripts[][2] = {
	{ "bash",
	  "_kiln() {\n"
	  "\tmapfile -t COMPREPLY < <(\"$1\" completion --of -- \"${COMP_WORDS[@]:1:COMP_CWORD}\")\n"
	  "}\n"
	  "complete -o default -F _kiln kiln\n" },
	{ "zsh",
	  "#compdef kiln\n"
	  "_kiln() {\n"
	  "\tlocal -a found\n"
	  "\tfound=(${(f)\"$(kiln completion --of -- \"${(@)words[2,CURRENT]}\")\"})\n"
	  "\tcompadd -a found || _files\n"
	  "}\n"
	  "if [[ $funcstack[1] == _kiln ]]; then _kiln \"$@\"; else compdef _kiln kiln; fi\n" },
	{ "fish",
	  "function __kiln_words\n"
	  "\tset -l typed (commandline -ct)\n"
	  "\tkiln completion --of -- (commandline -opc)[2..] \"$typed\"\n"
	  "end\n"
	  "complete -c kiln -f -n 'count (__kiln_words) >/dev/null' -a '(__kiln_words)'\n" },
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

/* By its line of usage. */
static bool takes_sandbox(const struct command *command)
{
	const char *id = strstr(command->help, " ID");

	return id && id < strchr(command->help, '\n') && !strstr(command->summary, "key") &&
	       !strstr(command->summary, "approv");
}

/* Applies those that say which node is meant. Returns whether the last word is the value of one. */
static bool take_common_options(const struct command *command, int count, char **words)
{
	for (int i = 0; i < count - 1; i++) {
		const struct common_option *option = common_option_find(command, words[i]);
		const char *equals = strchr(words[i], '=');

		if (!option)
			continue;
		/* bash makes three words of --NAME=VALUE. */
		if (!equals)
			i += i + 2 < count && strcmp(words[i + 1], "=") == 0 ? 2 : 1;
		if (i == count - 1)
			return true;
		if (option->leads_to_node)
			option->set(equals ? equals + 1 : words[i]);
	}
	return false;
}

/* The last word is the one being typed. */
static void complete(int count, char **words)
{
	const char *typed = words[count - 1];
	int used;
	const struct command *command = command_find(count - 1, words, &used);

	if (count <= 2 && used == count - 1)
		offer_commands(typed, used ? words[0] : NULL);
	for (int i = 0; i < count - 1; i++)
		if (strcmp(words[i], "--") == 0)
			return;
	if (!command || takes_value(command, words[count - 2]) ||
	    take_common_options(command, count, words))
		return;
	for (const struct option *o = command->options; typed[0] == '-' && o->name; o++)
		offer(typed, "--", o->name, strlen(o->name));
	if (typed[0] != '-' && takes_sandbox(command))
		offer_ids(typed);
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
		"  kiln completion fish | source\n",
	.options = (const struct option[]){ { "of", no_argument, NULL, 'o' }, OPTIONS_END },
	.takes_words = true,
	.needs_no_node = true,
	.run = completion,
};
