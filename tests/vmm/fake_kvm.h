/*
 * For one file of a test program. ioctl() stands in for KVM: a GET gives what the matching SET stored,
 * and nothing runs.
 */
#pragma once

#include "tests/support/test.h"

#include <linux/fs.h>
#include <sys/syscall.h>

#include "supervisor/vmm/snapshot/snapshot.h"
#include "tests/vmm/driver.h"

#define CPUS 2
#define VM_FD 1000
#define VCPU_FD 1001
#define LSTAR 0xc0000082

static const uint32_t pairs[][2] = {
	{ KVM_GET_MP_STATE, KVM_SET_MP_STATE },	  { KVM_GET_REGS, KVM_SET_REGS },
	{ KVM_GET_SREGS, KVM_SET_SREGS },	  { KVM_GET_XSAVE, KVM_SET_XSAVE },
	{ KVM_GET_XCRS, KVM_SET_XCRS },		  { KVM_GET_LAPIC, KVM_SET_LAPIC },
	{ KVM_GET_DEBUGREGS, KVM_SET_DEBUGREGS }, { KVM_GET_VCPU_EVENTS, KVM_SET_VCPU_EVENTS },
};
static const uint32_t known_msrs[] = { MSR_TSC, MSR_TSC_DEADLINE, LSTAR, MSR_MTRR_DEF_TYPE };

static struct fake_kvm {
	struct fake_vcpu {
		uint8_t objects[ARRAY_LEN(pairs)][sizeof(struct kvm_xsave)];
		struct kvm_cpuid_entry2 leaf;
		uint64_t msrs[ARRAY_LEN(known_msrs)];
		bool obeys_cpuid;
	} vcpus[CPUS];
	struct kvm_irqchip chips[IRQCHIPS];
	int default_khz;
	bool has_vcpus;
	uint64_t notify_exits;
} kvm;

/* The host. */
static int tsc_khz, scaled_khz;
static bool scales_tsc, has_notify_exits;
static uint32_t refused_msr;
static struct kvm_cpuid_entry2 supported_leaf;

static inline void fake_host_reset(void)
{
	tsc_khz = 2000000;
	scales_tsc = has_notify_exits = false;
	refused_msr = 0;
	supported_leaf = (struct kvm_cpuid_entry2){ .function = 7, .flags = 1, .ebx = 0xff };
}

static void move(void *ours, void *theirs, size_t len, bool set)
{
	memcpy(set ? ours : theirs, set ? theirs : ours, len);
}

static int move_msrs(struct fake_vcpu *cpu, struct kvm_msrs *msrs, bool set)
{
	for (uint32_t i = 0; i < msrs->nmsrs; i++) {
		struct kvm_msr_entry *e = &msrs->entries[i];

		if (e->index == refused_msr)
			return (int)i;
		/* A deadline means something only against the restored TSC. */
		if (set && e->index == MSR_TSC_DEADLINE)
			assert_int_not_equal(cpu->msrs[0], 0);
		for (size_t k = 0; k < ARRAY_LEN(known_msrs); k++)
			if (e->index == known_msrs[k])
				move(&cpu->msrs[k], &e->data, sizeof(e->data), set);
	}
	return (int)msrs->nmsrs;
}

static int vcpu_ioctl(struct fake_vcpu *cpu, uint32_t request, void *arg)
{
	struct kvm_cpuid2 *cpuid = arg;
	struct kvm_enable_cap *cap = arg;
	void *offset;

	switch (request) {
	case KVM_ENABLE_CAP:
		cpu->obeys_cpuid = cap->cap == KVM_CAP_ENFORCE_PV_FEATURE_CPUID && cap->args[0];
		return 0;
	case KVM_GET_TSC_KHZ:
		return tsc_khz;
	case KVM_SET_TSC_KHZ:
		scaled_khz = (int)(uintptr_t)arg;
		return 0;
	case KVM_GET_CPUID2:
		cpuid->nent = 1;
		__attribute__((fallthrough));
	case KVM_SET_CPUID2:
		move(&cpu->leaf, cpuid->entries, sizeof(cpu->leaf), request == KVM_SET_CPUID2);
		return 0;
	case KVM_GET_MSRS:
	case KVM_SET_MSRS:
		return move_msrs(cpu, arg, request == KVM_SET_MSRS);
	case KVM_GET_DEVICE_ATTR:
	case KVM_SET_DEVICE_ATTR:
		/* The host's TSC stands at 0, so a guest's is its offset. */
		memcpy((void *)&offset, &((struct kvm_device_attr *)arg)->addr, sizeof(offset));
		move(&cpu->msrs[0], offset, sizeof(uint64_t), request == KVM_SET_DEVICE_ATTR);
		return 0;
	}
	assert_int_not_equal(cpu->leaf.function, 0); /* CPUID comes before the rest */
	if (request == KVM_SET_LAPIC)
		cpu->msrs[1] = 0; /* KVM drops the deadline */
	for (size_t i = 0; i < ARRAY_LEN(pairs); i++)
		if (request == pairs[i][0] || request == pairs[i][1])
			move(cpu->objects[i], arg, _IOC_SIZE(request), request == pairs[i][1]);
	return 0;
}

