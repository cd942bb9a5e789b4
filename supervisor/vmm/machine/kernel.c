#include "supervisor/vmm/machine/kernel.h"

#include <elf.h>

#define SEGMENTS_MAX 32

/* Copies len bytes from offset in the file. */
static int copy_out(struct span file, uint64_t offset, void *to, uint64_t len)
{
	struct cursor c = cursor_of(file);
	struct span bytes;

	if (cursor_take(&c, offset, &bytes) < 0 || cursor_take(&c, len, &bytes) < 0)
		return -EBADMSG;
	if (len > 0)
		memcpy(to, bytes.data, len);
	return 0;
}

int kernel_load(struct memory *mem, struct span elf, struct loaded_kernel *out, struct error *err)
{
	Elf64_Phdr segments[SEGMENTS_MAX] = { 0 };
	uint64_t end_gpa = 0;
	Elf64_Ehdr header = { 0 };

	if (copy_out(elf, 0, &header, sizeof(header)) < 0 ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
	    header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_X86_64 ||
	    header.e_phentsize != sizeof(*segments) || header.e_phnum > SEGMENTS_MAX ||
	    copy_out(elf, header.e_phoff, segments, header.e_phnum * sizeof(*segments)) < 0)
		return fail(err, -ENOEXEC, "the guest kernel is not an x86-64 ELF file");

	for (size_t i = 0; i < header.e_phnum; i++) {
		const Elf64_Phdr *s = &segments[i];

		if (s->p_type != PT_LOAD)
			continue;

		void *host = memory_at(mem, s->p_paddr, s->p_memsz);

		if (!host || s->p_paddr < KERNEL_MIN_GPA)
			return fail(err, -ENOMEM, "the guest kernel does not fit in guest memory");
		if (s->p_filesz > s->p_memsz || copy_out(elf, s->p_offset, host, s->p_filesz) < 0)
			return fail(err, -ENOEXEC, "the guest kernel is cut short");
		end_gpa = MAX(end_gpa, s->p_paddr + s->p_memsz);
	}
	if (header.e_entry < KERNEL_MIN_GPA || header.e_entry >= end_gpa)
		return fail(err, -ENOEXEC, "the guest kernel's entry point is outside it");
	*out = (struct loaded_kernel){ .entry_gpa = header.e_entry, .end_gpa = end_gpa };
	return 0;
}
