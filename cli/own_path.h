/* Where this program is. */
#pragma once

#include <limits.h>

/* Absolute, with no link in it. Returns 0 or a negative errno. */
int own_path(char path[PATH_MAX]);
