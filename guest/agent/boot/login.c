#include "guest/agent/boot/login.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/util.h"

/* It comes first, so that the image's own scripts can add to it. */
#define SCRIPT_NAME "etc/profile.d/00-kiln-path.sh"
#define SCRIPT "[ -z \"${KILN_PATH-}\" ] || PATH=$KILN_PATH\n"
#define PREFIX "KILN_"

/* The last PATH=value, or NULL. */
static const char *path_in(struct span env)
{
	struct cursor rest = cursor_of(env);
	const char *variable, *found = NULL;

	while (cursor_string(&rest, &variable) == 0)
		if (strncmp(variable, "PATH=", strlen("PATH=")) == 0)
			found = variable;
	return found;
}

void login_keep_path(const char *root, struct span env)
{
	if (!path_in(env))
		return;

	cleanup_close int dir = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);

	mkdirat(dir, "etc/profile.d", 0755);
	unlinkat(dir, SCRIPT_NAME, 0);
	file_write(dir, SCRIPT_NAME, span_text(SCRIPT), 0644);
}

int login_put_variable(struct span env, struct buf *out)
{
	const char *path = path_in(env);

	return path ? buf_put(out, PREFIX, strlen(PREFIX)) ?: buf_put_string(out, path) : 0;
}
