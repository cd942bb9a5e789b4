#include "supervisor/vmm/snapshot/cpu_fit.h"

#include <asm/kvm_para.h>
#include <cpuid.h>

#include "lib/util.h"

#define ALL UINT32_MAX
#define ANY_INDEX UINT32_MAX
#define LEAF_XSAVE 0xd
#define LEAF_ADDRESS_BITS 0x80000008
#define LEAF1_ECX_MWAIT (1U << 3)

/* The bits that promise a feature. KVM sets those that are left out from the guest's own state. */
static const struct {
	uint32_t function, index;
	uint32_t masks[4]; /* EAX to EDX */
} features[] = {
	{ 1, ANY_INDEX, { 0, 0, ~(bit_OSXSAVE | LEAF1_ECX_MWAIT), ALL } },
	{ 6, ANY_INDEX, { ALL, 0, 0, 0 } },
	{ 7, 0, { 0, ALL, ~bit_OSPKE, ALL } },
	{ 7, 1, { ALL, ALL, ALL, ALL } },
	{ 7, 2, { 0, 0, 0, ALL } },
	{ LEAF_XSAVE, 0, { ALL, 0, 0, ALL } },
	{ LEAF_XSAVE, 1, { ALL, 0, ALL, ALL } },
	{ KVM_CPUID_FEATURES, ANY_INDEX, { ALL, 0, 0, ALL } },
	{ 0x80000001, ANY_INDEX, { 0, 0, ALL, ALL } },
	{ 0x80000007, ANY_INDEX, { 0, 0, 0, ALL } },
	{ LEAF_ADDRESS_BITS, ANY_INDEX, { 0, ALL, 0, 0 } },
	{ 0x80000021, ANY_INDEX, { ALL, 0, 0, 0 } },
};

static struct kvm_cpuid_entry2 leaf_of(struct cpuid *cpuid, uint32_t function, uint32_t index)
{
	const struct kvm_cpuid_entry2 *e = cpuid_find(cpuid, function, index);

	return e ? *e : (struct kvm_cpuid_entry2){ 0 };
}

/* As KVM looks leaves up. */
static bool answers(const struct kvm_cpuid_entry2 *e, uint32_t function, uint32_t index)
{
	return e->function == function && (index == ANY_INDEX || e->index == index ||
					   !(e->flags & KVM_CPUID_FLAG_SIGNIFCANT_INDEX));
}

static int fit_features(const struct kvm_cpuid_entry2 *e, struct cpuid *offered, struct error *err)
{
	for (size_t i = 0; i < ARRAY_LEN(features); i++) {
		if (!answers(e, features[i].function, features[i].index))
			continue;

		uint32_t index = features[i].index == ANY_INDEX ? 0 : features[i].index;
		struct kvm_cpuid_entry2 o = leaf_of(offered, e->function, index);
		const uint32_t lacking[] = { e->eax & ~o.eax, e->ebx & ~o.ebx, e->ecx & ~o.ecx,
					     e->edx & ~o.edx };

		for (int reg = 0; reg < 4; reg++)
			if (lacking[reg] & features[i].masks[reg])
				return fail(err, -EINVAL,
					    "this one lacks the features %#x of CPUID %#x.%u E%cX",
					    lacking[reg] & features[i].masks[reg], e->function,
					    index, 'A' + reg);
	}
	return 0;
}

static int fit_leaf(const struct kvm_cpuid_entry2 *e, struct cpuid *offered, struct error *err)
{
	struct kvm_cpuid_entry2 o = leaf_of(offered, e->function,
					    e->function == LEAF_XSAVE ? e->index : 0);
	bool same_name = e->ebx == o.ebx && e->ecx == o.ecx && e->edx == o.edx;

	if (e->function == 0 && !same_name)
		return fail(err, -EINVAL, "that one is of another maker");
	/* Any other such leaf could wake a part of KVM that no guest of ours has. */
	if (e->function >> 28 == KVM_CPUID_SIGNATURE >> 28 && e->function != KVM_CPUID_FEATURES &&
	    !(e->function == KVM_CPUID_SIGNATURE && same_name))
		return fail(err, -EINVAL, "that one had another hypervisor's CPUID %#x",
			    e->function);
	if (e->function == LEAF_ADDRESS_BITS && (uint8_t)e->eax > (uint8_t)o.eax)
		return fail(err, -EINVAL, "that one has %u address bits, and this one %u",
			    (uint8_t)e->eax, (uint8_t)o.eax);
	if (e->function == LEAF_XSAVE && e->index >= 2 && e->eax && o.eax &&
	    (e->eax != o.eax || e->ebx != o.ebx))
		return fail(err, -EINVAL, "that one lays out part %u of its XSAVE area otherwise",
			    e->index);
	return 0;
}

int cpuid_fit(const struct cpuid *saved, struct cpuid *offered, struct error *err)
{
	int r = 0;

	for (uint32_t i = 0; r == 0 && i < saved->count; i++)
		r = fit_leaf(&saved->entries[i], offered, err) ?:
			    fit_features(&saved->entries[i], offered, err);
	return r;
}

static bool is_among(const struct msrs *msrs, uint32_t index)
{
	for (uint32_t i = 0; i < msrs->count; i++)
		if (msrs->entries[i].index == index)
			return true;
	return false;
}

int msrs_fit(struct msrs *saved, const struct msrs *chosen, struct error *err)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < saved->count; i++) {
		struct kvm_msr_entry e = saved->entries[i];

		if (is_among(chosen, e.index))
			saved->entries[kept++] = e;
		else if (e.data)
			return fail(err, -EINVAL, "this one lacks MSR %#x", e.index);
	}
	saved->count = kept;
	return 0;
}
