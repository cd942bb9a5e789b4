/* Where to cut UTF-8 text without cutting a character. It needs no library. */
#pragma once

#include "lib/cursor.h"

#define UTF8_CHAR_MAX 4

/* The length without a last character that later bytes could finish: at most 3 bytes less. */
size_t utf8_whole(struct span bytes);
/* How many bytes at the start, at most 3, continue a character that began earlier. */
size_t utf8_orphans(struct span bytes);
