/* Making anyone's bytes fit for a terminal and for one line of a log. */
#pragma once

#include "lib/cursor.h"

/*
 * Copies raw, with each byte that is not printable ASCII as \xNN and a tab as a space. What does not
 * fit in size, which is at least 4, gives way to "...". Returns the length, without the NUL.
 */
size_t plain_text(char *out, size_t size, struct span raw);
