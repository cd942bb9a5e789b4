#include "supervisor/core/jail/work_done.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "lib/file.h"
#include "lib/util.h"

#define CGROUP_PREFIX "0::"
#define FIGURES_MAX (64 * KIB)
#define MEMORY_STEP_BYTES (16 * MIB)

/* Of all the numbers that follow the label, or 0. */
static uint64_t sum_of(const char *cgroup, const char *file, const char *label)
{
	cleanup_buf struct buf text = BUF_INIT(FIGURES_MAX);
	char path[PATH_MAX];
	uint64_t sum = 0;

	snprintf(path, sizeof(path), "/sys/fs/cgroup%s/%s", cgroup, file);
	if (file_read(AT_FDCWD, path, &text) < 0 || buf_put(&text, "", 1) < 0)
		return 0;
	if (!label)
		return strtoull((char *)text.data, NULL, 10);
	for (char *at = (char *)text.data; (at = strstr(at, label));)
		sum += strtoull(at + strlen(label), &at, 10);
	return sum;
}

uint64_t work_done(pid_t pid)
{
	char path[32], line[128];

	snprintf(path, sizeof(path), "/proc/%d/cgroup", pid);
	if (file_read_line(AT_FDCWD, path, line, sizeof(line)) < 0 ||
	    strncmp(line, CGROUP_PREFIX, strlen(CGROUP_PREFIX)) != 0)
		return 0;

	const char *cgroup = line + strlen(CGROUP_PREFIX);

	/* A slot's disks are counted one level up. */
	return sum_of(cgroup, strstr(cgroup, "/vmm") ? "../io.stat" : "io.stat", "bytes=") +
	       sum_of(cgroup, "memory.current", NULL) / MEMORY_STEP_BYTES;
}
