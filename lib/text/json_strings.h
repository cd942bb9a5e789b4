/* Text that may not be UTF-8, as json_from_lossy() shows it. Each fails only for lack of memory. */
#pragma once

#include "lib/text/json_bytes.h"

static inline json_t *text_json(const char *text)
{
	return json_from_lossy(span_text(text));
}

/* JSON's null for one that is empty. */
static inline json_t *text_or_null(const char *text)
{
	return text[0] ? text_json(text) : json_null();
}

/* An array, of strings with terminators. */
static inline json_t *json_from_strings(struct span strings)
{
	cleanup_json json_t *array = json_array();
	const char *text;

	for (struct cursor rest = cursor_of(strings); cursor_string(&rest, &text) == 0;)
		if (json_array_append_new(array, text_json(text)) < 0)
			return NULL;
	return json_incref(array);
}

/* Leaves out one that is empty. */
static inline bool json_set_text(json_t *object, const char *name, const char *text)
{
	return !text[0] || json_object_set_new(object, name, text_json(text)) == 0;
}
