#include "lib/linux/landlock.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/syscall.h>

#include "lib/util.h"

#define FS(name) LANDLOCK_ACCESS_FS_##name
#define EVERY_RIGHT (2 * FS(IOCTL_DEV) - 1)
#define READS (FS(READ_DIR) | FS(READ_FILE))
/* Landlock refuses a link that would give a file a right that it lacks where it is. */
#define LINKS (READS | FS(REFER) | FS(WRITE_FILE) | FS(TRUNCATE))
#define WRITES (LINKS | FS(MAKE_REG) | FS(MAKE_DIR) | FS(REMOVE_FILE) | FS(REMOVE_DIR))

static const uint64_t rights[PATH_USES] = {
	[PATH_LIST] = FS(READ_DIR),
	[PATH_READ] = READS,
	[PATH_LINK] = LINKS,
	[PATH_WRITE] = WRITES,
	[PATH_SYMLINK] = WRITES | FS(MAKE_SYM),
	[PATH_EXECUTE] = FS(READ_FILE) | FS(EXECUTE),
};

int landlock_new(struct landlock_scope scope, struct error *err)
{
	const struct landlock_ruleset_attr handled = {
		.handled_access_fs = scope.any_path ? 0 : EVERY_RIGHT,
		.handled_access_net = LANDLOCK_ACCESS_NET_BIND_TCP |
				      (scope.connects ? 0 : LANDLOCK_ACCESS_NET_CONNECT_TCP),
		.scoped = LANDLOCK_SCOPE_SIGNAL | LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET,
	};
	int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);

	return ruleset < 0 ? fail(err, -errno, "make a Landlock ruleset: %m") : ruleset;
}

int landlock_grant(int ruleset, const struct path_grant *grant, struct error *err)
{
	cleanup_close int opened = grant->path ? open(grant->path, O_PATH | O_CLOEXEC) : -1;
	const struct landlock_path_beneath_attr rule = { rights[grant->use],
							 grant->path ? opened : grant->fd };

	if (rule.parent_fd < 0 && errno == ENOENT)
		return 0;
	if (rule.parent_fd < 0 ||
	    syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
		return fail(err, -errno, "have Landlock allow %s: %m",
			    grant->path ?: "a descriptor");
	return 0;
}

int landlock_enter(int ruleset, struct error *err)
{
	if (syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
		return fail(err, -errno, "enter Landlock: %m");
	return 0;
}
