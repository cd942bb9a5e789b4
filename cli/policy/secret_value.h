/* Getting a secret's value from its owner. No message quotes it. */
#pragma once

#include "lib/secret.h"

/* Without the byte order mark and the one line end that an editor or `echo` adds. */
struct span secret_value_trim(struct span text);

/*
 * Reads the file, or standard input for NULL or "-". A terminal is asked for one line, which it does
 * not show. *value, which may be empty, borrows from text, which starts as all zeros.
 */
int secret_value_read(const char *path, const char *prompt, struct buf *text, struct span *value,
		      struct error *err);
