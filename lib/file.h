/* Whole reads and writes, on descriptors that block. Each returns 0 or a negative errno. */
#pragma once

#include <sys/types.h>

#include "lib/buf.h"

int write_all(int fd, const void *data, size_t len);
int pwrite_all(int fd, const void *data, size_t len, off_t offset);
/* -ENODATA if the file ends first. */
int pread_all(int fd, void *data, size_t len, off_t offset);
/* Appends the rest of fd to out. -EMSGSIZE if that would pass out's bound. */
int read_all(int fd, struct buf *out);

/* As read_all(), for the file at path under dir (or AT_FDCWD). */
int file_read(int dir, const char *path, struct buf *out);
/* A file of one line, without its line end. -EMSGSIZE if it does not fit. */
int file_read_line(int dir, const char *path, char *line, size_t size);
/* Replaces the contents, creating the file with mode if it is missing. Not synced. */
int file_write(int dir, const char *path, struct span contents, mode_t mode);
/* Writes a formatted value to a file that exists, such as one in /proc or /sys. */
int file_set(int dir, const char *path, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/*
 * Gives an empty file the contents of another, holes and all. On btrfs that is one step, and the two
 * share their blocks. Not synced.
 */
int file_clone(int from, int to);
/*
 * Makes all changes of names in the directory's file system last, and frees what was removed. On btrfs,
 * fsync() only logs a directory, and its renames then depend on the replay of that log. A commit of the
 * transaction needs no replay. Unlike syncfs(), it leaves sandboxes' dirty pages alone.
 */
int file_commit(int dir);

/* Calls visit for each name in dir until it returns other than 0, and returns that or -errno. */
int each_name(int dir, int (*visit)(int dir, const char *name, void *context), void *context);
