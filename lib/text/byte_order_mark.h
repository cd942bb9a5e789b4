/* What some editors put at the start of UTF-8 text. */
#pragma once

#include "lib/text/scan.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The length of the mark that the text starts with, or 0. */
static inline size_t byte_order_mark_len(struct span text)
{
	struct cursor rest = cursor_of(text);

	return cursor_skip(&rest, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
}
