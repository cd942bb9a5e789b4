#include "tests/support/test.h"

#include "tests/vmm/checks.h"

#define FIELD(name) offsetof(struct sample_elf, name), sizeof(((struct sample_elf *)0)->name)

static uint8_t ram[SAMPLE_RAM_BYTES];
static struct memory mem = { .host = ram, .bytes = sizeof(ram) };
static struct loaded_kernel kernel;
static struct error err;

static void segments_go_to_their_physical_addresses(void **state)
{
	struct sample_elf elf = sample_elf();

	(void)state;
	assert_int_equal(kernel_load(&mem, span_of(&elf, sizeof(elf)), &kernel, &err), 0);
	assert_string_equal((char *)ram + MIB, "text");
	assert_string_equal((char *)ram + MIB + PAGE_BYTES, "data");
	assert_int_equal(ram[0], 0);
	assert_int_equal(kernel.entry_gpa, MIB + 4);
	assert_int_equal(kernel.end_gpa, MIB + 2 * PAGE_BYTES);
}

static void every_truncation_is_refused(void **state)
{
	struct sample_elf elf = sample_elf();

	(void)state;
	for (size_t len = 0; len < sizeof(elf); len++)
		assert_int_equal(kernel_load(&mem, span_of(&elf, len), &kernel, &err), -ENOEXEC);
}

static void each_bad_field_is_refused_with_its_cause(void **state)
{
	const struct {
		size_t offset, size;
		uint64_t value;
		int code;
		const char *message;
	} cases[] = {
		{ FIELD(header.e_ident[EI_MAG3]), 'G', -ENOEXEC, "not an x86-64 ELF" },
		{ FIELD(header.e_ident[EI_CLASS]), ELFCLASS32, -ENOEXEC, "not an x86-64 ELF" },
		{ FIELD(header.e_machine), EM_AARCH64, -ENOEXEC, "not an x86-64 ELF" },
		{ FIELD(header.e_phentsize), 32, -ENOEXEC, "not an x86-64 ELF" },
		{ FIELD(header.e_phoff), UINT64_MAX, -ENOEXEC, "not an x86-64 ELF" },
		{ FIELD(header.e_phnum), 32, 0, "" },
		{ FIELD(header.e_phnum), 33, -ENOEXEC, "not an x86-64 ELF" },
		{ FIELD(header.e_phnum), 0, -ENOEXEC, "entry point" },
		{ FIELD(header.e_entry), MIB - 1, -ENOEXEC, "entry point" },
		{ FIELD(header.e_entry), MIB + 2 * PAGE_BYTES - 1, 0, "" },
		{ FIELD(header.e_entry), MIB + 2 * PAGE_BYTES, -ENOEXEC, "entry point" },
		{ FIELD(segments[0].p_paddr), MIB - 1, -ENOMEM, "does not fit" },
		{ FIELD(segments[0].p_paddr), sizeof(ram) - 8, 0, "" },
		{ FIELD(segments[0].p_paddr), sizeof(ram) - 7, -ENOMEM, "does not fit" },
		{ FIELD(segments[0].p_memsz), UINT64_MAX, -ENOMEM, "does not fit" },
		{ FIELD(segments[0].p_filesz), 9, -ENOEXEC, "cut short" },
		{ FIELD(segments[0].p_offset), -4ULL, -ENOEXEC, "cut short" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct {
			struct sample_elf elf;
			Elf64_Phdr empty[32];
		} file = { .elf = sample_elf() };

		memcpy((char *)&file + cases[i].offset, &cases[i].value, cases[i].size);
		assert_int_equal(kernel_load(&mem, span_of(&file, sizeof(file)), &kernel, &err),
				 cases[i].code);
		assert_contains(err.text, cases[i].message);
	}
}

static void no_file_writes_outside_the_kernels_place(void **state)
{
	int loaded = 0;
	uint8_t edits[16];

	(void)state;
	for (int round = 0; round < 2000; round++) {
		random_fill(edits, sizeof(edits));
		loaded += check_kernel(span_of(edits, sizeof(edits))) == 0;
	}
	assert_in_range(loaded, 1, 1999);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(segments_go_to_their_physical_addresses),
		cmocka_unit_test(every_truncation_is_refused),
		cmocka_unit_test(each_bad_field_is_refused_with_its_cause),
		cmocka_unit_test(no_file_writes_outside_the_kernels_place),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
