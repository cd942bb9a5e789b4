#include "guest/agent/boot/containers.h"

#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "guest/agent/boot/root.h"
#include "guest/agent/file/file_path.h"
#include "guest/agent/process/cgroup.h"
#include "lib/file.h"

#define STATE "/var/lib"
#define PATH_SIZE 64

/* Where each engine keeps the layers of its overlays. */
static const struct store {
	const char *name; /* on the disk */
	const char *parent, *path;
} stores[] = {
	{ "docker", STATE, STATE "/docker" },
	{ "containerd", STATE, STATE "/containerd" },
	{ "podman", STATE "/containers", STATE "/containers/storage" },
};

static const char *const open_devices[] = { "/dev/fuse", "/dev/net/tun" };

static bool is_empty_directory(const char *path)
{
	cleanup_dir DIR *dir = dir_open(AT_FDCWD, path, true);

	return dir && !dir_next(dir);
}

/*
 * The root is an overlay, which cannot hold a layer, so a part of the disk beneath it is shown there.
 * That would hide what an image has put there. Nor must a full disk keep a guest from booting.
 */
static void lay_store(const struct store *s)
{
	char source[PATH_SIZE];

	snprintf(source, sizeof(source), "/proc/self/fd/%d/%s", root_disk(), s->name);
	mkdir(s->parent, 0755);
	mkdir(s->path, 0711);
	mkdir(source, 0711);
	if (is_empty_directory(s->path))
		mount(source, s->path, NULL, MS_BIND, NULL);
}

int containers_prepare(struct error *err)
{
	for (size_t i = 0; i < ARRAY_LEN(open_devices); i++)
		if (chmod(open_devices[i], 0666) < 0)
			return fail(err, -errno, "open %s to all: %m", open_devices[i]);

	/* Otherwise a user's FUSE mount is closed to root, and so to our file operations. */
	int r = file_set(AT_FDCWD, "/sys/module/fuse/parameters/allow_sys_admin_access", "1");

	if (r < 0)
		return fail(err, r, "let root into FUSE mounts: %s", strerror(-r));
	if (mount(NULL, "/", NULL, MS_SHARED | MS_REC, NULL) < 0)
		return fail(err, -errno, "share the mounts: %m");
	/* A root without it has no engine, and no package manager that could bring one. */
	if (access(STATE, F_OK) < 0)
		return 0;
	/* fusermount looks there for whose a mount is. An image that has its own keeps it. */
	(void)!symlink("../proc/self/mounts", "/etc/mtab");
	for (size_t i = 0; i < ARRAY_LEN(stores); i++)
		lay_store(&stores[i]);
	return cgroups_add_top("docker", err);
}
