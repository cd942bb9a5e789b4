#include "cli/local/own_path.h"

#include <string.h>
#include <unistd.h>
#include <uv.h>

#define RUNNING_PROGRAM "/proc/self/exe"

int own_path(char path[PATH_MAX])
{
	size_t size = PATH_MAX;

	return uv_exepath(path, &size);
}

int own_path_to_run(char path[PATH_MAX])
{
	if (access(RUNNING_PROGRAM, X_OK) < 0)
		return own_path(path);
	memcpy(path, RUNNING_PROGRAM, sizeof(RUNNING_PROGRAM));
	return 0;
}
