#include "lib/linux/fw_cfg.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

int fw_cfg_open(const char *name)
{
	char path[128];

	snprintf(path, sizeof(path), "/sys/firmware/qemu_fw_cfg/by_name/opt/kiln/%s/raw", name);

	int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}
