#include "lib/egress/path.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

int path_take_unescaped(const char **at)
{
	int c = (unsigned char)*(*at)++;

	while (c == '%' && isxdigit((unsigned char)(*at)[0]) && isxdigit((unsigned char)(*at)[1])) {
		c = (int)strtol((char[]){ (*at)[0], (*at)[1], '\0' }, NULL, 16);
		*at += 2;
	}
	return c;
}

/* After a "%" that no pass has taken: "%%32%65", "%2%65" and "%u002e" are all dots to somebody. */
static bool hides_escape(const char *rest)
{
	int first = *rest ? path_take_unescaped(&rest) : 0,
	    second = *rest ? path_take_unescaped(&rest) : 0;

	return first == '%' || (isxdigit(first) && second == '%') ||
	       ((isxdigit(first) || tolower(first) == 'u') && isxdigit(second));
}

bool path_may_climb(const char *path)
{
	const char *end = path + strcspn(path, "?");
	bool only_dots = true, has_dot = false;

	while (path < end) {
		int c = path_take_unescaped(&path);

		/* Some servers end a segment at these, or trim them from it. */
		if (only_dots && has_dot && (c <= ' ' || strchr("/\\;#?", c)))
			return true;
		/* These two bytes only start the overlong forms of ASCII. */
		if (c == 0xc0 || c == 0xc1 || (c == '%' && hides_escape(path)))
			return true;
		if (c == '/' || c == '\\') {
			only_dots = true;
			has_dot = false;
		} else if (c == '.') {
			has_dot = true;
		} else if (c > ' ') {
			only_dots = false;
		}
	}
	return only_dots && has_dot;
}

bool path_is_under(const char *path, const char *prefix)
{
	size_t len = strlen(prefix);

	if (strncmp(path, prefix, len) != 0)
		return false;
	if (len <= 1)
		return true;
	return (prefix[len - 1] == '/' || !path[len] || strchr("/?", path[len])) &&
	       !path_may_climb(path);
}
