/* The tables are shaped as KVM reports a host of many cores with two threads each. */
#include "tests/support/test.h"

#include "lib/msg/plan.h"
#include "supervisor/vmm/machine/cpuid.h"

#define ALL UINT32_MAX
#define LEAF(f, i, a, b, c, d) \
	{ .function = (f), .index = (i), .eax = (a), .ebx = (b), .ecx = (c), .edx = (d) }

static const struct kvm_cpuid_entry2 intel[] = {
	LEAF(0, 0, 0x1f, 0x756e6547, 0x6c65746e, 0x49656e69),
	LEAF(1, 0, 0x806f8, 0x2b800800, 0x8021, ALL),
	LEAF(4, 0, 0xfc004121, 1, 2, 3),
	LEAF(4, 1, 0xfc004143, 1, 2, 3),
	LEAF(4, 2, 0xfc1fc163, 1, 2, 3),
	LEAF(4, 3, 0, 0, 0, 0),
	LEAF(7, 0, 1, ALL, ALL, ALL),
	LEAF(7, 1, ALL, ALL, ALL, ALL),
	LEAF(0xa, 0, ALL, ALL, ALL, ALL),
	LEAF(0xb, 0, 0, 0, 0, 43),
	LEAF(0x1f, 0, 0, 0, 0, 43),
	LEAF(0x40000001, 0, ALL, 0, 0, 0),
	LEAF(0x80000001, 0, 0, 0, 0x121, 0),
	LEAF(0x80000008, 0, 0x392e, 0, 0, 0),
};

static const struct kvm_cpuid_entry2 amd[] = {
	LEAF(0, 0, 0x10, 0x68747541, 0x444d4163, 0x69746e65),
	LEAF(1, 0, 0xa10f11, 0x2b800800, 0x8001, 0),
	LEAF(4, 0, 0, 0, 0, 0),
	LEAF(7, 0, 1, ALL, ALL, ALL),
	LEAF(0xb, 0, 0, 0, 0, 43),
	LEAF(0x40000001, 0, ALL, 0, 0, 0),
	LEAF(0x80000001, 0, 0, 0, 0x125, 0), /* with SVM */
	LEAF(0x80000008, 0, 0x3934, 0, 0x707f, 0),
	LEAF(0x80000022, 0, ALL, ALL, 0, 0),
	/* An older CPU's table ends here. */
	LEAF(0x8000001d, 0, 0x4121, 1, 2, 3),
	LEAF(0x8000001d, 1, 0x4143, 1, 2, 3),
	LEAF(0x8000001d, 2, 0x3c163, 1, 2, 3),
	LEAF(0x8000001d, 3, 0, 0, 0, 0),
	LEAF(0x8000001e, 0, 0, 0, 0, 0),
};

/* A vCPU's index, the number of vCPUs, and the bits that their ids take. */
static const uint32_t shapes[][3] = { { 0, 1, 0 },
				      { 1, 2, 1 },
				      { 2, 3, 2 },
				      { 0, 4, 2 },
				      { SANDBOX_CPUS_MAX - 1, SANDBOX_CPUS_MAX, 6 } };

static struct cpuid cpuid;

static void load(const struct kvm_cpuid_entry2 *table, size_t count)
{
	cpuid = (struct cpuid){ .count = count };
	memcpy(cpuid.entries, table, count * sizeof(*table));
}

static struct kvm_cpuid_entry2 leaf(uint32_t function, uint32_t index)
{
	const struct kvm_cpuid_entry2 *e = cpuid_find(&cpuid, function, index);

	assert_non_null(e);
	return e ? *e : (struct kvm_cpuid_entry2){ 0 };
}

static void check_topology(uint32_t function, uint32_t id, uint32_t cpus, uint32_t bits)
{
	const uint32_t levels[][4] = { { 0, 1, 0x100, id },
				       { bits, cpus, 0x201, id },
				       { 0, 0, 2, id } };

	for (uint32_t i = 0; i < ARRAY_LEN(levels); i++) {
		struct kvm_cpuid_entry2 e = leaf(function, i);

		assert_memory_equal(((uint32_t[]){ e.eax, e.ebx, e.ecx, e.edx }), levels[i], 16);
		assert_int_equal(e.flags, KVM_CPUID_FLAG_SIGNIFCANT_INDEX);
	}
}

