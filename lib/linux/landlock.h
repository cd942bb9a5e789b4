/*
 * Landlock for the node's processes. It holds whatever a mount, an owner or a mode would allow, and
 * whichever system calls the program's filter lets through.
 */
#pragma once

#include <stdbool.h>

#include "lib/error.h"

/* Each includes those before it, but for the last. */
enum path_use {
	PATH_LIST,
	PATH_READ,
	PATH_LINK,    /* files can be linked elsewhere, and so written if their modes allow */
	PATH_WRITE,   /* files and directories can be made, moved and removed */
	PATH_SYMLINK, /* and symbolic links */
	PATH_EXECUTE, /* with reading */
	PATH_USES
};

/* For a file, or for all that is under a directory. A list ends with one that has neither. */
struct path_grant {
	const char *path;
	enum path_use use;
	int fd; /* in place of a path, unless 0 */
};

struct landlock_scope {
	bool any_path; /* for a process that mounts, or is handed a directory later on */
	bool connects; /* by TCP */
};

/*
 * Returns a ruleset that allows no path, no TCP bind, and no signal, trace or abstract socket that
 * leads outside the process and its descendants. Descriptors that are already open keep their rights.
 */
int landlock_new(struct landlock_scope scope, struct error *err);
/* A path that is not there stays closed. */
int landlock_grant(int ruleset, const struct path_grant *grant, struct error *err);
/* Binds the calling thread and all that it starts or runs. It needs no_new_privs. */
int landlock_enter(int ruleset, struct error *err);
