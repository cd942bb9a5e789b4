/* The names in a directory, in order. */
#pragma once

#include <dirent.h>

#include "lib/buf.h"

struct names {
	const char **sorted;
	size_t count;
	struct buf text;
};

#define cleanup_names __attribute__((cleanup(names_done)))

/* n starts as zeros. Returns 0; -E2BIG if there are more than max; or another negative errno. */
int names_read(struct names *n, DIR *dir, size_t max);
void names_done(struct names *n);
