#include "lib/policy/place.h"

#include <string.h>

bool place_parse(const char *path, char place[PATH_MAX])
{
	bool at_home = path[0] == '~' && (!path[1] || path[1] == '/');
	size_t len = at_home;

	if ((!at_home && path[0] != '/') || strlen(path) >= PATH_MAX)
		return false;
	place[0] = path[0];
	for (path += at_home; *(path += strspn(path, "/")); path += strcspn(path, "/")) {
		size_t part = strcspn(path, "/");

		if (part == 2 && strncmp(path, "..", 2) == 0) {
			if (at_home && len == 1)
				return false;

			const char *slash = memrchr(place, '/', len);

			len = slash ? (size_t)(slash - place) : 0;
		} else if (part != 1 || path[0] != '.') {
			place[len++] = '/';
			memcpy(place + len, path, part);
			len += part;
		}
	}
	place[len ?: 1] = '\0';
	return true;
}

static bool is_under(const char *path, const char *top)
{
	size_t len = strcmp(top, "/") == 0 ? 0 : strlen(top);

	return strncmp(path, top, len) == 0 && (!path[len] || path[len] == '/');
}

/* What follows the home in it, or NULL if it is in none. */
static const char *past_home(const char *place)
{
	if (place[0] == '~')
		return place + 1;
	if (is_under(place, "/root"))
		return place + strlen("/root");
	if (strncmp(place, "/home/", strlen("/home/")) == 0)
		return strchrnul(place + strlen("/home/"), '/');
	return NULL;
}

bool place_may_be_under(const char *place, const char *top)
{
	const char *inner = past_home(place), *outer = past_home(top);

	if (place[0] == top[0])
		return is_under(place, top);
	if (inner && outer)
		return is_under(inner, outer);
	return place[0] == '~' && (strcmp(top, "/") == 0 || strcmp(top, "/home") == 0);
}
