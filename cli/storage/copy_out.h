/* The steps of a copy from a sandbox, which a pull and a diff take too. */
#pragma once

#include "cli/storage/copy.h"

/* Appends the remote file in hand to fd. It fails with -EFBIG past copy->bytes_max in all. */
int copy_download(struct copy *copy, int fd, unsigned long long size, struct error *err);
/*
 * The entries of the remote directory in hand, for the caller to release. Their size is added to
 * copy->listed_bytes, which the caller puts back then.
 */
int copy_list(struct copy *copy, json_t **items, struct error *err);

/* Refuses to put a directory in place of anything else, or the reverse. */
int copy_check_place(const struct copy *copy, mode_t mode, int dir, const char *name,
		     struct error *err);
int copy_make_link(struct copy *copy, const char *target, int dir, const char *name,
		   struct error *err);
/* Looks at the target that the user named, and refuses a link. *st is left alone if it is missing. */
int copy_check_target(const char *target, struct stat *st, struct error *err);
