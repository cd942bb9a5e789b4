/* Reading JSON that may have any shape, and adding to it. */
#pragma once

#include <errno.h>
#include <string.h>

#include "lib/text/json_bytes.h"

#define json_for_each(value, array) \
	for (size_t value##_at = 0; (value = json_array_get(array, value##_at)); value##_at++)

/* A member that is a string, or "" for any other. */
static inline const char *json_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

/* A member that is a whole number above 0, or 0 for any other. */
static inline unsigned long long json_count(const json_t *object, const char *key)
{
	json_int_t value = json_integer_value(json_object_get(object, key));

	return value > 0 ? value : 0;
}

static inline bool json_flag(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

/* Whether an array has that string. */
static inline bool json_has_text(const json_t *array, const char *text)
{
	const json_t *value;

	json_for_each(value, array)
		if (strcmp(json_string_value(value) ?: "", text) == 0)
			return true;
	return false;
}

/* It takes the reference. A NULL object or value stands for an earlier lack of memory. */
static inline int json_set(json_t *object, const char *key, json_t *value, struct error *err)
{
	if (json_object_set_new(object, key, value) < 0)
		return fail(err, -ENOMEM, "out of memory");
	return 0;
}
