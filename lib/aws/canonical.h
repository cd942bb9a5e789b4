/* The one spelling of a request's parts that a signature covers. Each returns as buf_put() does. */
#pragma once

#include "lib/buf.h"

/* S3's is escaped once. Any other loses its empty and dot segments, and is escaped a second time. */
int canonical_path(struct buf *out, struct span path, bool s3);
/* Its pairs, each escaped once, in order. */
int canonical_query(struct buf *out, struct span query);
/* A header's value, with each run of blanks as one space, and none at its ends. */
int canonical_value(struct buf *out, const char *value);
