#include "tests/vmm/pagemap.h"

#include <sys/mman.h>

#include "lib/file.h"
#include "supervisor/vmm/snapshot/diff.h"
#include "tests/support/faults.h"
#include "tests/vmm/driver.h"

#define RAM_BYTES (4 * MIB)
#define RAM_PAGES (RAM_BYTES / PAGE_BYTES)
#define BASE_BYTE 0xb5

static const struct extents base = { 2, { { 0, MIB }, { 2 * MIB, MIB / 2 } } };
static struct memory mem;
static struct pages changed;
static struct error err;
static int base_fd;

static void fresh(uint64_t bytes)
{
	if (mem.host)
		munmap(mem.host, mem.bytes);
	pages_done(&mem.carried);
	assert_int_equal(memory_init(&mem, bytes, &err), 0);
	assert_int_equal(memory_restore(&mem, base_fd, &base, &err), 0);
}

static int set_up(void **state)
{
	static uint8_t bytes[MIB + MIB / 2];

	(void)state;
	for (size_t i = 0; i < sizeof(bytes); i += PAGE_BYTES)
		memset(bytes + i, BASE_BYTE + (int)(i / PAGE_BYTES % 7), PAGE_BYTES);
	base_fd = scratch_file(0);
	assert_int_equal(write_all(base_fd, bytes, sizeof(bytes)), 0);
	fresh(RAM_BYTES);
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	return close(base_fd);
}

static uint64_t changed_pages(void)
{
	pages_done(&changed);
	assert_int_equal(diff_find(&mem, pagemap_or_skip(), base_fd, &changed, &err), 0);
	return pages_bytes(&changed) / PAGE_BYTES;
}

static void save_and_resume(void)
{
	cleanup_close int fd = scratch_file(0);
	struct extent run;

	changed_pages();
	for (uint64_t place = 0; pages_next(&changed, &place, &run);)
		assert_int_equal(write_all(fd, mem.host + run.offset, run.bytes), 0);
	fresh(mem.bytes);
	assert_int_equal(diff_apply(&mem, fd, &changed, &err), 0);
}

static void only_pages_that_differ_from_the_base_count(void **state)
{
	volatile uint8_t *ram = mem.host;

	(void)state;
	assert_int_equal(changed_pages(), 0);
	for (uint64_t offset = 0; offset < RAM_BYTES; offset += PAGE_BYTES)
		(void)ram[offset];
	assert_int_equal(changed_pages(), 0);
	for (uint64_t offset = 0; offset < RAM_BYTES; offset += PAGE_BYTES)
		ram[offset] = ram[offset];
	assert_int_equal(changed_pages(), 0);
	ram[MIB - 1]++;
	ram[MIB]++;
	ram[RAM_BYTES - 1]++;
	memset(mem.host + 2 * MIB, 0, PAGE_BYTES);
	assert_int_equal(changed_pages(), 4);
}

static void chain_of_saves_loses_nothing_and_keeps_only_what_differs(void **state)
{
	static uint8_t model[RAM_BYTES], original[RAM_BYTES];

	(void)state;
	memcpy(model, mem.host, RAM_BYTES);
	memcpy(original, model, RAM_BYTES);
	for (int round = 0; round < 30; round++) {
		uint64_t differing = 0;

		for (int i = 0; i < 5; i++) {
			uint64_t at = random_below(RAM_BYTES), kind = random_below(3);
			uint64_t len = random_below(MIN(i % 2 ? 100 : 200 * KIB, RAM_BYTES - at));

			if (kind == 0)
				memcpy(model + at, original + at, len);
			else
				memset(model + at, kind == 1 ? 0 : round + 1, len);
			memcpy(mem.host + at, model + at, len);
		}
		save_and_resume();
		assert_int_equal(memcmp(mem.host, model, RAM_BYTES), 0);
		for (uint64_t at = 0; at < RAM_BYTES; at += PAGE_BYTES)
			differing += memcmp(model + at, original + at, PAGE_BYTES) != 0;
		assert_int_equal(changed_pages(), differing);
	}
	assert_true(pages_bytes(&mem.carried) > 0);
}

