/* A policy as a file on the user's machine. */
#pragma once

#include "lib/buf.h"
#include "lib/error.h"

/*
 * Reads and checks it, from standard input for "-". text starts empty, and gets its bound here. It is
 * left as UTF-8 with a NUL behind it. Each mistake is reported here, as FILE: line N: ...; the error
 * counts them.
 */
int policy_text_read(const char *path, struct buf *text, struct error *err);

/* The exit status for a node's verdict: 0 for allow, 4 for ask, and 3 for any other. */
int policy_verdict_status(const char *verdict);
