/* Text that somebody is to judge, written so that all of it shows and none can pass for ours. */
#pragma once

#include <stdio.h>

#include "lib/cursor.h"

#define EXACT_LABEL_WIDTH 9
#define EXACT_TEXT_WIDTH 66

/*
 * Writes lines of printable ASCII that fit in 80 columns. The first has the label and ":", a further
 * line of the text has "|", and the rest of a long one "+". Any other character is written as
 * <U+001B>, as is a space that ends a line and the start of "<U+". A run of those, or a long one of
 * spaces or line ends, is written as <U+0020 x500>. Bytes that are not UTF-8 count as U+FFFD.
 */
void exact_put(FILE *out, const char *label, struct span text);
