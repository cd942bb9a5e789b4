/*
 * What keeps a command that a rule allows from being turned into another: where its program comes from,
 * what it finds in its environment, and where the host's callers may put files.
 */
#pragma once

#include "guest/agent/confine/charter.h"

/* Whether programs are loaded or configured from there, or from below there. The path has no links. */
bool pinning_is_system(const struct charter *charter, const char *real);

/* Refuses a guest in which something that a caller brought would be loaded into any program. */
int pinning_check_guest(const struct charter *charter, struct error *err);

/*
 * The absolute path of a command's program, or "" if there is none. Refuses one that is there, but not
 * in the template's image.
 */
int pinning_find(const struct context *c, const char *program, char path[PATH_MAX],
		 struct error *err);

/* Appends the variables, of which the last of each name counts. Returns 0 or an error of buf_put(). */
int pinning_put_variables(const struct context *c, struct buf *out);

/* Calls fn with each directory that callers may write in, until one call fails. The paths have no links. */
int pinning_each_writable(const struct context *c, int (*fn)(void *arg, const char *real),
			  void *arg);