int ioctl(int fd, unsigned long request, ...)
{
	va_list args;

	va_start(args, request);
	void *arg = va_arg(args, void *);
	struct kvm_irqchip *chip = arg;
	struct kvm_msr_list *list = arg;
	struct kvm_enable_cap *cap = arg;

	va_end(args);
	request = (uint32_t)request;
	if (request == PAGEMAP_SCAN)
		return (int)syscall(SYS_ioctl, fd, request, arg);
	if (fd >= VCPU_FD)
		return vcpu_ioctl(&kvm.vcpus[fd - VCPU_FD], request, arg);
	if (request == KVM_SET_TSC_KHZ)
		kvm.default_khz = arg ? (int)(uintptr_t)arg : tsc_khz;
	if (request == KVM_GET_TSC_KHZ)
		return kvm.default_khz;
	if (request == KVM_CREATE_VCPU) {
		/* KVM's own default may be a stale guess, with which timers go wrong. */
		assert_int_equal(kvm.default_khz, tsc_khz);
		kvm.has_vcpus = true;
		return VCPU_FD + (int)(uintptr_t)arg;
	}
	if (request == KVM_CHECK_EXTENSION && (int)(uintptr_t)arg == KVM_CAP_X86_NOTIFY_VMEXIT)
		return has_notify_exits;
	if (request == KVM_ENABLE_CAP && cap->cap == KVM_CAP_X86_NOTIFY_VMEXIT) {
		assert_true(has_notify_exits && !kvm.has_vcpus);
		kvm.notify_exits = cap->args[0];
	}
	if (request == KVM_GET_IRQCHIP || request == KVM_SET_IRQCHIP)
		move(&kvm.chips[chip->chip_id].chip, &chip->chip, sizeof(chip->chip),
		     request == KVM_SET_IRQCHIP);
	if (request == KVM_CHECK_EXTENSION && (int)(uintptr_t)arg == KVM_CAP_TSC_CONTROL)
		return scales_tsc;
	if (request == KVM_GET_SUPPORTED_CPUID) {
		((struct kvm_cpuid2 *)arg)->nent = 1;
		((struct kvm_cpuid2 *)arg)->entries[0] = supported_leaf;
	}
	if (request == KVM_GET_MSR_INDEX_LIST) {
		list->nmsrs = 3;
		memcpy(list->indices, known_msrs, 3 * sizeof(*known_msrs));
	}
	return request == KVM_CREATE_VM ? VM_FD : 0;
}

static inline void fake_machine(struct machine *m)
{
	const struct sandbox_spec spec = { .cpus = CPUS,
					   .memory_bytes = 2 * MIB,
					   .disk_bytes = MIB };
	cleanup_close int root = scratch_file(2 * MIB);
	struct error err;

	memset(&kvm, 0, sizeof(kvm));
	assert_int_equal(machine_init(m, &spec, -1, root, -1, &err), 0);
	for (int i = 0; i < DEVICE_BAY; i++)
		close(m->notify_fds[i]);
}

/* A random state, with the vCPUs' TSCs in step. */
static inline void fake_kvm_scramble(void)
{
	for (int i = 0; i < CPUS; i++) {
		for (size_t k = 0; k < ARRAY_LEN(pairs); k++)
			random_fill(kvm.vcpus[i].objects[k], _IOC_SIZE(pairs[k][0]));
		kvm.vcpus[i].leaf = (struct kvm_cpuid_entry2){ .function = 7,
							       .flags = 1,
							       .ebx = random_below(256) };
		random_fill(kvm.vcpus[i].msrs, sizeof(kvm.vcpus[i].msrs));
		kvm.vcpus[i].msrs[0] = 12345;
	}
	for (int i = 0; i < IRQCHIPS; i++)
		random_fill(&kvm.chips[i].chip, sizeof(kvm.chips[i].chip));
}
