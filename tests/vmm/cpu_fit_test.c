#include "tests/support/test.h"

#include "lib/util.h"
#include "supervisor/vmm/snapshot/cpu_fit.h"

#define INDEXED KVM_CPUID_FLAG_SIGNIFCANT_INDEX
#define LEAF(function, index, flags, eax, ebx, ecx, edx) \
	{ function, index, flags, eax, ebx, ecx, edx, { 0 } }

static struct cpuid offered = { 8,
				0,
				{
					LEAF(0, 0, 0, 13, 1, 2, 3),
					LEAF(1, 0, 0, 0x600, 0, 0x1, 0x3),
					LEAF(7, 0, INDEXED, 0, 0x10, 0, 0),
					LEAF(0xd, 0, INDEXED, 7, 0, 832, 0),
					LEAF(0xd, 2, INDEXED, 256, 576, 0, 0),
					LEAF(0x40000000, 0, 0, 0x40000001, 4, 5, 6),
					LEAF(0x40000001, 0, 0, 0x8, 0, 0, 0),
					LEAF(0x80000008, 0, 0, 0x3028, 0, 0, 0),
				} };
static struct error err;

static void a_vcpu_fits_unless_it_was_promised_what_is_not_here(void **state)
{
	const struct {
		struct kvm_cpuid_entry2 leaf;
		const char *message;
	} cases[] = {
		{ LEAF(0, 0, 0, 20, 1, 2, 3), NULL },
		{ LEAF(0, 0, 0, 13, 1, 2, 4), "another maker" },
		/* Another model, with fewer features, in which the guest has turned XSAVE on. */
		{ LEAF(1, 0, 0, 0x700, 0x1000000, 1 << 27, 0x1), NULL },
		{ LEAF(1, 0, 0, 0x600, 0, 0x21, 0), "features 0x20 of CPUID 0x1.0 ECX" },
		{ LEAF(1, 3, INDEXED, 0x600, 0, 0x20, 0), "features 0x20 of CPUID 0x1.0 ECX" },
		{ LEAF(7, 0, INDEXED, 0, 0x30, 0, 0), "features 0x20 of CPUID 0x7.0 EBX" },
		{ LEAF(7, 1, INDEXED, 0x10, 0, 0, 0), "features 0x10 of CPUID 0x7.1 EAX" },
		{ LEAF(7, 9, 0, 0, 0x20, 0, 0), "features 0x20 of CPUID 0x7.0 EBX" },
		{ LEAF(0xd, 0, INDEXED, 3, 576, 576, 0), NULL },
		{ LEAF(0xd, 0, INDEXED, 0xe7, 0, 0, 0), "features 0xe0 of CPUID 0xd.0 EAX" },
		{ LEAF(0xd, 2, INDEXED, 256, 640, 0, 0), "part 2 of its XSAVE area" },
		{ LEAF(0x40000000, 0, 0, 0x40000001, 4, 5, 7), "another hypervisor's" },
		{ LEAF(0x40000003, 0, 0, 1, 0, 0, 0), "another hypervisor's" },
		{ LEAF(0x40000001, 0, 0, 0x18, 0, 0, 0),
		  "features 0x10 of CPUID 0x40000001.0 EAX" },
		{ LEAF(0x80000001, 0, 0, 0, 0, 4, 0), "features 0x4 of CPUID 0x80000001.0 ECX" },
		{ LEAF(0x80000008, 0, 0, 0x3027, 0, 1, 0), NULL },
		{ LEAF(0x80000008, 0, 0, 0x3029, 0, 0, 0), "41 address bits, and this one 40" },
	};
	static struct cpuid saved;

	(void)state;
	saved = offered;
	assert_int_equal(cpuid_fit(&saved, &offered, &err), 0);
	saved.count++;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		saved.entries[offered.count] = cases[i].leaf;
		assert_int_equal(cpuid_fit(&saved, &offered, &err), cases[i].message ? -EINVAL : 0);
		if (cases[i].message)
			assert_contains(err.text, cases[i].message);
	}
}

static void register_that_is_not_here_may_hold_nothing(void **state)
{
	const struct msrs chosen = { 2, 0, { { .index = 1 }, { .index = 3 } } };
	struct msrs saved = { 3, 0, { { 1, 0, 10 }, { 2, 0, 0 }, { 3, 0, 30 } } };

	(void)state;
	assert_int_equal(msrs_fit(&saved, &chosen, &err), 0);
	assert_true(saved.count == 2 && saved.entries[0].data == 10 && saved.entries[1].data == 30);
	saved.entries[1].index = 0x40000073;
	assert_int_equal(msrs_fit(&saved, &chosen, &err), -EINVAL);
	assert_contains(err.text, "lacks MSR 0x40000073");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_vcpu_fits_unless_it_was_promised_what_is_not_here),
		cmocka_unit_test(register_that_is_not_here_may_hold_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
