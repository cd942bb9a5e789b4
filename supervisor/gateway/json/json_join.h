/* Building an object in parts. */
#pragma once

#include <jansson.h>

/* The first object, with the members of the second. Takes both references, and either may be NULL. */
static inline json_t *json_joined(json_t *object, json_t *more)
{
	if (json_object_update_new(object, more) == 0)
		return object;
	json_decref(object);
	return NULL;
}
