/* Which paths of a build's context a .dockerignore leaves out, by Docker's rules. No I/O. */
#pragma once

#include "lib/buf.h"
#include "lib/error.h"
#include "lib/util.h"

#define DOCKERIGNORE_BYTES_MAX MIB

/* It starts as all zeros, and then ignores nothing. */
struct dockerignore {
	struct buf rules;
};

enum ignored {
	IGNORED_NOT,
	IGNORED_ITSELF, /* but an exception may keep something below it */
	IGNORED_WHOLLY,
};

/* name is for messages. */
int dockerignore_parse(struct dockerignore *ignore, const char *name, struct span text,
		       struct error *err);
void dockerignore_done(struct dockerignore *ignore);

/* The path is a clean one, and not the top itself. */
enum ignored dockerignore_check(const struct dockerignore *ignore, const char *path);

/*
 * Makes a path start at the context's top, which is "", and have no empty, "." or ".." part. Returns
 * false if it leads above the top.
 */
bool context_path_clean(char *path);
