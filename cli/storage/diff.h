/* What a sandbox has changed in a volume's layer, as a patch. Nothing that it says is trusted. */
#pragma once

#include <stdio.h>

#include "cli/api/endpoint.h"

/* Of the changed files' old and new versions together. */
#define DIFF_BYTES_MAX GIB
#define DIFF_ENTRIES_MAX 100000

struct diff_order {
	const char *id;
	const char *path; /* where the volume is; NULL for /project, or else the only layered one */
	bool with_ignored;
};

/* Returns 1, 0 if the patch is empty, or an error. */
int diff_write(const struct endpoint *endpoint, const struct diff_order *order, FILE *out,
	       struct error *err);
