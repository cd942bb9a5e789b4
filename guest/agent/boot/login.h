/*
 * Keeps a template's PATH in login shells, which is what the E2B SDKs' commands are. Debian's and
 * Alpine's /etc/profile replace it, and then read /etc/profile.d, where a script of ours puts it back.
 */
#pragma once

#include "lib/buf.h"

/* Adds the script under root, if the template's variables have a PATH and the image lets it. */
void login_keep_path(const char *root, struct span env);
/* If env has a PATH, appends the copy that the script reads. Returns 0 or an error of buf_put(). */
int login_put_variable(struct span env, struct buf *out);
