/* Telling what the template's image holds from what has been put there since. Any thread may ask. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Borrows the directory that has the root's writable layer as "upper". Without one, no file has changed. */
void origin_init(int disk);

/* Whether what is there is the image's own, unchanged. No link may lead to it, but it may be one. */
bool origin_is_image(const char *real);

/*
 * As realpath() of an absolute path, but it follows only the image's own links. Returns 0; -EPERM at
 * any other link; or another negative errno.
 */
int origin_resolve(const char *path, char real[PATH_MAX]);

/* Opens it with O_PATH. Returns a descriptor, or a negative errno, also if any part is a link. */
int origin_open(const char *real);
