/* Lists of rules that have names. */
#pragma once

#include "lib/cursor.h"

#define PRESET_PREFIX "preset:"

struct preset {
	const char *name;
	struct span rules; /* strings, none of them a preset */
};

/* Ends with an empty one. */
extern const struct preset presets[];

/* In any letter case. NULL if there is none. */
const struct preset *preset_find(const char *name);
