/* The paths that the host names, and what stands at them. */
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "guest/agent/process/context.h"

/* A path in a message, which must leave room for the reason. */
#define PATH_FORMAT "%.300s"

/* As many symbolic links as the kernel follows in one path. */
#define LINKS_MAX 40

/* For an instant, a file that replaces another has a name that starts with this. */
#define UPLOAD_NAME_PREFIX ".kiln-upload-"

/*
 * Makes the path absolute, with no ".", ".." or spare slash. If it is relative or under "~", it
 * starts at home. A symbolic link stays in it, unless ".." follows that.
 */
int path_resolve(const char *home, const char *path, char full[PATH_MAX], struct error *err);
/* Whether its spelling alone shows that it cannot be a file. */
bool path_names_directory(const char *path);

/* These take an absolute path. */

/* Whether it is the directory, or below it, by its spelling. */
bool path_is_within(const char *path, const char *dir);
/* Adds a name. Returns 0, or -ENAMETOOLONG with the path unchanged. */
int path_append(char path[PATH_MAX], const char *name);
/* Takes the last name off. The root stays as it is. */
void path_ascend(char *path);
/* Those that are new belong to c's account. */
int path_make_parents(const struct context *c, const char *path, struct error *err);

/*
 * Gives a file of O_TMPFILE that path under dir. Unless exclusive, it takes the place of one that is
 * there, in one step. Returns 0 or a negative errno.
 */
int path_give_name(int fd, int dir, const char *path, bool exclusive);

/* errno, negated, after a look-up. What would be below a file is simply missing. */
static inline int path_lookup_error(void)
{
	return errno == ENOTDIR ? -ENOENT : -errno;
}

/* Says "VERB PATH: REASON", and returns code. */
int path_fail(struct error *err, int code, const char *verb, const char *path);

/* Refuses all but a regular file and /dev/null: anything else could block, or never end. */
int path_check_file(const char *path, const struct stat *st, struct error *err);
/* Whether the kernel makes the file's contents up, so that its size means nothing. */
bool path_is_virtual(const char *path);

/* NULL, with errno, if it cannot be opened. */
DIR *dir_open(int parent, const char *path, bool follow);
/* Passes over "." and "..". */
const struct dirent *dir_next(DIR *dir);
void dir_close(DIR **dir);
#define cleanup_dir __attribute__((cleanup(dir_close)))
