/* Reaching a path in a volume, and nothing outside it. Each returns a descriptor or a negative errno. */
#pragma once

#include "guest/agent/file/file_path.h"

/* No path crosses a mount, whichever it is. */
enum links {
	LINKS_INSIDE,  /* they are followed as if the volume were the root */
	LINKS_REFUSED, /* with ELOOP */
};

int inside_open(int root, const char *path, int flags, enum links links);

/* The directory that holds the path's last name. With an owner, those that are missing are made. */
int inside_open_parent(int root, const char *path, enum links links, const struct account *owner);

static inline const char *last_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

/* As path_fail(), in words that fit a volume. What would be below a file is simply missing. */
int inside_fail(struct error *err, int code, const char *verb, const char *path);
