#include "supervisor/vmm/machine/msr.h"

#include "lib/util.h"

#define LISTED_MAX 1024

struct msr_range {
	uint32_t first;
	uint32_t last;
};

/* Registers of features that no guest is given. Whatever else KVM lists is saved. */
static const struct msr_range unused[] = {
	{ 0x11, 0x12 }, /* the first kvm-clock interface */
	{ 0xc1, 0xe0 }, /* Intel's performance counters, here and below */
	{ 0x186, 0x197 },
	{ 0x309, 0x30f },
	{ 0x345, 0x345 },
	{ 0x38d, 0x392 },
	{ 0x3f1, 0x3f2 },
	{ 0x600, 0x600 },
	{ 0x480, 0x493 },	    /* VMX */
	{ 0x560, 0x587 },	    /* processor trace */
	{ 0x40000000, 0x400001ff }, /* Hyper-V */
	{ 0x4b564d00, 0x4b564d00 }, /* the wall clock: a request, not state */
	{ 0x4b564d02, 0x4b564d02 }, /* asynchronous page faults */
	{ 0x4b564d06, 0x4b564d07 },
	{ 0xc0000104, 0xc0000104 }, /* SVM */
	{ 0xc0010114, 0xc0010117 },
	{ 0xc0000300, 0xc0000303 }, /* AMD's performance counters */
	{ 0xc0010000, 0xc0010007 },
	{ 0xc0010200, 0xc001020b },
};

static const struct msr_range mtrrs[] = {
	{ 0x200, 0x20f },
	{ 0x250, 0x250 },
	{ 0x258, 0x259 },
	{ 0x268, 0x26f },
	{ MSR_MTRR_DEF_TYPE, MSR_MTRR_DEF_TYPE },
};

struct one_msr {
	uint32_t count;
	uint32_t padding;
	struct kvm_msr_entry entry;
};

static bool in_ranges(uint32_t index, const struct msr_range *ranges, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (index >= ranges[i].first && index <= ranges[i].last)
			return true;
	return false;
}

static int add(struct msrs *msrs, uint32_t index)
{
	/* KVM takes one fewer than MSRS_MAX in a call. */
	if (msrs->count == MSRS_MAX - 1)
		return -E2BIG;
	msrs->entries[msrs->count++] = (struct kvm_msr_entry){ .index = index };
	return 0;
}

int msrs_choose(struct msrs *msrs, const uint32_t *listed, uint32_t count)
{
	int r = 0;

	msrs->count = msrs->padding = 0;
	for (uint32_t i = 0; r == 0 && i < count; i++)
		if (listed[i] != MSR_TSC && listed[i] != MSR_TSC_DEADLINE &&
		    !in_ranges(listed[i], unused, ARRAY_LEN(unused)))
			r = add(msrs, listed[i]);
	for (size_t i = 0; i < ARRAY_LEN(mtrrs); i++)
		for (uint32_t index = mtrrs[i].first; r == 0 && index <= mtrrs[i].last; index++)
			r = add(msrs, index);
	return r;
}

/* KVM stops at the first register that it refuses, and returns how many it did. */
static int all_done(int done, uint32_t count, const struct kvm_msr_entry *entries,
		    struct error *err)
{
	if (done >= 0 && (uint32_t)done < count)
		return fail(err, -EINVAL, "KVM refuses MSR %#x", entries[done].index);
	return MIN(done, 0);
}

int msrs_list(int kvm, struct msrs *msrs, struct error *err)
{
	struct {
		uint32_t count;
		uint32_t indices[LISTED_MAX];
	} list = { .count = LISTED_MAX };
	int r = kvm_call(kvm, KVM_GET_MSR_INDEX_LIST, &list, err);

	if (r < 0)
		return r;
	if (msrs_choose(msrs, list.indices, list.count) < 0)
		return fail(err, -E2BIG, "this CPU has more than %d MSRs to save", MSRS_MAX - 1);
	return 0;
}

int msrs_save(int vcpu, struct msrs *msrs, struct error *err)
{
	return all_done(kvm_call(vcpu, KVM_GET_MSRS, msrs, err), msrs->count, msrs->entries, err);
}

int msrs_restore(int vcpu, const struct msrs *msrs, struct error *err)
{
	return all_done(kvm_call(vcpu, KVM_SET_MSRS, msrs, err), msrs->count, msrs->entries, err);
}

int msr_get(int vcpu, uint32_t index, uint64_t *value, struct error *err)
{
	struct one_msr one = { .count = 1, .entry.index = index };
	int r = all_done(kvm_call(vcpu, KVM_GET_MSRS, &one, err), 1, &one.entry, err);

	if (r == 0)
		*value = one.entry.data;
	return r;
}

int msr_set(int vcpu, uint32_t index, uint64_t value, struct error *err)
{
	struct one_msr one = { .count = 1, .entry = { .index = index, .data = value } };

	return all_done(kvm_call(vcpu, KVM_SET_MSRS, &one, err), 1, &one.entry, err);
}

void msrs_fields(struct wire *w, struct msrs *msrs)
{
	wire_count(w, &msrs->count, MSRS_MAX - 1);
	wire_bytes(w, msrs->entries, msrs->count * sizeof(*msrs->entries));
}
