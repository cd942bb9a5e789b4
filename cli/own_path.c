#include "cli/own_path.h"

#include <uv.h>

int own_path(char path[PATH_MAX])
{
	size_t size = PATH_MAX;

	return uv_exepath(path, &size);
}
