/* Decides where a collected file may land. The guest chooses the name, and is not trusted. */
#pragma once

#include <limits.h>

enum get_verdict {
	GET_UNASKED,
	GET_HIDDEN, /* in a directory that was asked for, under a dot name that was not */
	GET_WANTED,
};

/*
 * Whether name is something that pattern asks for. If wanted, local is where `cp -r PATTERN .`
 * would put it, but with the directories that a glob matched: a relative path with no "." or "..".
 */
enum get_verdict get_name(const char *pattern, const char *name, char local[PATH_MAX]);
