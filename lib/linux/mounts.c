#include "lib/linux/mounts.h"

#include <sys/mount.h>
#include <sys/stat.h>

#include "lib/util.h"

int mount_all(const struct mount_point *points, size_t count, struct error *err)
{
	for (const struct mount_point *p = points; p < points + count; p++)
		if ((mkdir(p->target, 0755) < 0 && errno != EEXIST) ||
		    mount(p->source, p->target, p->type, p->flags, p->options) < 0)
			return fail(err, -errno, "mount %s on %s: %m", p->source, p->target);
	return 0;
}

int mount_become_root(const char *path, struct error *err)
{
	if (chdir(path) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 ||
	    chdir("/") < 0)
		return fail(err, -errno, "make %s the root: %m", path);
	return 0;
}
