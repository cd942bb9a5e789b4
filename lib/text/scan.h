/* Taking text apart. */
#pragma once

#include <ctype.h>

#include "lib/cursor.h"

/* Takes what comes before the mark, and the mark if there is one. */
static inline struct span cursor_until(struct cursor *c, char mark)
{
	const uint8_t *found = c->left > 0 ? memchr(c->at, mark, c->left) : NULL;
	struct span before = span_of(NULL, 0), ignored;

	cursor_take(c, found ? (size_t)(found - c->at) : c->left, &before);
	if (found)
		cursor_take(c, 1, &ignored);
	return before;
}

/* Takes the text if it comes next. */
static inline bool cursor_skip(struct cursor *c, const char *text)
{
	struct cursor rest = *c;
	struct span next;

	if (cursor_take(&rest, strlen(text), &next) < 0 || !span_equal(next, span_text(text)))
		return false;
	*c = rest;
	return true;
}

/* Without the white space at its ends. */
static inline struct span span_trim(struct span text)
{
	while (text.len > 0 && isspace(text.data[0]))
		text = span_of(text.data + 1, text.len - 1);
	while (text.len > 0 && isspace(text.data[text.len - 1]))
		text.len--;
	return text;
}

/* Whether it is all printable ASCII, with no space. */
static inline bool span_is_word(struct span text)
{
	for (size_t i = 0; i < text.len; i++)
		if (!isgraph(text.data[i]))
			return false;
	return true;
}

/* Where the part first stands in the text, or NULL. */
static inline const uint8_t *span_find(struct span text, const char *part)
{
	return text.len > 0 ? memmem(text.data, text.len, part, strlen(part)) : NULL;
}

/* The rest of the text, from a place in it. */
static inline struct span span_from(struct span text, const uint8_t *at)
{
	return span_of(at, text.len - (at - text.data));
}
