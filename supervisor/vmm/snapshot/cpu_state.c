#include "supervisor/vmm/snapshot/cpu_state.h"

#include "lib/util.h"

/*
 * The host measures its TSC anew at each boot, and gets a slightly different rate. The guest tells
 * the time by kvm-clock, which follows the host's, so a small difference only makes a timer's
 * interrupt come that much early or late. The kernel's own measurements may differ by this much.
 */
#define TSC_TOLERANCE_PERMILLE 10

int cpu_state_save(int vcpu, const struct msrs *chosen, struct cpu_state *s, struct error *err)
{
	int r;

	s->cpuid.count = CPUID_ENTRIES_MAX;
	s->msrs = *chosen;
	/* MP_STATE goes first and the events last, because reading the one can change the rest. */
	if ((r = kvm_call(vcpu, KVM_GET_MP_STATE, &s->mp_state, err)) < 0 ||
	    (r = kvm_call(vcpu, KVM_GET_REGS, &s->regs, err)) < 0 ||
	    (r = kvm_call(vcpu, KVM_GET_SREGS, &s->sregs, err)) < 0 ||
	    (r = kvm_call(vcpu, KVM_GET_XSAVE, s->xsave, err)) < 0 ||
	    (r = kvm_call(vcpu, KVM_GET_XCRS, &s->xcrs, err)) < 0 ||
	    (r = kvm_call(vcpu, KVM_GET_DEBUGREGS, &s->debugregs, err)) < 0 ||
	    (r = msr_get(vcpu, MSR_TSC_DEADLINE, &s->tsc_deadline, err)) < 0 ||
	    (r = kvm_call(vcpu, KVM_GET_LAPIC, &s->lapic, err)) < 0 ||
	    (r = kvm_call(vcpu, KVM_GET_CPUID2, &s->cpuid, err)) < 0 ||
	    (r = msrs_save(vcpu, &s->msrs, err)) < 0 ||
	    (r = msr_get(vcpu, MSR_TSC, &s->tsc, err)) < 0 ||
	    (r = kvm_call(vcpu, KVM_GET_VCPU_EVENTS, &s->events, err)) < 0 ||
	    (r = kvm_call(vcpu, KVM_GET_TSC_KHZ, 0, err)) < 0)
		return r;
	s->tsc_khz = r;
	return 0;
}

static int restore_tsc_rate(int vm, int vcpu, uint32_t saved_khz, struct error *err)
{
	int khz = kvm_call(vcpu, KVM_GET_TSC_KHZ, 0, err);

	if (khz < 0)
		return khz;
	if (llabs((long long)khz - saved_khz) * 1000 <= (long long)khz * TSC_TOLERANCE_PERMILLE)
		return 0;
	/* Without scaling in hardware, KVM would imitate a faster rate by jumps. */
	if (saved_khz > 0 && ioctl(vm, KVM_CHECK_EXTENSION, KVM_CAP_TSC_CONTROL) > 0 &&
	    ioctl(vcpu, KVM_SET_TSC_KHZ, (unsigned long)saved_khz) == 0)
		return 0;
	return fail(err, -EINVAL, "the snapshot's TSC ran at %u kHz, and this machine's runs at %d",
		    saved_khz, khz);
}

static int restore_tsc(int vcpu, int first_vcpu, uint64_t tsc, struct error *err)
{
	uint64_t offset;
	struct kvm_device_attr attribute = {
		.group = KVM_VCPU_TSC_CTRL,
		.attr = KVM_VCPU_TSC_OFFSET,
		.addr = (uintptr_t)&offset,
	};

	if (vcpu == first_vcpu)
		return msr_set(vcpu, MSR_TSC, tsc, err);

	int r = kvm_call(first_vcpu, KVM_GET_DEVICE_ATTR, &attribute, err);

	return r < 0 ? r : kvm_call(vcpu, KVM_SET_DEVICE_ATTR, &attribute, err);
}

int cpu_state_restore(int vm, int vcpu, int first_vcpu, const struct cpu_state *s,
		      struct error *err)
{
	/* A timer that had fired reads as 0, and its interrupt may be lost: have it fire again. */
	uint64_t deadline = s->tsc_deadline ? s->tsc_deadline : s->tsc;
	int r;

	/* CPUID says which of the rest may be set. The deadline needs the LAPIC and the TSC. */
	if ((r = restore_tsc_rate(vm, vcpu, s->tsc_khz, err)) < 0 ||
	    (r = kvm_call(vcpu, KVM_SET_CPUID2, &s->cpuid, err)) < 0 ||
	    (r = kvm_call(vcpu, KVM_SET_MP_STATE, &s->mp_state, err)) < 0 ||
	    (r = kvm_call(vcpu, KVM_SET_REGS, &s->regs, err)) < 0 ||
	    (r = kvm_call(vcpu, KVM_SET_SREGS, &s->sregs, err)) < 0 ||
	    (r = kvm_call(vcpu, KVM_SET_XSAVE, s->xsave, err)) < 0 ||
	    (r = kvm_call(vcpu, KVM_SET_XCRS, &s->xcrs, err)) < 0 ||
	    (r = kvm_call(vcpu, KVM_SET_DEBUGREGS, &s->debugregs, err)) < 0 ||
	    (r = kvm_call(vcpu, KVM_SET_LAPIC, &s->lapic, err)) < 0 ||
	    (r = restore_tsc(vcpu, first_vcpu, s->tsc, err)) < 0 ||
	    (r = msrs_restore(vcpu, &s->msrs, err)) < 0 ||
	    (r = msr_set(vcpu, MSR_TSC_DEADLINE, deadline, err)) < 0)
		return r;
	return kvm_call(vcpu, KVM_SET_VCPU_EVENTS, &s->events, err);
}

/* KVM's structures are a stable interface, and KVM checks their contents when they are set. */
void cpu_state_fields(struct wire *w, struct cpu_state *s)
{
	cpuid_fields(w, &s->cpuid);
	WIRE_OBJECT(w, s->mp_state);
	WIRE_OBJECT(w, s->regs);
	WIRE_OBJECT(w, s->sregs);
	WIRE_OBJECT(w, s->xsave);
	WIRE_OBJECT(w, s->xcrs);
	WIRE_OBJECT(w, s->debugregs);
	WIRE_OBJECT(w, s->lapic);
	msrs_fields(w, &s->msrs);
	WIRE_OBJECT(w, s->events);
	wire_u32(w, &s->tsc_khz);
	wire_u64(w, &s->tsc);
	wire_u64(w, &s->tsc_deadline);
}