static void forgotten_pages_are_left_out_until_they_are_written(void **state)
{
	(void)state;
	memset(mem.host, 1, RAM_BYTES);
	memory_forget(&mem, MIB - PAGE_BYTES - 1, 2 * PAGE_BYTES + 2);
	assert_int_equal(changed_pages(), RAM_PAGES - 2);
	save_and_resume();
	assert_int_equal(pages_bytes(&mem.carried), RAM_BYTES - 2 * PAGE_BYTES);
	memory_forget(&mem, 2 * MIB, 2 * MIB + 1);
	assert_int_equal(changed_pages(), RAM_PAGES - 2);
	memory_forget(&mem, 2 * MIB, 2 * MIB);
	assert_int_equal(changed_pages(), RAM_PAGES / 2 - 2);
	mem.host[3 * MIB] = 2;
	save_and_resume();
	assert_int_equal(changed_pages(), RAM_PAGES / 2 - 1);
	assert_int_equal(mem.host[3 * MIB], 2);
}

static void mappings_are_bounded_and_go_to_the_longest_runs(void **state)
{
	const uint64_t step = DIFF_MAPPED_MIN_BYTES + PAGE_BYTES, start = 2 * RAM_BYTES;

	(void)state;
	for (uint64_t runs = DIFF_MAPPINGS_MAX - 1; runs <= DIFF_MAPPINGS_MAX; runs++) {
		fresh(start + runs * step);
		memset(mem.host, 1, RAM_BYTES);
		for (uint64_t i = 0; i < runs; i++)
			for (uint64_t at = 0; at < DIFF_MAPPED_MIN_BYTES; at += PAGE_BYTES)
				memcpy(mem.host + start + i * step + at, &(uint64_t){ i + 1 }, 8);
		save_and_resume();
		assert_int_equal(pages_bytes(&mem.carried),
				 runs < DIFF_MAPPINGS_MAX ? pages_bytes(&changed) : RAM_BYTES);
		for (uint64_t i = 0; i < runs; i++)
			assert_memory_equal(mem.host + start + i * step, &(uint64_t){ i + 1 }, 8);
	}
}

static void the_largest_guest_costs_only_what_it_touched(void **state)
{
	const uint64_t bytes = 512 * GIB;

	(void)state;
	fresh(bytes);
	mem.host[bytes - 1] = mem.host[bytes / 2] = 7;
	save_and_resume();
	assert_int_equal(changed_pages(), 2);
	assert_int_equal(changed.count, 2);
	assert_true(mem.host[bytes - 1] == 7 && mem.host[bytes / 2] == 7);
}

static void file_of_another_length_is_refused(void **state)
{
	(void)state;
	mem.host[0]++;
	assert_int_equal(changed_pages(), 1);
	for (int extra = -1; extra <= 1; extra++) {
		cleanup_close int fd = scratch_file(PAGE_BYTES + extra);

		assert_int_equal(diff_apply(&mem, fd, &changed, &err), extra ? -EBADMSG : 0);
	}
	assert_contains(err.text, "not as long as its state says");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static void failed_call_never_hides_a_changed_page(void **state)
{
	int pagemap = pagemap_or_skip();

	(void)state;
	mem.host[5] = mem.host[3 * MIB] = 1;
	SWEEP(FAULT_ANY) {
		pages_done(&changed);
		faults_begin();

		int r = diff_find(&mem, pagemap, base_fd, &changed, &err);

		assert_true(faults_end() || r == 0);
		assert_true(r < 0 || pages_bytes(&changed) >= 2 * PAGE_BYTES);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(only_pages_that_differ_from_the_base_count),
		TEST(chain_of_saves_loses_nothing_and_keeps_only_what_differs),
		TEST(forgotten_pages_are_left_out_until_they_are_written),
		TEST(mappings_are_bounded_and_go_to_the_longest_runs),
		TEST(the_largest_guest_costs_only_what_it_touched),
		TEST(file_of_another_length_is_refused),
		TEST(failed_call_never_hides_a_changed_page),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
