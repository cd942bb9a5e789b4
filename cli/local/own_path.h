/* Where this program is. */
#pragma once

#include <limits.h>

/* Absolute, with no link in it. Returns 0 or a negative errno. */
int own_path(char path[PATH_MAX]);
/*
 * Likewise, a path by which to start it again. On Linux that is this very program, even once an
 * upgrade has replaced or removed its file.
 */
int own_path_to_run(char path[PATH_MAX]);
