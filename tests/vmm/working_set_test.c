#include "tests/support/test.h"

#include <sys/mman.h>

#include "supervisor/vmm/snapshot/working_set.h"
#include "tests/vmm/checks.h"

static struct machine machine;

/* A bake of 2 MiB, whose working set writes the second and third pages. */
static int baked(void)
{
	cleanup_working_set struct working_set set = { .ram_bytes = 2 * MIB };
	int fd = memfd_create("memory", MFD_CLOEXEC);
	struct memory *mem = &machine.mem;
	struct error err;

	machine.vcpu_fds[0] = -1;
	assert_int_equal(memory_init(mem, set.ram_bytes, &err), 0);
	mem->host[0] = 1;
	assert_int_equal(memory_save(mem, fd, &mem->base, &err), 0);
	assert_int_equal(working_set_read(&set, mem, fd), -ENOENT);
	assert_int_equal(pages_add(&set.written, (struct extent){ PAGE_BYTES, 2 * PAGE_BYTES }), 0);
	assert_int_equal(working_set_append(&set, fd), 0);
	assert_int_equal(memory_restore(mem, fd, &mem->base, &err), 0);
	return fd;
}

/* A page that has been copied no longer follows its file. */
static void assert_copied(int fd, const char *expected)
{
	for (size_t page = 0; expected[page]; page++) {
		assert_int_equal(pwrite(fd, "y", 1, (off_t)(page * PAGE_BYTES)), 1);
		assert_int_equal(machine.mem.host[page * PAGE_BYTES] != 'y', expected[page] == 'c');
	}
}

static void only_the_written_pages_are_copied_ahead(void **state)
{
	cleanup_close int fd = baked();

	(void)state;
	working_set_map(&machine, fd);
	assert_copied(fd, ".cc.");
}

static void set_that_is_cut_short_is_passed_over(void **state)
{
	cleanup_close int fd = baked();

	(void)state;
	assert_int_equal(ftruncate(fd, lseek(fd, 0, SEEK_END) - 1), 0);
	working_set_map(&machine, fd);
	assert_copied(fd, "....");
}

static void set_past_its_limit_is_not_read(void **state)
{
	cleanup_working_set struct working_set set = { .ram_bytes = 2 * MIB };
	cleanup_close int fd = baked();

	(void)state;
	assert_int_equal(ftruncate(fd, 64 * GIB), 0);
	assert_int_equal(working_set_read(&set, &machine.mem, fd), -EMSGSIZE);
}

static void no_edit_leads_outside_the_machine(void **state)
{
	int accepted = 0;
	uint8_t edits[6];

	(void)state;
	assert_int_equal(check_working_set(span_of("", 0)), 0);
	for (int i = 0; i < 5000; i++) {
		random_fill(edits, sizeof(edits));
		accepted += check_working_set(span_of(edits, random_below(sizeof(edits)))) == 0;
	}
	assert_in_range(accepted, 100, 4900);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_written_pages_are_copied_ahead),
		cmocka_unit_test(set_that_is_cut_short_is_passed_over),
		cmocka_unit_test(set_past_its_limit_is_not_read),
		cmocka_unit_test(no_edit_leads_outside_the_machine),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
