/* Loading an ELF vmlinux into guest RAM. */
#pragma once

#include "supervisor/vmm/machine/memory.h"

struct loaded_kernel {
	uint64_t entry_gpa;
	uint64_t end_gpa;
};

int kernel_load(struct memory *mem, struct span elf, struct loaded_kernel *out, struct error *err);
