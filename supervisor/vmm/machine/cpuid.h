/* What a guest learns from CPUID. It sees one package of cores, each with one thread. */
#pragma once

#include "lib/msg/wire.h"
#include "supervisor/vmm/machine/kvm.h"

#define CPUID_ENTRIES_MAX 256

/* Laid out as struct kvm_cpuid2. */
struct cpuid {
	uint32_t count;
	uint32_t padding;
	struct kvm_cpuid_entry2 entries[CPUID_ENTRIES_MAX];
};

/* Turns what KVM supports into what vCPU index of cpus is shown. Returns 0 or -E2BIG. */
int cpuid_tailor(struct cpuid *cpuid, uint32_t index, uint32_t cpus);

/*
 * The part of that which hides features whose state no snapshot holds. KVM lists AMX's instructions
 * even though it refuses us their registers, and VMX or SVM if the node was booted with nesting.
 */
void cpuid_withhold(struct cpuid *cpuid);

/* NULL if there is no such leaf. */
struct kvm_cpuid_entry2 *cpuid_find(struct cpuid *cpuid, uint32_t function, uint32_t index);

/*
 * A node's kernel that was told to avoid cmpxchg16b hides it from guests, whose programs need it.
 * Offers it again, and returns true if so: the guest's kernel has the same cause to avoid it.
 */
bool cpuid_restore_cx16(struct cpuid *cpuid);

void cpuid_fields(struct wire *w, struct cpuid *cpuid);
