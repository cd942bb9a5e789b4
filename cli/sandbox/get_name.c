#include "cli/sandbox/get_name.h"

#include <fnmatch.h>
#include <stdbool.h>
#include <string.h>

#include "lib/util.h"

#define PARTS_MAX (PATH_MAX / 2)

/* The components of a path, without empty ones and ".". */
struct parts {
	char text[PATH_MAX];
	const char *part[PARTS_MAX];
	size_t count;
};

static bool split(const char *path, struct parts *parts)
{
	size_t size = strlen(path) + 1;
	char *rest;

	if (size > sizeof(parts->text))
		return false;
	memcpy(parts->text, path, size);
	parts->count = 0;
	for (char *part = strtok_r(parts->text, "/", &rest); part;
	     part = strtok_r(NULL, "/", &rest)) {
		if (strcmp(part, ".") != 0)
			parts->part[parts->count++] = part;
	}
	return true;
}

/*
 * The most leading components of the name that the pattern matches, or -1. As in a shell, only a
 * dot in the pattern matches a leading dot.
 */
static ssize_t match_length(const struct parts *pattern, const struct parts *name)
{
	/* reached[n]: the pattern so far matches the name's first n components. */
	bool reached[PARTS_MAX + 1] = { true };

	for (size_t p = 0; p < pattern->count; p++) {
		const char *glob = pattern->part[p];

		if (strcmp(glob, "**") == 0) {
			for (size_t n = 0; n < name->count; n++)
				reached[n + 1] |= reached[n] && name->part[n][0] != '.';
			continue;
		}
		for (size_t n = name->count; n-- > 0;)
			reached[n + 1] = reached[n] &&
					 (strcmp(glob, name->part[n]) == 0 ||
					  fnmatch(glob, name->part[n], FNM_PERIOD) == 0);
		reached[0] = false;
	}

	const bool *last = memrchr(reached, true, name->count + 1);

	return last ? last - reached : -1;
}

/* How many leading components only say where to look. "run[1]" does if it was taken literally. */
static size_t stem_length(const struct parts *pattern, const struct parts *name)
{
	size_t stem = 0;

	while (stem + 1 < pattern->count && stem < name->count &&
	       !strpbrk(pattern->part[stem], "*?") &&
	       strcmp(pattern->part[stem], name->part[stem]) == 0)
		stem++;
	return stem < pattern->count && strcmp(pattern->part[stem], "..") == 0 ? stem + 1 : stem;
}

enum get_verdict get_name(const char *pattern, const char *name, char local[PATH_MAX])
{
	struct parts wanted, got;
	char *end = local;
	bool hidden = false;

	if ((pattern[0] == '/') != (name[0] == '/') || !split(pattern, &wanted) ||
	    !split(name, &got))
		return GET_UNASKED;

	ssize_t matched = match_length(&wanted, &got);

	if (matched < 0)
		return GET_UNASKED;
	for (size_t n = stem_length(&wanted, &got); n < got.count; n++) {
		if (strcmp(got.part[n], "..") == 0)
			return GET_UNASKED;
		hidden |= n >= (size_t)matched && got.part[n][0] == '.';
		if (end > local)
			*end++ = '/';
		end = stpcpy(end, got.part[n]);
	}
	if (end == local)
		return GET_UNASKED;
	return hidden ? GET_HIDDEN : GET_WANTED;
}
