#include "supervisor/core/jail/cgroup.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/util.h"

#define CONTROLLERS "+cpu +io +memory +pids"
#define INNER_CONTROLLERS "+memory +pids"

static const struct {
	const char *path, *value;
} settings[] = {
	{ "cgroup.subtree_control", CONTROLLERS },
	{ "node/cgroup.subtree_control", CONTROLLERS },
	{ "pool/cgroup.subtree_control", CONTROLLERS },
	/* Ten times the pool's, so that busy guests cannot keep the node from answering. */
	{ "node/cpu.weight", "1000" },
	{ "node/io.weight", "1000" },
	/* Ten times a sandbox's, since it works for all of them. */
	{ "pool/depot/cpu.weight", "1000" },
	{ "pool/depot/io.weight", "1000" },
	/* The default is less than the slots' limits on tasks can come to. */
	{ "/proc/sys/kernel/pid_max", "1048576" },
};

static int root = -1;

int cgroup_init(struct error *err)
{
	root = open(CGROUP_DIR, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (root < 0 || mkdirat(root, "node", 0755) < 0 || mkdirat(root, "pool", 0755) < 0 ||
	    mkdirat(root, "pool/depot", 0755) < 0)
		return fail(err, -errno, "make cgroups: %m");
	for (size_t i = 0; i < ARRAY_LEN(settings); i++) {
		int r = file_set(root, settings[i].path, "%s", settings[i].value);

		if (r < 0)
			return fail(err, r, "set %s: %s", settings[i].path, strerror(-r));
	}
	return 0;
}

static int make_parent(const char *path)
{
	char parent[NAME_MAX], control[PATH_MAX];

	snprintf(parent, sizeof(parent), "%.*s", (int)((strrchr(path, '/') ?: path) - path), path);
	snprintf(control, sizeof(control), "%s/cgroup.subtree_control", parent);
	if (mkdirat(root, parent, 0755) < 0)
		return -errno;

	int r = file_set(root, control, INNER_CONTROLLERS);

	if (r < 0)
		unlinkat(root, parent, AT_REMOVEDIR);
	return r;
}

static int make(const char *path)
{
	return mkdirat(root, path, 0755) < 0 && errno != EEXIST ? -errno : 0;
}

int cgroup_open(const char *path, struct error *err)
{
	int r = make(path);

	if (r == -ENOENT)
		r = make_parent(path) ?: make(path);
	if (r < 0)
		return fail(err, r, "make the cgroup %s: %s", path, strerror(-r));

	int dir = openat(root, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return dir < 0 ? fail(err, -errno, "open the cgroup %s: %m", path) : dir;
}

int cgroup_limit(int cgroup, uint64_t memory_bytes, uint32_t tasks, struct error *err)
{
	int r = file_set(cgroup, "memory.max", "%llu", (unsigned long long)memory_bytes);

	if (r == 0)
		r = file_set(cgroup, "pids.max", "%u", tasks);
	return r < 0 ? fail(err, r, "limit the cgroup: %s", strerror(-r)) : 0;
}

int cgroup_divide_memory(uint64_t node_bytes, uint64_t pool_bytes, struct error *err)
{
	int r = file_set(root, "node/memory.min", "%llu", (unsigned long long)node_bytes);

	if (r == 0)
		r = file_set(root, "pool/memory.max", "%llu", (unsigned long long)pool_bytes);
	return r < 0 ? fail(err, r, "divide the node's memory: %s", strerror(-r)) : 0;
}
