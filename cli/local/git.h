/*
 * Runs the user's git. A repository may have come from anywhere, so whatever in its configuration
 * would have these commands run another is overridden: check-ignore, ls-files and rev-parse.
 */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "cli/local/temp_tree.h"
#include "lib/buf.h"
#include "lib/util.h"

#define GIT_WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })
/* The error of a git that is not installed. */
#define GIT_MISSING (-ENOPKG)

struct git_place {
	const char *dir;       /* absolute: the repository's own files; or NULL */
	const char *work_tree; /* or NULL */
	bool alone; /* without the user's and the system's configuration and attributes */
};

/* It starts as all zeros. */
struct git {
	pid_t pid;
	const char *verb;
	FILE *output; /* a socket, which is its input too */
	FILE *errors;
};

#define cleanup_git __attribute__((cleanup(git_done)))

/* input is a file for it to read in place of the socket, or -1. */
int git_start(struct git *git, const struct git_place *place, const char *const *words, int input,
	      struct error *err);
/* Waits for its end, once its output has ended. -ECHILD, with its own words, if it has failed. */
int git_finish(struct git *git, struct error *err);
/* Kills it if need be. */
void git_done(struct git *git);

/* A whole command, whose output is appended. */
int git_run(const struct git_place *place, const char *const *words, int input, struct buf *output,
	    struct error *err);

/* Makes the tree, as a repository that has nothing in it. */
int git_make_empty(struct temp_tree *tree, struct error *err);
