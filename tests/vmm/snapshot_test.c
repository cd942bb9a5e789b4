/* ioctl() here stands in for KVM: a GET gives what the matching SET stored, and nothing runs. */
#include "tests/support/test.h"

#include <sys/mman.h>

#include "tests/vmm/checks.h"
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

static struct {
	struct fake_vcpu {
		uint8_t objects[ARRAY_LEN(pairs)][sizeof(struct kvm_xsave)];
		struct kvm_cpuid_entry2 leaf;
		uint64_t msrs[ARRAY_LEN(known_msrs)];
	} vcpus[CPUS];
	struct kvm_irqchip chips[IRQCHIPS];
	int default_khz;
} kvm, saved;

static int tsc_khz = 2000000;
static uint32_t refused_msr;
static struct machine m;
static struct error err;
static int state_fd, memory_fd;
static uint64_t clock_at_ns;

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
	void *offset;

	switch (request) {
	case KVM_GET_TSC_KHZ:
		return tsc_khz;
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

	va_end(args);
	request = (uint32_t)request;
	if (fd >= VCPU_FD)
		return vcpu_ioctl(&kvm.vcpus[fd - VCPU_FD], request, arg);
	if (request == KVM_SET_TSC_KHZ)
		kvm.default_khz = arg ? (int)(uintptr_t)arg : tsc_khz;
	if (request == KVM_GET_TSC_KHZ)
		return kvm.default_khz;
	if (request == KVM_CREATE_VCPU) {
		/* KVM's own default may be a stale guess, with which timers go wrong. */
		assert_int_equal(kvm.default_khz, tsc_khz);
		return VCPU_FD + (int)(uintptr_t)arg;
	}
	if (request == KVM_GET_IRQCHIP || request == KVM_SET_IRQCHIP)
		move(&kvm.chips[chip->chip_id].chip, &chip->chip, sizeof(chip->chip),
		     request == KVM_SET_IRQCHIP);
	if (request == KVM_GET_MSR_INDEX_LIST) {
		list->nmsrs = 3;
		memcpy(list->indices, known_msrs, 3 * sizeof(*known_msrs));
	}
	return request == KVM_CREATE_VM ? VM_FD : 0;
}

static void new_machine(void)
{
	const struct sandbox_spec spec = { .cpus = CPUS,
					   .memory_bytes = 2 * MIB,
					   .disk_bytes = MIB };
	cleanup_close int root = scratch_file(2 * MIB);

	memset(&kvm, 0, sizeof(kvm));
	assert_int_equal(machine_init(&m, &spec, -1, root, -1, &err), 0);
	for (int i = 0; i < DEVICE_BAY; i++)
		close(m.notify_fds[i]);
}

/* A machine in a random state, with its vCPUs' TSCs in step. */
static int set_up(void **state)
{
	(void)state;
	tsc_khz = 2000000;
	refused_msr = 0;
	state_fd = scratch_file(0);
	memory_fd = scratch_file(0);
	new_machine();
	for (int i = 0; i < CPUS; i++) {
		for (size_t k = 0; k < ARRAY_LEN(pairs); k++)
			random_fill(kvm.vcpus[i].objects[k], _IOC_SIZE(pairs[k][0]));
		random_fill(&kvm.vcpus[i].leaf, sizeof(kvm.vcpus[i].leaf));
		random_fill(kvm.vcpus[i].msrs, sizeof(kvm.vcpus[i].msrs));
		kvm.vcpus[i].msrs[0] = 12345;
	}
	for (int i = 0; i < IRQCHIPS; i++)
		random_fill(&kvm.chips[i].chip, sizeof(kvm.chips[i].chip));
	m.vsock.streams.first.phase = STREAM_OPEN;
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	close(state_fd);
	close(memory_fd);
	return 0;
}

static int save(void)
{
	saved = kvm;
	return snapshot_save(&m, 77, state_fd, memory_fd, &err);
}

static int restore(void)
{
	assert_int_equal(lseek(state_fd, 0, SEEK_SET), 0);
	return snapshot_restore(&m, &clock_at_ns, state_fd, memory_fd, &err);
}

