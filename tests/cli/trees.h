/* Trees of files for the tests of volumes: made by a shell or at random, and described as text. */
#pragma once

#include "cli/storage/inventory.h"

/* Runs a formatted shell command, which must succeed. git has an identity there. */
void sh(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Fills a new directory with a few files, links and directories, whose names are odd and recur. */
void tree_at_random(const char *path, int depth);

/* The paths, each followed by "/" if it is a directory and then by a space, until the next call. */
const char *paths_of(const struct inventory *inventory);
