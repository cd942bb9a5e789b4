/*
 * Finding the files that a pattern names. A pattern is a path whose parts may be shell globs, or
 * "**" for any number of directories. A directory stands for all the files below it. Searches do
 * not go through links to directories, though a part that names one does.
 */
#pragma once

#include "lib/error.h"

#define MATCH_DEPTH_MAX 64
#define MATCH_ENTRIES_MAX 200000 /* directory entries looked at, for one pattern */

/* Gets each path, written as the pattern was. A negative errno stops the search. */
typedef int match_fn(const char *path, void *argument);

/* Relative patterns start at dir. Returns how many times found was called, or a negative errno. */
int match_files(int dir, const char *pattern, match_fn *found, void *argument, struct error *err);
