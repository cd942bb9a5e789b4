/* The files that QEMU gives a node with -fw_cfg name=opt/kiln/NAME. Only root can open them. */
#pragma once

/* Returns a descriptor that the caller owns, or a negative errno. */
int fw_cfg_open(const char *name);
