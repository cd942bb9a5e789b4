/* The MP table (MultiProcessor Specification 1.4), from which Linux learns of CPUs without ACPI. */
#pragma once

#include "supervisor/vmm/machine/memory.h"

void mptable_write(struct memory *mem, uint32_t cpus);
