/* The small pieces of HTTP/1.1's text that the gateway, the tunnel and egress share. */
#pragma once

#include "lib/buf.h"

/* Headers are strings: a name, its value, and so on. Names match in any letter case. */

/* The next value of that header, or NULL. */
const char *headers_next(struct cursor *headers, const char *name);
/* Whether a header of that name lists the item, whatever the letter case and parameters. */
bool headers_list(struct span headers, const char *name, const char *item);
/* The names end with NULL. One that ends in "-" stands for all that start with it. */
bool header_is_among(const char *name, const char *const *names);

/* Appends the text and CRLF. 0, or an error of buf_put(). */
int line_put(struct buf *out, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Appends the bytes as a chunk, and after the last the body's end. 0, or an error of buf_put(). */
int chunk_put(struct buf *out, struct span bytes, bool last);
