/* The sandbox's disk and its volumes. Each starts tiny, so that one blank serves every size. */
#pragma once

#include <sys/ioctl.h>

#include "lib/linux/mounts.h"

/* FIFREEZE and FITHAW, whose header clashes with the C library's. */
#define FS_FREEZE _IOWR('X', 119, int)
#define FS_THAW _IOWR('X', 120, int)

/* Mounts it, and has it fill its device. */
int ext4_mount_grown(const struct mount_point *point, struct error *err);
