#include "tests/support/test.h"

#include "lib/util.h"
#include "supervisor/vmm/machine/msr.h"

#define MTRRS 28

struct listed {
	uint32_t index;
	bool kept;
};

/* Each table ends with index 0. */
static const struct listed common[] = {
	{ 0x174, true },       /* SYSENTER_CS */
	{ 0xc0000082, true },  /* LSTAR */
	{ 0xc0000102, true },  /* KERNEL_GS_BASE */
	{ 0xc0000103, true },  /* TSC_AUX */
	{ 0x277, true },       /* PAT */
	{ 0x48, true },	       /* SPEC_CTRL */
	{ 0x3b, true },	       /* TSC_ADJUST */
	{ 0x1a0, true },       /* MISC_ENABLE */
	{ 0x4b564d01, true },  /* kvm-clock */
	{ 0x4b564d03, true },  /* steal time */
	{ 0x4b564d04, true },  /* paravirtual EOI */
	{ 0x4b564d05, true },  /* halt polling */
	{ 0x10, false },       /* TSC */
	{ 0x6e0, false },      /* its deadline */
	{ 0x12, false },       /* would switch kvm-clock to its first interface */
	{ 0x4b564d00, false }, /* would write to guest memory */
	{ 0x4b564d06, false }, /* asynchronous faults */
	{ 0x40000000, false }, /* Hyper-V */
	{ 0 },
};

static const struct listed intel[] = {
	{ 0x3a, true },	 /* FEAT_CTL */
	{ 0xe1, true },	 /* UMWAIT_CONTROL */
	{ 0x10a, true }, /* ARCH_CAPABILITIES */
	{ 0x122, true }, /* TSX_CTRL */
	{ 0x1c4, true }, /* XFD */
	{ 0xc1, false }, /* counters */
	{ 0x186, false },
	{ 0x309, false },
	{ 0x345, false },
	{ 0x38f, false },
	{ 0x3f1, false },
	{ 0x480, false }, /* VMX */
	{ 0x491, false },
	{ 0x570, false }, /* processor trace */
	{ 0 },
};

static const struct listed amd[] = {
	{ 0xc0010015, true },			      /* HWCR */
	{ 0xc001011f, true },			      /* VIRT_SPEC_CTRL */
	{ 0xc0000104, false },			      /* SVM */
	{ 0xc0010117, false }, { 0xc0010000, false }, /* counters */
	{ 0xc001020b, false }, { 0xc0000303, false }, { 0 },
};

static struct msrs msrs;

static int times_chosen(uint32_t index)
{
	int times = 0;

	for (uint32_t i = 0; i < msrs.count; i++)
		times += msrs.entries[i].index == index;
	return times;
}

static void guests_state_is_chosen_on_intel_and_amd(void **state)
{
	const struct listed *const machines[][2] = { { common, intel }, { common, amd } };

	(void)state;
	for (size_t m = 0; m < ARRAY_LEN(machines); m++) {
		uint32_t indices[64], count = 0;
		bool kept[64];

		for (int part = 0; part < 2; part++) {
			for (const struct listed *l = machines[m][part]; l->index; l++) {
				kept[count] = l->kept;
				indices[count++] = l->index;
			}
		}
		assert_int_equal(msrs_choose(&msrs, indices, count), 0);
		for (uint32_t i = 0; i < count; i++)
			if (times_chosen(indices[i]) != kept[i])
				fail_msg("MSR %#x is chosen wrongly", indices[i]);
	}
}

static void mtrrs_are_added_although_kvm_omits_them(void **state)
{
	const uint32_t ends[] = { 0x200, 0x20f, 0x250, 0x258, 0x259, 0x268, 0x26f, 0x2ff };

	(void)state;
	assert_int_equal(msrs_choose(&msrs, NULL, 0), 0);
	assert_int_equal(msrs.count, MTRRS);
	for (size_t i = 0; i < ARRAY_LEN(ends); i++)
		assert_int_equal(times_chosen(ends[i]), 1);
}

static void more_than_kvm_takes_in_a_call_is_refused(void **state)
{
	uint32_t indices[MSRS_MAX];

	(void)state;
	for (uint32_t i = 0; i < MSRS_MAX; i++)
		indices[i] = 0x10000 + i;
	assert_int_equal(msrs_choose(&msrs, indices, 255 - MTRRS), 0);
	assert_int_equal(msrs_choose(&msrs, indices, 256 - MTRRS), -E2BIG);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(guests_state_is_chosen_on_intel_and_amd),
		cmocka_unit_test(mtrrs_are_added_although_kvm_omits_them),
		cmocka_unit_test(more_than_kvm_takes_in_a_call_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
