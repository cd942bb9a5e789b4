/* Lists what a push of a directory is to hold. No link below it is followed. */
#pragma once

#include <sys/stat.h>

#include "cli/storage/inventory.h"

/*
 * root is absolute, with no link in it. Unless all, what git would ignore is left out, and so is
 * every .git. The inventory comes sorted.
 */
int survey(const char *root, bool all, struct inventory *inventory, struct error *err);

/* Sets the entry's type, mode, size and time. */
void survey_describe(const struct stat *st, struct tree_entry *entry);
