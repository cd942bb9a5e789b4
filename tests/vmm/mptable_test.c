/* Offsets are those of the MultiProcessor Specification 1.4, chapter 4. */
#include "tests/support/test.h"

#include "lib/msg/plan.h"
#include "supervisor/vmm/machine/mptable.h"

static uint8_t ram[MIB];

static uint64_t number(const uint8_t *at, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, at, size);
	return value;
}

static uint8_t sum(const uint8_t *at, size_t len)
{
	uint8_t total = 0;

	while (len > 0)
		total += at[--len];
	return total;
}

static void check_entries(const uint8_t *table, uint32_t cpus)
{
	const uint8_t *e = table + 44;

	assert_int_equal(number(table + 34, 2), cpus + 28);
	for (uint32_t id = 0; id < cpus; id++, e += 20)
		assert_true(e[0] == 0 && e[1] == id && e[3] == (id == 0 ? 3 : 1));
	assert_memory_equal(e, "\1\0ISA   ", 8);
	e += 8;

	uint8_t ioapic = e[1];

	assert_true(e[0] == 2 && ioapic >= cpus && e[3] == 1);
	assert_int_equal(number(e + 4, 4), 0xfec00000);
	e += 8;
	for (uint8_t irq = 0; irq < 24; irq++, e += 8)
		assert_memory_equal(e, ((uint8_t[]){ 3, 0, 0, 0, 0, irq, ioapic, irq }), 8);
	assert_memory_equal(e, "\4\3\0\0\0\0\0\0", 8);
	assert_memory_equal(e + 8, "\4\1\0\0\0\0\xff\1", 8);
	assert_ptr_equal(e + 16, table + number(table + 4, 2));
}

static void table_is_valid_for_every_number_of_cpus(void **state)
{
	const uint8_t *pointer = ram + 639 * KIB;

	(void)state;
	for (uint32_t cpus = 1; cpus <= SANDBOX_CPUS_MAX; cpus++) {
		mptable_write(&(struct memory){ .host = ram, .bytes = sizeof(ram) }, cpus);
		assert_memory_equal(pointer, "_MP_", 4);
		assert_true(pointer[8] == 1 && pointer[9] == 4 && pointer[11] == 0);
		assert_int_equal(sum(pointer, 16), 0);

		const uint8_t *table = ram + number(pointer + 4, 4);

		assert_memory_equal(table, "PCMP", 4);
		assert_int_equal(sum(table, number(table + 4, 2)), 0);
		assert_int_equal(number(table + 36, 4), 0xfee00000);
		check_entries(table, cpus);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(table_is_valid_for_every_number_of_cpus),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
