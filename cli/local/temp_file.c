#include "cli/local/temp_file.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "lib/util.h"

const char *temp_base(const char *usual)
{
	const char *dir = getenv("TMPDIR");

	return dir && dir[0] == '/' ? dir : usual;
}

int temp_file(const char *usual, struct error *err)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/kiln-XXXXXX", temp_base(usual));

	cleanup_close int fd = mkostemp(path, O_CLOEXEC);

	if (fd < 0 || unlink(path) < 0)
		return fail(err, -errno, "cannot make a file in %s: %m; set TMPDIR",
			    temp_base(usual));
	return take_fd(&fd);
}