static void check_common(uint32_t id, uint32_t cpus, uint32_t bits)
{
	assert_int_equal(cpuid_tailor(&cpuid, id, cpus), 0);
	assert_int_equal(leaf(1, 0).ebx, id << 24 | 1U << bits << 16 | 0x800);
	assert_int_equal(leaf(1, 0).ecx, 0x81000001); /* hypervisor, deadline; no PDCM or VMX */
	assert_int_equal(leaf(1, 0).edx >> 28 & 1, cpus > 1);
	assert_int_equal(leaf(7, 0).ecx, ~0x20U);	     /* no WAITPKG */
	assert_int_equal(leaf(0x40000001, 0).eax, ~0x4410U); /* no asynchronous faults */
	check_topology(0xb, id, cpus, bits);
}

static void intel_guest_sees_one_package_of_single_threads(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(shapes); i++) {
		uint32_t id = shapes[i][0], cpus = shapes[i][1], bits = shapes[i][2];
		uint32_t last = (1U << bits) - 1;

		load(intel, ARRAY_LEN(intel));
		check_common(id, cpus, bits);
		check_topology(0x1f, id, cpus, bits);
		assert_int_equal(leaf(4, 0).eax, last << 26 | 0x121);
		assert_int_equal(leaf(4, 1).eax, last << 26 | 0x143);
		assert_int_equal(leaf(4, 2).eax, last << 26 | last << 14 | 0x163);
		assert_int_equal(leaf(4, 3).eax, 0);
		assert_int_equal(leaf(7, 0).edx, ~0x3400000U); /* no AMX, here and below */
		assert_int_equal(leaf(7, 1).eax, ~0x200000U);
		assert_int_equal(leaf(7, 1).edx, ~0x100U);
		assert_int_equal(leaf(7, 1).ecx, ALL);
		assert_int_equal(leaf(0xa, 0).eax | leaf(0xa, 0).edx, 0);
		assert_int_equal(leaf(0x80000001, 0).ecx, 0x121);
		assert_int_equal(leaf(0x80000008, 0).ecx, 0);
	}
}

static void amd_guest_sees_one_package_of_single_threads(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(shapes); i++) {
		uint32_t id = shapes[i][0], cpus = shapes[i][1], bits = shapes[i][2];

		load(amd, ARRAY_LEN(amd));
		check_common(id, cpus, bits);
		assert_null(cpuid_find(&cpuid, 0x1f, 0));
		assert_int_equal(leaf(4, 0).eax, 0);
		assert_int_equal(leaf(7, 0).edx, ~0x23400000U); /* no ARCH_CAPABILITIES or AMX */
		assert_int_equal(leaf(0x80000001, 0).ecx, 1 << 22 | 0x121);
		assert_int_equal(leaf(0x80000008, 0).ecx, bits << 12 | (cpus - 1));
		assert_int_equal(leaf(0x8000001d, 1).eax, 0x143);
		assert_int_equal(leaf(0x8000001d, 2).eax, (cpus - 1) << 14 | 0x163);
		assert_int_equal(leaf(0x8000001d, 3).eax, 0);
		assert_true(leaf(0x8000001e, 0).eax == id && leaf(0x8000001e, 0).ebx == id);
		assert_int_equal(leaf(0x80000022, 0).eax | leaf(0x80000022, 0).ebx, 0);
	}
}

static void amd_without_topology_leaves_does_not_claim_them(void **state)
{
	(void)state;
	load(amd, ARRAY_LEN(amd) - 5);
	check_common(1, 2, 1);
	assert_int_equal(leaf(0x80000001, 0).ecx, 0x121);
}

static void table_without_room_for_the_topology_is_refused(void **state)
{
	(void)state;
	for (uint32_t room = 0; room <= 4; room++) {
		load(intel, ARRAY_LEN(intel));
		cpuid.count = CPUID_ENTRIES_MAX - room;
		assert_int_equal(cpuid_tailor(&cpuid, 0, 1), room == 4 ? 0 : -E2BIG);
		assert_int_equal(cpuid.count, CPUID_ENTRIES_MAX);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(intel_guest_sees_one_package_of_single_threads),
		cmocka_unit_test(amd_guest_sees_one_package_of_single_threads),
		cmocka_unit_test(amd_without_topology_leaves_does_not_claim_them),
		cmocka_unit_test(table_without_room_for_the_topology_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
