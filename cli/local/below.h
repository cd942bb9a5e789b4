/* Reaches a path below a directory one name at a time, so that no link is followed. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>

#include "lib/error.h"

/* POSIX's flag for a directory that need not be readable. glibc has it only under Linux's name. */
#ifndef O_SEARCH
#define O_SEARCH O_PATH
#endif

/*
 * The path is relative, with no empty, "." or ".." part. Returns the directory that holds it, for the
 * caller to close, and points *name at its last part. If makes, missing directories are made. The
 * message gives only the cause.
 */
int below_open_parent(int top, const char *path, bool makes, const char **name, struct error *err);

/* -ELOOP if something is there that is neither a file nor a directory. */
int below_refuse_special(int dir, const char *name, struct error *err);