static void restored_machine_is_the_one_that_was_saved(void **state)
{
	const struct stream_credit credit = { 1, 2, 3, 4, 5 };
	const struct serial_registers serial = { 1, 2, 3, 4, { 5, 6 }, true };
	const struct virtio_registers registers = { 1, 2, 3, DRIVER_FEATURES, 4, 5 };

	(void)state;
	m.mem.host[MIB] = 42;
	m.vsock.streams.first.credit = credit;
	m.serial.registers = serial;
	m.disk.dev.registers = registers;
	m.vsock.dev.queues[VSOCK_EVENT].state =
		(struct virtq_state){ 8, 16, 512, 1024, false, 9, 10 };
	assert_int_equal(virtq_start(&m.vsock.dev.queues[VSOCK_EVENT], &m.mem, false), 0);
	assert_int_equal(save(), 0);
	new_machine();
	assert_int_equal(restore(), 0);

	const struct virtio_registers *r = &m.disk.dev.registers;
	const struct virtq *q = &m.vsock.dev.queues[VSOCK_EVENT];

	assert_memory_equal(&kvm, &saved, sizeof(kvm));
	assert_true(clock_at_ns == 77 && m.mem.host[MIB] == 42 &&
		    m.vsock.streams.first.phase == STREAM_OPEN);
	assert_memory_equal(&m.vsock.streams.first.credit, &credit, sizeof(credit));
	assert_memory_equal(&m.serial.registers, &serial, sizeof(serial));
	assert_true(r->status == 1 && r->device_features_page == 2 && r->driver_features_page == 3);
	assert_true(r->driver_features == DRIVER_FEATURES && r->queue == 4 && r->interrupts == 5);
	assert_true(q->state.ready && q->state.size == 8 && q->state.desc_gpa == 16);
	assert_true(q->state.next_avail == 9 && q->state.next_used == 10);
	assert_ptr_equal(q->avail, m.mem.host + 512);
	assert_ptr_equal(q->used, m.mem.host + 1024);
}

static void vcpus_share_one_tsc_and_a_fired_timer_fires_again(void **state)
{
	(void)state;
	kvm.vcpus[0].msrs[1] = 0;
	kvm.vcpus[1].msrs[0] += 1000;
	assert_int_equal(save(), 0);
	new_machine();
	assert_int_equal(restore(), 0);
	assert_int_equal(kvm.vcpus[0].msrs[1], 12345);
	assert_int_equal(kvm.vcpus[1].msrs[0], 12345);
}

static void stream_must_be_open_and_quiet(void **state)
{
	struct buf *const queued[] = { &m.vsock.streams.first.to_guest,
				       &m.vsock.streams.first.from_guest };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(queued); i++) {
		buf_put(queued[i], "x", 1);
		assert_int_equal(save(), -EBUSY);
		buf_done(queued[i]);
	}
	m.vsock.streams.first.phase = STREAM_CLOSED;
	assert_int_equal(save(), -EBUSY);
	assert_contains(err.text, "not quiet");
}

static void refused_msr_is_named(void **state)
{
	(void)state;
	assert_int_equal(save(), 0);
	refused_msr = MSR_MTRR_DEF_TYPE;
	assert_int_equal(restore(), -EINVAL);
	assert_contains(err.text, "MSR 0x2ff");
	refused_msr = LSTAR;
	assert_int_equal(save(), -EINVAL);
	assert_contains(err.text, "MSR 0xc0000082");
}

static void tsc_may_differ_only_as_two_measurements_do(void **state)
{
	const int cases[][2] = {
		{ 1981000, 0 }, { 2020000, 0 }, { 1980000, -EINVAL }, { 2021000, -EINVAL }
	};

	(void)state;
	assert_int_equal(save(), 0);
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		tsc_khz = cases[i][0];
		assert_int_equal(restore(), cases[i][1]);
	}
	assert_contains(err.text, "2000000 kHz");
}

static void host_without_a_tsc_rate_is_refused_with_the_cure(void **state)
{
	const struct sandbox_spec spec = { .cpus = 1, .memory_bytes = 2 * MIB };
	cleanup_close int root = scratch_file(2 * MIB);
	static struct machine other;

	(void)state;
	tsc_khz = 0;
	assert_int_equal(machine_init(&other, &spec, -1, root, -1, &err), -ENOTSUP);
	assert_contains(err.text, "tsc_early_khz=");
}

