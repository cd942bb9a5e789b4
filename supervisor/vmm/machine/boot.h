/* Sets a fresh machine at Linux's 64-bit entry point (the kernel's arch/x86/boot.rst). */
#pragma once

#include "supervisor/vmm/machine/machine.h"

int boot_linux(struct machine *m, int kernel_fd, int initramfs_fd, struct error *err);
