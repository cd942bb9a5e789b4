/* Whether QEMU emulates the CPU. */
#pragma once

#include <cpuid.h>
#include <stdbool.h>
#include <string.h>

#define CPUID_HYPERVISOR 0x40000000

static inline bool cpu_is_emulated(void)
{
	unsigned int most, name[3];

	__cpuid(CPUID_HYPERVISOR, most, name[0], name[1], name[2]);
	return memcmp(name, "TCGTCGTCGTCG", sizeof(name)) == 0;
}
