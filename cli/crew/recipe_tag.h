/* The tag that `kiln fleet apply` gives to the versions that it has built from one recipe, on any node. */
#pragma once

#include "cli/api/reply.h"

#define RECIPE_TAG_START "fleet-"
#define RECIPE_TAG_DIGITS 16

static inline bool is_recipe_tag(const char *tag)
{
	size_t len = strlen(RECIPE_TAG_START);

	return strncmp(tag, RECIPE_TAG_START, len) == 0 &&
	       strspn(tag + len, "0123456789abcdef") == RECIPE_TAG_DIGITS &&
	       !tag[len + RECIPE_TAG_DIGITS];
}

/* Of a template's version as a node tells it, or NULL. */
static inline const char *recipe_tag_of(const json_t *version)
{
	const json_t *tags = json_object_get(version, "tags");

	for (size_t i = 0; i < json_array_size(tags); i++)
		if (is_recipe_tag(json_string_value(json_array_get(tags, i)) ?: ""))
			return json_string_value(json_array_get(tags, i));
	return NULL;
}