/* The offsets are the format's, which is a promise. */
static void file_of_another_kind_version_or_size_is_refused(void **state)
{
	const struct {
		off_t offset;
		uint8_t change;
		int code;
		const char *message;
	} cases[] = {
		{ 0, 1, -EBADMSG, "damaged" },	    { 8, 3, -EBADMSG, "has format 2" },
		{ 8, 1, -EBADMSG, "damaged" },	    { 12, 64, -EMSGSIZE, "damaged" },
		{ 16, 1, -EINVAL, "another size" }, { 24, 1, -EINVAL, "another size" },
		{ 32, 1, -EINVAL, "another size" }, { 40, 1, 0, "" },
	};

	(void)state;
	assert_int_equal(save(), 0);

	uint8_t *file = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, state_fd, 0);

	assert_memory_equal(file, "kilnsnap\1\0\0\0\2\0\0\0", 16);
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		file[cases[i].offset] ^= cases[i].change;
		assert_int_equal(restore(), cases[i].code);
		assert_contains(err.text, cases[i].message);
		file[cases[i].offset] ^= cases[i].change;
	}
	munmap(file, PAGE_BYTES);
	m.cpus--;
	assert_int_equal(restore(), -EINVAL);
}

static void every_truncation_and_a_trailing_byte_are_refused(void **state)
{
	static struct snapshot s;
	cleanup_buf struct buf file = TEST_BUF;

	(void)state;
	sample_snapshot(&file);
	buf_put(&file, "", 1);
	for (size_t len = 0; len <= file.len; len++)
		assert_int_equal(wire_decode(snapshot_fields, &s, span_of(file.data, len)),
				 len == file.len - 1 ? 0 : -EBADMSG);
}

static void largest_state_fits_and_no_count_may_be_larger(void **state)
{
	static struct snapshot s = { .version = SNAPSHOT_VERSION,
				     .cpu_count = SANDBOX_CPUS_MAX,
				     .extents.count = EXTENTS_MAX };
	uint32_t *const counts[] = { &s.cpu_count, &s.extents.count, &s.cpus[1].cpuid.count,
				     &s.cpus[1].msrs.count };
	cleanup_buf struct buf file = BUF_INIT(sizeof(s)), roomy = TEST_BUF;

	(void)state;
	for (int i = 0; i < SANDBOX_CPUS_MAX; i++) {
		s.cpus[i].cpuid.count = CPUID_ENTRIES_MAX;
		s.cpus[i].msrs.count = MSRS_MAX - 1;
	}
	assert_int_equal(wire_encode(snapshot_fields, &s, &file), 0);
	assert_int_equal(wire_decode(snapshot_fields, &s, buf_span(&file)), 0);
	for (size_t i = 0; i < ARRAY_LEN(counts); i++) {
		uint32_t most = (*counts[i])++;

		assert_int_equal(wire_encode(snapshot_fields, &s, &roomy), -EMSGSIZE);
		*counts[i] = most;
	}
	s.extents.at[0].bytes = 1;
	assert_int_equal(wire_encode(snapshot_fields, &s, &roomy), -EBADMSG);
}

static void damaged_state_is_refused_or_safe_to_restore(void **state)
{
	uint8_t edits[64];
	int accepted = 0;

	(void)state;
	for (int round = 0; round < 1000; round++) {
		random_fill(edits, sizeof(edits));
		accepted += check_snapshot(span_of(edits, sizeof(edits))) == 0;
	}
	assert_in_range(accepted, 1, 999);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(restored_machine_is_the_one_that_was_saved),
		TEST(vcpus_share_one_tsc_and_a_fired_timer_fires_again),
		TEST(stream_must_be_open_and_quiet),
		TEST(refused_msr_is_named),
		TEST(tsc_may_differ_only_as_two_measurements_do),
		TEST(host_without_a_tsc_rate_is_refused_with_the_cure),
		TEST(file_of_another_kind_version_or_size_is_refused),
		TEST(every_truncation_and_a_trailing_byte_are_refused),
		TEST(largest_state_fits_and_no_count_may_be_larger),
		TEST(damaged_state_is_refused_or_safe_to_restore),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
