#include "cli/crew/apply.h"

#include <stdio.h>

struct path apply_path(const struct apply *a, const char *written)
{
	const char *slash = strrchr(a->file, '/');
	int dir_len = slash && written[0] != '/' ? (int)(slash + 1 - a->file) : 0;
	const char *start = dir_len > 0 ? a->file : written;
	struct path path;

	/* One that is cut short must not name another file. */
	if ((size_t)snprintf(path.text, sizeof(path.text), "%s%.*s%s",
			     start[0] == '/' || start[0] == '.' ? "" : "./", dir_len, a->file,
			     written) >= sizeof(path.text))
		memset(path.text + 1, '.', NAME_MAX + 1);
	return path;
}

int apply_needs_operator(const struct apply *a, const char *what, struct error *err)
{
	return a->crew.is_operator ?
		       0 :
		       fail(err, -EPERM, "%s needs an operator's certificate, and no KILN_API_KEY",
			    what);
}
