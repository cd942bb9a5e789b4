#include "cli/help.h"

#include "cli/common_option.h"
#include "cli/likeness.h"
#include "cli/terminal/colour.h"
#include "cli/terminal/text.h"
#include "lib/util.h"

#define NAME_SIZE 64

/* Each stands before the command that it names. */
static const char *const headings[][2] = {
	{ "run", "Sandboxes" },
	{ "pause", "Saving" },
	{ "volume create", "Volumes and templates" },
	{ "policy check", "Rules, secrets and records" },
	{ "mcp", "Agents, SDKs and browsers" },
	{ "status", "Nodes" },
	{ "doctor", "This machine" },
};

/* What other tools call them. */
static const char *const synonyms[][2] = {
	{ "list", "ls" },
	{ "ps", "ls" },
	{ "rm", "kill" },
	{ "stop", "kill" },
	{ "delete", "rm" },
	{ "remove", "rm" },
	{ "ssh", "shell" },
	{ "copy", "cp" },
	{ "start", "up" },
	{ "stop", "down" },
	{ "snapshot", "checkpoint" },
	{ "ls", "list" },
};

const char *name_after(const struct command *command, const char *word)
{
	size_t len = strcspn(command->name, " ");

	if (strlen(word) != len || strncmp(command->name, word, len) != 0)
		return NULL;
	return command->name + len + (command->name[len] == ' ');
}

const struct command *command_find(int count, char **words, int *used)
{
	const struct command *plain = NULL;

	*used = 0;
	for (const struct command *const *at = commands; count > 0 && *at; at++) {
		const char *rest = name_after(*at, words[0]);

		if (!rest)
			continue;
		if (rest[0] && count > 1 && strcmp(rest, words[1]) == 0) {
			*used = 2;
			return *at;
		}
		/* A group may be a command too, which takes whatever is not one of the group's. */
		plain = rest[0] ? plain : *at;
		*used = 1;
	}
	return plain;
}

void command_put_first(int count, char **words)
{
	int options = common_options_span(count, words), used;

	command_find(count - options, words + options, &used);
	/* A word that is no command is the one to complain of. */
	for (int i = 0; i < MAX(used, 1) && options + i < count; i++) {
		char *word = words[options + i];

		memmove(words + i + 1, words + i, options * sizeof(*words));
		words[i] = word;
	}
}

void help_list(FILE *out, const char *group)
{
	fprintf(out,
		"kiln runs untrusted code in warm microVMs.\n\n"
		"Usage: kiln COMMAND [OPTION]...\n%s",
		group ? "\n" : "");
	for (const struct command *const *at = commands; *at; at++) {
		for (size_t i = 0; !group && i < ARRAY_LEN(headings); i++) {
			if (strcmp(headings[i][0], (*at)->name) == 0) {
				fputc('\n', out);
				colour_put(out, COLOUR_BOLD, headings[i][1]);
				fputc('\n', out);
			}
		}
		if (!group || name_after(*at, group))
			fprintf(out, "  %-20s %s\n", (*at)->name, (*at)->summary);
	}
	fprintf(out,
		"\n`kiln COMMAND --help` describes one. `kiln --version` prints the release.\n");
}

void help_unknown(const char *group, const char *word)
{
	struct likeness like = { .word = word };
	char meant[NAME_SIZE] = "";

	for (const struct command *const *at = commands; *at; at++) {
		const char *name = (*at)->name, *rest = group ? name_after(*at, group) : name;
		char candidate[NAME_SIZE];

		if (group && !rest)
			continue;

		int len = (int)strcspn(rest, " ");

		snprintf(candidate, sizeof(candidate), "%.*s", len, rest);
		likeness_try(&like, candidate);
		for (size_t i = 0; i < ARRAY_LEN(synonyms); i++)
			if (strcmp(synonyms[i][0], word) == 0 && strcmp(synonyms[i][1], rest) == 0)
				like = (struct likeness){ word, candidate, 0 };
		if (like.best == candidate) {
			snprintf(meant, sizeof(meant), "%.*s", (int)(rest - name) + len, name);
			like.best = meant;
		}
	}
	say("unknown command \"%s\"%s%s%s", word, meant[0] ? "; did you mean `kiln " : "", meant,
	    meant[0] ? "`?" : "");
	if (!meant[0])
		help_list(stderr, group);
}
