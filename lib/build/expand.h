/*
 * Variables in a recipe's values, as a Dockerfile has them: $X and ${X}; ${X:-word} for one that is
 * unset or empty, ${X:+word} for one that is neither, and both without the colon, where empty counts
 * as set. A word may hold variables. \$ and \\ are literal, and so is \} within a word. Any other
 * backslash stays, as does a $ that no name follows.
 */
#pragma once

#include "lib/buf.h"
#include "lib/error.h"

#define EXPAND_DEPTH_MAX 16

/* The variable's value, or NULL if it is unset. */
typedef const char *expand_lookup_fn(void *variables, struct span name);

/*
 * Appends the result and its NUL. With lookup NULL no variable is set. Returns 0; or with out
 * unchanged -EINVAL, -EMSGSIZE past out's bound, or -ENOMEM.
 */
int expand(const char *text, expand_lookup_fn *lookup, void *variables, struct buf *out,
	   struct error *err);

/* Appends what expands to just these bytes, with no NUL. Returns 0 or an error of buf_put(). */
int expand_quote(struct span literal, struct buf *out);
