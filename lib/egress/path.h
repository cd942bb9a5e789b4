/* Whether a request's path is under a rule's prefix, however the server may read it. */
#pragma once

#include <stdbool.h>

/* Takes a character, which may be "%2e", "%252e" and so on. *at is not at the end. */
int path_take_unescaped(const char **at);

/*
 * Whether some server could find a "." or ".." in it: escaped any number of times, between
 * backslashes, or before a semicolon. The query does not count.
 */
bool path_may_climb(const char *path);

/*
 * path is as the request has it, with any query. Only whole segments match, byte for byte. A path
 * that may climb is under "/" alone.
 */
bool path_is_under(const char *path, const char *prefix);
