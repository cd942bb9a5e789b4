#include "supervisor/vmm/machine/cpuid.h"

#include <asm/kvm_para.h>
#include <cpuid.h>

#define BIT(n) (1U << (n))

#define LEAF_TOPOLOGY 0xb
#define LEAF_TOPOLOGY_V2 0x1f
#define VENDOR_INTEL_EBX 0x756e6547 /* "Genu" */

#define LEAF1_ECX_VMX BIT(5)
#define LEAF1_ECX_PDCM BIT(15)
#define LEAF1_ECX_TSC_DEADLINE BIT(24)
#define LEAF1_ECX_HYPERVISOR BIT(31)
#define LEAF1_EDX_HTT BIT(28)
#define LEAF7_ECX_WAITPKG BIT(5)
#define LEAF7_EDX_AMX (BIT(22) | BIT(24) | BIT(25))
#define LEAF7_EDX_ARCH_CAPABILITIES BIT(29)
#define LEAF7_1_EAX_AMX BIT(21)
#define LEAF7_1_EDX_AMX BIT(8)
#define AMD_ECX_SVM BIT(2)
#define AMD_ECX_TOPOEXT BIT(22)

/* A page that is slow to come stops the vCPU, so no fault is ever in flight in a snapshot. */
#define ASYNC_FAULT_FEATURES                                            \
	(BIT(KVM_FEATURE_ASYNC_PF) | BIT(KVM_FEATURE_ASYNC_PF_VMEXIT) | \
	 BIT(KVM_FEATURE_ASYNC_PF_INT))

struct topology {
	uint32_t id;
	uint32_t cpus;
	uint32_t id_bits;
	bool intel;
	bool amd_topology;
};

static void set_bits(uint32_t *reg, unsigned int low, unsigned int width, uint32_t value)
{
	uint32_t mask = ((1U << width) - 1) << low;

	*reg = (*reg & ~mask) | ((value << low) & mask);
}

struct kvm_cpuid_entry2 *cpuid_find(struct cpuid *cpuid, uint32_t function, uint32_t index)
{
	for (uint32_t i = 0; i < cpuid->count; i++)
		if (cpuid->entries[i].function == function && cpuid->entries[i].index == index)
			return &cpuid->entries[i];
	return NULL;
}

void cpuid_withhold(struct cpuid *cpuid)
{
	for (struct kvm_cpuid_entry2 *e = cpuid->entries; e < cpuid->entries + cpuid->count; e++) {
		if (e->function == 1)
			e->ecx &= ~LEAF1_ECX_VMX;
		if (e->function == 0x80000001)
			e->ecx &= ~AMD_ECX_SVM;
		if (e->function == 7 && e->index == 0)
			e->edx &= ~LEAF7_EDX_AMX;
		if (e->function == 7 && e->index == 1) {
			e->eax &= ~LEAF7_1_EAX_AMX;
			e->edx &= ~LEAF7_1_EDX_AMX;
		}
	}
}

/* Leaves 4 and 0x8000001d: each core has its own first two levels, and all share the third. */
static void share_cache(struct kvm_cpuid_entry2 *e, uint32_t sharers)
{
	uint32_t level = (e->eax >> 5) & 7;

	set_bits(&e->eax, 14, 12, level >= 3 ? sharers - 1 : 0);
}

