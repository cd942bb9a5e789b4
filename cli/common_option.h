/* The options that every command takes, unless it has a use of its own for the name. */
#pragma once

#include "cli/command.h"

struct common_option {
	const char *name;
	void (*set)(const char *value);
	bool leads_to_node;
};

/* The last has no name. */
extern const struct common_option common_options[];

/* The one that --NAME or --NAME=VALUE is for that command, or NULL. */
const struct common_option *common_option_find(const struct command *command, const char *word);

/* How many of the first words are such options and their values. */
int common_options_span(int count, char *const *words);
