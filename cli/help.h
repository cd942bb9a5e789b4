/* What the table of commands says of them: as a list, as a guess at a typo, and as a man page. */
#pragma once

#include <stdio.h>

#include "cli/command.h"

/* In main.c, in the order in which they are listed. NULL follows the last. */
extern const struct command *const commands[];

/* What follows the first word of the command's name if that is word, and else NULL. */
const char *name_after(const struct command *command, const char *word);
/*
 * The command that the words begin with, or NULL. *used counts the words of its name; and for NULL,
 * it is 1 if the first is a group's.
 */
const struct command *command_find(int count, char **words, int *used);
/* Makes `volume ls --profile P` of `--profile P volume ls`. */
void command_put_first(int count, char **words);

/* Lists the commands of a group, or all if that is NULL. */
void help_list(FILE *out, const char *group);
/* Says that there is no such command, in that group if it is not NULL, and what may have been meant. */
void help_unknown(const char *group, const char *word);