static void tailor_leaf(struct kvm_cpuid_entry2 *e, const struct topology *t)
{
	switch (e->function) {
	case 1:
		set_bits(&e->ebx, 24, 8, t->id);
		set_bits(&e->ebx, 16, 8, BIT(t->id_bits));
		e->ecx = (e->ecx | LEAF1_ECX_TSC_DEADLINE | LEAF1_ECX_HYPERVISOR) & ~LEAF1_ECX_PDCM;
		e->edx = t->cpus > 1 ? e->edx | LEAF1_EDX_HTT : e->edx & ~LEAF1_EDX_HTT;
		break;
	case 4:
		if (t->intel && (e->eax & 0x1f)) {
			share_cache(e, BIT(t->id_bits));
			set_bits(&e->eax, 26, 6, BIT(t->id_bits) - 1);
		}
		break;
	case 7:
		if (e->index == 0)
			e->ecx &= ~LEAF7_ECX_WAITPKG;
		if (e->index == 0 && !t->intel)
			e->edx &= ~LEAF7_EDX_ARCH_CAPABILITIES;
		break;
	case 0xa: /* performance counters, Intel's and AMD's */
	case 0x80000022:
		e->eax = e->ebx = e->ecx = e->edx = 0;
		break;
	case KVM_CPUID_FEATURES:
		e->eax &= ~ASYNC_FAULT_FEATURES;
		break;
	case 0x80000001:
		if (t->amd_topology)
			e->ecx |= AMD_ECX_TOPOEXT;
		break;
	case 0x80000008:
		if (!t->intel) {
			set_bits(&e->ecx, 0, 8, t->cpus - 1);
			set_bits(&e->ecx, 12, 4, t->id_bits);
		}
		break;
	case 0x8000001d:
		share_cache(e, t->cpus);
		break;
	case 0x8000001e:
		e->eax = e->ebx = t->id;
		e->ecx = 0;
		break;
	default:
		break;
	}
}

/* KVM gives these leaves empty. The levels are thread, core and an end mark. */
static int fill_topology(struct cpuid *cpuid, uint32_t function, const struct topology *t)
{
	const uint32_t shift[] = { 0, t->id_bits, 0 }, count[] = { 1, t->cpus, 0 };
	const uint32_t type[] = { 1, 2, 0 };

	if (!cpuid_find(cpuid, function, 0))
		return 0;
	for (uint32_t level = 0; level < 3; level++) {
		struct kvm_cpuid_entry2 *e = cpuid_find(cpuid, function, level);

		if (!e && cpuid->count == CPUID_ENTRIES_MAX)
			return -E2BIG;
		if (!e)
			e = &cpuid->entries[cpuid->count++];
		*e = (struct kvm_cpuid_entry2){
			.function = function,
			.index = level,
			.flags = KVM_CPUID_FLAG_SIGNIFCANT_INDEX,
			.eax = shift[level],
			.ebx = count[level],
			.ecx = type[level] << 8 | level,
			.edx = t->id,
		};
	}
	return 0;
}

int cpuid_tailor(struct cpuid *cpuid, uint32_t index, uint32_t cpus)
{
	const struct kvm_cpuid_entry2 *vendor = cpuid_find(cpuid, 0, 0);
	const struct kvm_cpuid_entry2 *caches = cpuid_find(cpuid, 0x8000001d, 0);
	struct topology t = { .id = index, .cpus = cpus };

	t.intel = vendor && vendor->ebx == VENDOR_INTEL_EBX;
	t.amd_topology = !t.intel && caches && caches->eax && cpuid_find(cpuid, 0x8000001e, 0);
	while (BIT(t.id_bits) < cpus)
		t.id_bits++;
	cpuid_withhold(cpuid);
	for (uint32_t i = 0; i < cpuid->count; i++)
		tailor_leaf(&cpuid->entries[i], &t);

	int r = fill_topology(cpuid, LEAF_TOPOLOGY, &t);

	return r < 0 ? r : fill_topology(cpuid, LEAF_TOPOLOGY_V2, &t);
}

bool cpuid_restore_cx16(struct cpuid *cpuid)
{
	struct kvm_cpuid_entry2 *offered = cpuid_find(cpuid, 1, 0);
	uint32_t eax, ebx, ecx, edx;

	__cpuid(1, eax, ebx, ecx, edx);
	if (!offered || (offered->ecx & bit_CMPXCHG16B) || !(ecx & bit_CMPXCHG16B))
		return false;
	offered->ecx |= bit_CMPXCHG16B;
	return true;
}

void cpuid_fields(struct wire *w, struct cpuid *cpuid)
{
	wire_count(w, &cpuid->count, CPUID_ENTRIES_MAX);
	wire_bytes(w, cpuid->entries, cpuid->count * sizeof(*cpuid->entries));
}
