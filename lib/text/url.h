/* Percent-encoding, and the names and values of a query. */
#pragma once

#include "lib/buf.h"

/* Appends the bytes, with all but letters, digits and "-._~/" escaped. 0, or an error of buf_put(). */
int url_encode(struct buf *out, struct span bytes);

/*
 * Decodes a query's name or value, in which "+" is a space, into a string. text may be where the
 * bytes are. Returns 0, -EILSEQ for a bad escape or a NUL, or -EMSGSIZE if it does not fit.
 */
int url_decode(struct span bytes, char *text, size_t size);

/* Takes the next pair, not decoded, and returns false if there is none. A bare name has no value. */
bool url_next_pair(struct cursor *query, struct span *name, struct span *value);
