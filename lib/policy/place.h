/* Paths in a guest, as far as the host can tell from their text: it knows no links and no accounts. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/*
 * Leaves "/" or "~", and then any parts, without ".", ".." or a spare slash. Returns false if only the
 * guest could say where it starts, or it is too long.
 */
bool place_parse(const char *path, char place[PATH_MAX]);

/* Whether one may be the other, or below it. A home is taken to be /root, or a directory of /home. */
bool place_may_be_under(const char *place, const char *top);
