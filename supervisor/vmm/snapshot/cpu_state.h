/* All of one vCPU that KVM holds. The vCPU must be out of KVM_RUN, with no exit half done. */
#pragma once

#include "supervisor/vmm/machine/cpuid.h"
#include "supervisor/vmm/machine/msr.h"

struct cpu_state {
	struct cpuid cpuid;
	struct kvm_mp_state mp_state;
	struct kvm_regs regs;
	struct kvm_sregs sregs;
	/* As struct kvm_xsave. It is enough, because the vmm never asks for AMX. */
	uint32_t xsave[1024];
	struct kvm_xcrs xcrs;
	struct kvm_debugregs debugregs;
	struct kvm_lapic_state lapic;
	struct msrs msrs;
	struct kvm_vcpu_events events;
	uint32_t tsc_khz;
	uint64_t tsc;
	uint64_t tsc_deadline;
};

int cpu_state_save(int vcpu, const struct msrs *chosen, struct cpu_state *state, struct error *err);
/* Restore the first vCPU first: the others are given its TSC. For the first, vcpu is first_vcpu. */
int cpu_state_restore(int vm, int vcpu, int first_vcpu, const struct cpu_state *state,
		      struct error *err);

/* Saved sandboxes hold this, so it never changes. */
void cpu_state_fields(struct wire *w, struct cpu_state *state);
