/* Mounting, for the two programs that are PID 1. */
#pragma once

#include <stddef.h>
#include <sys/mount.h>

#include "lib/error.h"

#define MOUNT_INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

struct mount_point {
	const char *source;
	const char *target;
	const char *type;
	unsigned long flags;
	const char *options;
};

/* Mounts each in order, making its directory if that is missing. */
int mount_all(const struct mount_point *points, size_t count, struct error *err);

/* Makes the mount at path the root. The initramfs cannot be unmounted, so it is covered. */
int mount_become_root(const char *path, struct error *err);
