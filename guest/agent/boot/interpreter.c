#include "guest/agent/boot/interpreter.h"

#include <fcntl.h>
#include <stdio.h>

#include "guest/agent/boot/services.h"
#include "lib/file.h"
#include "lib/msg/run_code.h"

#define RUNNER "/usr/lib/kiln/run-code"
#define SERVER_MODULE "kiln_interpreter"
#define DEFAULTS "/run/kiln-defaults"
#define PATH_SIZE 256

static const char *under(const char *root, const char *path, char full[PATH_SIZE])
{
	snprintf(full, PATH_SIZE, "%s%s", root, path);
	return full;
}

int interpreter_tell(const char *root, const struct context *defaults, struct error *err)
{
	cleanup_buf struct buf text = BUF_INIT(PATH_MAX + CONTEXT_ENV_MAX);
	char path[PATH_SIZE], fresh[PATH_SIZE];

	if (access(under(root, RUNNER, path), X_OK) < 0)
		return 0;

	int r = buf_put_string(&text, defaults->cwd) ?: context_environment(defaults, NULL, &text);

	/* A cell may start at any moment, and must not find half of it. */
	if (r == 0)
		r = file_write(AT_FDCWD, under(root, DEFAULTS ".new", fresh), buf_span(&text),
			       0600);
	if (r == 0 && rename(fresh, under(root, DEFAULTS, path)) < 0)
		r = -errno;
	return r < 0 ? fail(err, r, "write " DEFAULTS ": %s", strerror(-r)) : 0;
}

void interpreter_stop(void)
{
	services_stop(SERVER_MODULE);
}

int interpreter_divert(const char *root, const struct agent_msg *exec, struct buf *argv,
		       struct buf *collect, struct error *err)
{
	static const char python[] = RUN_PYTHON_PROGRAM "\0" RUN_PYTHON_FILE;
	struct span patterns = exec->exec.collect;
	char runner[PATH_SIZE];

	if (!span_equal(exec->exec.argv, span_of(python, sizeof(python))) ||
	    access(under(root, RUNNER, runner), X_OK) < 0)
		return 0;
	if (buf_put_string(argv, runner) < 0 || buf_put(argv, python, sizeof(python)) < 0 ||
	    buf_put_string(collect, RUN_RESULTS_PATH) < 0 ||
	    buf_put(collect, patterns.data, patterns.len) < 0)
		return fail(err, -ENOMEM, "collect: no room for it");
	return 1;
}
