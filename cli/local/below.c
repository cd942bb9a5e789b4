#include "cli/local/below.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/util.h"

int below_refuse_special(int dir, const char *name, struct error *err)
{
	struct stat st;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || S_ISREG(st.st_mode) ||
	    S_ISDIR(st.st_mode))
		return 0;
	return fail(err, -ELOOP, "%s here is a link or a special file", name);
}

int below_open_parent(int top, const char *path, bool makes, const char **name, struct error *err)
{
	cleanup_close int dir = openat(top, ".", O_SEARCH | O_DIRECTORY | O_CLOEXEC);
	char part[PATH_MAX];

	for (const char *slash; dir >= 0 && (slash = strchr(path, '/')); path = slash + 1) {
		snprintf(part, sizeof(part), "%.*s", (int)(slash - path), path);
		if (makes && mkdirat(dir, part, 0777) < 0 && errno != EEXIST)
			return fail(err, -errno, "%m");
		if (below_refuse_special(dir, part, err) < 0)
			return -ELOOP;

		int inner = openat(dir, part, O_SEARCH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

		close_fd(&dir);
		dir = inner;
	}
	*name = path;
	return dir < 0 ? fail(err, -errno, "%m") : take_fd(&dir);
}
