/* Model-specific registers: which ones are a guest's state, and moving them in and out of KVM. */
#pragma once

#include "lib/msg/wire.h"
#include "supervisor/vmm/machine/kvm.h"

#define MSRS_MAX 256

#define MSR_TSC 0x10
#define MSR_MISC_ENABLE 0x1a0
#define MSR_MTRR_DEF_TYPE 0x2ff
#define MSR_TSC_DEADLINE 0x6e0

/* Laid out as struct kvm_msrs. */
struct msrs {
	uint32_t count;
	uint32_t padding;
	struct kvm_msr_entry entries[MSRS_MAX];
};

/*
 * Picks from KVM's list those to save, and adds those that it omits. The TSC and its deadline are
 * left out, since the moment of their restore matters. Returns 0 or -E2BIG.
 */
int msrs_choose(struct msrs *msrs, const uint32_t *listed, uint32_t count);

/* Chooses for this machine. */
int msrs_list(int kvm, struct msrs *msrs, struct error *err);
/* Reads those that were chosen. Any register that KVM refuses is an error. */
int msrs_save(int vcpu, struct msrs *msrs, struct error *err);
int msrs_restore(int vcpu, const struct msrs *msrs, struct error *err);
int msr_get(int vcpu, uint32_t index, uint64_t *value, struct error *err);
int msr_set(int vcpu, uint32_t index, uint64_t value, struct error *err);

void msrs_fields(struct wire *w, struct msrs *msrs);
