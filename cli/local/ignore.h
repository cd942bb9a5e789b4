/* Asks git which paths of one work tree it would leave out. */
#pragma once

#include "cli/local/git.h"
#include "lib/text/json_bytes.h"

/* It starts as all zeros, and until it is opened it ignores nothing. */
struct ignore {
	struct git git;
	json_t *tracked; /* a set of paths, and of the directories above them */
};

int ignore_open(struct ignore *ignore, const struct git_place *place, struct error *err);
/* From now on, what the repository tracks is not ignored, whatever the rules say. */
int ignore_read_index(struct ignore *ignore, const struct git_place *place, struct error *err);
void ignore_done(struct ignore *ignore);

/*
 * Returns 1 if it is ignored, 0 or an error. The path starts at the top of the work tree, and is
 * taken for a directory if there is one. Each .gitignore above it must be in place.
 */
int ignore_check(struct ignore *ignore, const char *path, struct error *err);
