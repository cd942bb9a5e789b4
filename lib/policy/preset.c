#include "lib/policy/preset.h"

const struct policy_preset policy_presets[] = {
	{ "strict",
	  "files:\n"
	  "  read: [/etc, /proc, /run/kiln-layers, /sys/devices/system/cpu, /sys/fs/cgroup]\n"
	  "  write: [\"~\", /tmp, /var/tmp, /dev/shm, /mnt, /project, /workspace]\n"
	  "  execute: [/bin, /sbin, /lib, /lib64, /usr, /opt]\n" },
	{},
};
