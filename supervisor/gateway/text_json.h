/* Text that may not be UTF-8, in JSON. Each returns a new reference, or NULL when memory runs out. */
#pragma once

#include "lib/json_bytes.h"

static inline json_t *text_json(const char *text)
{
	return json_from_lossy(span_text(text));
}

/* JSON's null for one that is empty. */
static inline json_t *text_or_null(const char *text)
{
	return text[0] ? text_json(text) : json_null();
}
