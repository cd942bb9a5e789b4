/* Files in memory, which processes hand each other: for bytes too many for a message, or shared. */
#pragma once

#include "lib/buf.h"

/* Nobody can change it. Returns a descriptor that the caller owns, or a negative errno. */
int sealed_new(struct span bytes);
/* Likewise, but of zeros that its holders may overwrite: only its size is sealed. */
int sealed_new_writable(const char *name, size_t bytes);
/*
 * Appends the whole file to out, with pread(), because others may share its offset. Returns 0 or a
 * negative errno: -EMSGSIZE past out's bound.
 */
int sealed_read(int fd, struct buf *out);
