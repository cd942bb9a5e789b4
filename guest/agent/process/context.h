/* Who a command runs as, where, and with what environment. */
#pragma once

#include "guest/agent/process/account.h"

#define CONTEXT_ENV_MAX (3 * AGENT_STRINGS_MAX + 16 * KIB)

struct charter;

struct context {
	struct account account;
	char cwd[PATH_MAX]; /* absolute; it exists */
	bool cwd_for_all;   /* the template names one, so another user does not start at home */
	struct buf env;	    /* strings: the template's, the sandbox's, then the request's */
	const struct charter *charter; /* borrowed; NULL unless a policy sets terms */
};

#define CONTEXT_INIT ((struct context){ .env = BUF_INIT(CONTEXT_ENV_MAX) })

/*
 * Fills c from a SETUP or CONTEXT message, with what that leaves empty taken from defaults, or with
 * none from root's account. A directory that is missing is made.
 */
int context_set(struct context *c, const struct agent_msg *m, const struct context *defaults,
		struct error *err);
/* Moves to that directory, and makes it if it is missing. */
int context_set_cwd(struct context *c, const char *cwd, struct error *err);
void context_done(struct context *c);
/* Adds variables. Those that were replaced already are dropped first. Returns 0 or -errno. */
int context_add_env(struct context *c, struct span env);
/* Where the variables that name the sandbox still have the old id, gives them the new. 0 or -errno. */
int context_rename(struct context *c, const char *old_id, const char *new_id);
/* Changes to a directory that exists. "~" is the account's home. */
int context_enter(struct context *c, const char *cwd, struct error *err);

/*
 * A command's whole environment as strings: PATH, the account's variables, trust.h's, extra unless it
 * is NULL, then c's, or what pinning leaves of them. Of those with one name, only the last is kept.
 */
int context_environment(const struct context *c, const char *extra, struct buf *out);

/* Joins a relative path to c's directory. */
int context_path(const struct context *c, const char *path, char full[PATH_MAX], struct error *err);

/* Makes the directory and its parents. Those that are new belong to c's account. */
int context_make_dirs(const struct context *c, const char *path, struct error *err);
