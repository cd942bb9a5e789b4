#include "supervisor/core/cgroup.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/util.h"

#define CONTROLLERS "+cpu +io +memory +pids"
/* Ten times the pool's, so that busy guests cannot keep the node from answering. */
#define NODE_CPU_WEIGHT 1000

static int root = -1;

int cgroup_init(struct error *err)
{
	int r;

	root = open("/sys/fs/cgroup", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (root < 0 || mkdirat(root, "node", 0755) < 0 || mkdirat(root, "pool", 0755) < 0 ||
	    mkdirat(root, "egress", 0755) < 0)
		return fail(err, -errno, "make cgroups: %m");
	if ((r = file_set(root, "cgroup.subtree_control", CONTROLLERS)) < 0 ||
	    (r = file_set(root, "node/cgroup.subtree_control", CONTROLLERS)) < 0 ||
	    (r = file_set(root, "pool/cgroup.subtree_control", CONTROLLERS)) < 0 ||
	    (r = file_set(root, "egress/cgroup.subtree_control", CONTROLLERS)) < 0 ||
	    (r = file_set(root, "node/cpu.weight", "%d", NODE_CPU_WEIGHT)) < 0)
		return fail(err, r, "enable cgroup controllers: %s", strerror(-r));
	return 0;
}

int cgroup_open(const char *path, struct error *err)
{
	if (mkdirat(root, path, 0755) < 0 && errno != EEXIST)
		return fail(err, -errno, "make the cgroup %s: %m", path);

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

void cgroup_set_idle(int cgroup, bool idle)
{
	file_set(cgroup, "cpu.idle", "%d", idle);
}
