/* The user's own files. Errors name the path. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "lib/buf.h"
#include "lib/error.h"

#define PRIVATE_MODE 0600
#define PUBLIC_MODE 0644

/* kiln/name in the directory that the XDG variable gives, or else in that one under $HOME. */
int files_default_dir(char path[PATH_MAX], const char *variable, const char *under_home,
		      const char *name, struct error *err);
/* Makes the directory and any missing parents, for the user alone. */
int files_make_dir(const char *path, struct error *err);

/* Whether anything has that name, even a link to nothing. */
bool files_exist(const char *path);

/* Reads a file, or standard input for "-", and puts a NUL behind it that len does not count. */
int files_read(const char *path, struct buf *text, struct error *err);

static inline const char *buf_text(const struct buf *text)
{
	return text->data ? (const char *)text->data : "";
}

/* Whatever interrupts these two, the file is as it was or is whole. */

/* -EEXIST if the name is taken. */
int files_create(const char *path, struct span contents, mode_t mode, struct error *err);
/* Follows a link. Refuses to replace a private key, or what is not a regular file. */
int files_replace(const char *path, struct span contents, mode_t mode, struct error *err);
