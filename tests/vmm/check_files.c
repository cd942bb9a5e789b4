#include <assert.h>
#include <sys/mman.h>

#include "supervisor/vmm/device/pmem.h"
#include "supervisor/vmm/snapshot/cpu_fit.h"
#include "supervisor/vmm/snapshot/diff.h"
#include "tests/vmm/checks.h"
#include "tests/vmm/driver.h"

/* Each edit is an offset, a length and that many new bytes; or it cuts the file at the offset. */
static void edit(struct buf *file, struct span edits)
{
	for (struct cursor c = cursor_of(edits); c.left > 0 && file->len > 0;) {
		size_t offset = draw(&c, 2) % file->len, shape = draw(&c, 1);
		size_t len = MIN(1 + shape % 8, file->len - offset);
		uint64_t value = draw(&c, len);

		if (shape == 0xff)
			file->len = offset;
		else
			memcpy(file->data + offset, &value, len);
	}
}

/* A copy with nothing after it, so that ASan sees a read past its end. */
static void *exact_copy(const struct buf *file)
{
	void *copy = malloc(MAX(file->len, 1));

	assert(copy);
	return memcpy(copy, file->data, file->len);
}

struct sample_elf sample_elf(void)
{
	return (struct sample_elf){
		.header = {
			.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB },
			.e_machine = EM_X86_64,
			.e_entry = MIB + 4,
			.e_phoff = offsetof(struct sample_elf, segments),
			.e_phentsize = sizeof(Elf64_Phdr),
			.e_phnum = 3,
		},
		.segments = {
			{ .p_type = PT_LOAD, .p_offset = offsetof(struct sample_elf, text),
			  .p_paddr = MIB, .p_filesz = 8, .p_memsz = 8 },
			{ .p_type = PT_LOAD, .p_offset = offsetof(struct sample_elf, data),
			  .p_paddr = MIB + PAGE_BYTES, .p_filesz = 8, .p_memsz = PAGE_BYTES },
			{ .p_type = PT_NOTE, .p_filesz = 8, .p_memsz = 8 },
		},
		.text = "text",
		.data = "data",
	};
}

int check_kernel(struct span edits)
{
	static const uint8_t zeros[SAMPLE_RAM_BYTES - KERNEL_MIN_GPA];
	const size_t mapped_bytes = SAMPLE_RAM_BYTES + PAGE_BYTES;
	struct memory mem = { .bytes = SAMPLE_RAM_BYTES };
	struct sample_elf sample = sample_elf();
	cleanup_buf struct buf file = TEST_BUF;
	struct loaded_kernel kernel = { 0 };
	struct error err = { "" };

	/* A write below the kernel's place or past RAM faults. */
	mem.host = mmap(NULL, mapped_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert(mprotect(mem.host + KERNEL_MIN_GPA, sizeof(zeros), PROT_READ | PROT_WRITE) == 0);
	buf_put(&file, &sample, sizeof(sample));
	edit(&file, edits);

	cleanup_free void *elf = exact_copy(&file);
	int r = kernel_load(&mem, span_of(elf, file.len), &kernel, &err);

	if (r == 0) {
		assert(kernel.entry_gpa >= KERNEL_MIN_GPA && kernel.entry_gpa < kernel.end_gpa);
		assert(kernel.end_gpa <= mem.bytes);
		assert(memcmp(mem.host + kernel.end_gpa, zeros, mem.bytes - kernel.end_gpa) == 0);
	} else {
		assert((r == -ENOEXEC || r == -ENOMEM) && err.text[0] && kernel.end_gpa == 0);
	}
	munmap(mem.host, mapped_bytes);
	return r;
}

void sample_snapshot(struct buf *file)
{
	static const struct snapshot sample = {
		.version = SNAPSHOT_VERSION,
		.cpu_count = 2,
		.memory_bytes = SAMPLE_RAM_BYTES,
		.devices[DEVICE_ROOT] = {
			.registers.status = VIRTIO_CONFIG_S_DRIVER_OK,
			.queues[0] = { 16, 0, PAGE_BYTES, 2 * PAGE_BYTES, true, 0, 0 },
		},
		.extents = { 2, { { 0, PAGE_BYTES }, { MIB, PAGE_BYTES } } },
		.cpus = { { .cpuid.count = 2, .msrs.count = 2 }, { .cpuid.count = 1 } },
	};

	assert(wire_encode(snapshot_fields, &sample, file) == 0);
}

/* What the vmm itself acts on, rather than handing it to KVM. */
static void check_restore(const struct snapshot *s)
{
	cleanup_close int fd = scratch_file(2 * PAGE_BYTES);
	struct memory mem;
	struct virtio dev;
	struct error err;

	assert(memory_init(&mem, SAMPLE_RAM_BYTES, &err) == 0);

	int r = memory_restore(&mem, fd, &s->extents, &err);

	assert(r == 0 || r == -EBADMSG || r == -EINVAL);
	/* A page mapped past the file's end would raise SIGBUS. */
	for (uint32_t i = 0; r == 0 && i < s->extents.count; i++)
		assert(mem.host[s->extents.at[i].offset + s->extents.at[i].bytes - 1] == 0);
	pmem_init(&dev, &mem, HIGH_RAM_GPA, 2 * MIB);
	if (virtio_restore(&dev, &s->devices[DEVICE_ROOT]) == 0) {
		r = virtio_serve(&dev);
		assert(r == 0 || r == -EBADMSG);
	}
	munmap(mem.host, mem.bytes);
}

int check_snapshot(struct span edits)
{
	static struct snapshot s;
	cleanup_buf struct buf file = TEST_BUF, again = TEST_BUF;

	sample_snapshot(&file);
	edit(&file, edits);
	memset(&s, 0, sizeof(s));

	cleanup_free void *bytes = exact_copy(&file);
	int r = wire_decode(snapshot_fields, &s, span_of(bytes, file.len));

	assert(r == 0 || r == -EBADMSG || r == -EMSGSIZE);
	assert(s.cpu_count <= SANDBOX_CPUS_MAX && s.extents.count <= EXTENTS_MAX);
	if (r < 0)
		return r;
	assert(wire_encode(snapshot_fields, &s, &again) == 0);
	assert(again.len == file.len && memcmp(again.data, file.data, file.len) == 0);
	check_restore(&s);
	return 0;
}

void sample_save(struct buf *file)
{
	static struct page_group groups[] = { { 0, 0xff0f }, { 4, 1 } };
	static const struct save_state sample = {
		.version = 1,
		.agent_version = 5,
		.device_count = 3,
		.streams = { STREAMS_FIRST_PORT + 1024, 7, 2, { { 1, 2, 3 }, { 4, 5, 6 } } },
		.changed = { groups, 2, 2 },
		.machine = {
			.cpu_count = 1,
			.memory_bytes = SAMPLE_RAM_BYTES,
			.disk_bytes = 11,
			.root_bytes = 12,
			.clock_ns = 13,
			.irqchips = { { .chip_id = 0 }, { .chip_id = 1 }, { .chip_id = 2 } },
			.serial = { 1, 2, 3, 4, { 5, 6 }, true },
			.devices[DEVICE_ROOT] = {
				.registers = { VIRTIO_CONFIG_S_DRIVER_OK, 21, 22, 23, 24, 25 },
				.queues[0] = { 16, 0, PAGE_BYTES, 2 * PAGE_BYTES, true, 26, 27 },
			},
			.credit = { 31, 32, 33, 34, 35 },
			.extents = { 2, { { 0, PAGE_BYTES }, { MIB, PAGE_BYTES } } },
			.cpus = { {
				.cpuid = { 2, 0, { { .function = 7 }, { .function = 0xd } } },
				.mp_state.mp_state = 41,
				.regs.rax = 42,
				.sregs.cr0 = 43,
				.xsave = { 44 },
				.xcrs.nr_xcrs = 45,
				.debugregs.dr6 = 46,
				.lapic.regs = { 47 },
				.msrs = { 2, 0, { { 48, 0, 49 } } },
				.events.flags = 50,
				.tsc_khz = 51,
				.tsc = 52,
				.tsc_deadline = 53,
			} },
		},
	};

	assert(wire_encode(save_state_fields, &sample, file) == 0);
}

static void check_resume(struct save_state *s)
{
	static struct streams streams;
	static struct cpuid offered;
	static const struct msrs chosen = { 1, 0, { { .index = 48 } } };
	cleanup_close int fd = scratch_file(pages_bytes(&s->changed));
	struct memory mem;
	struct extent run;
	struct error err;

	check_restore(&s->machine);
	assert(memory_init(&mem, SAMPLE_RAM_BYTES, &err) == 0);
	for (uint64_t place = 0; pages_next(&s->changed, &place, &run);)
		assert(run.offset + run.bytes <= mem.bytes);
	assert(diff_apply(&mem, fd, &s->changed, &err) == 0);
	pages_done(&mem.carried);
	munmap(mem.host, mem.bytes);

	streams_init(&streams);
	streams.first.phase = STREAM_OPEN;
	if (streams_restore(&streams, &s->streams) == 0)
		assert(streams_find(&streams, s->streams.first_port) == &streams.first);
	streams_drop_first(&streams);
	for (uint32_t i = 0; i < s->machine.cpu_count; i++) {
		cpuid_fit(&s->machine.cpus[i].cpuid, &offered, &err);
		if (msrs_fit(&s->machine.cpus[i].msrs, &chosen, &err) == 0)
			for (uint32_t k = 0; k < s->machine.cpus[i].msrs.count; k++)
				assert(s->machine.cpus[i].msrs.entries[k].index == 48);
	}
}

int check_save(struct span edits)
{
	cleanup_save_state struct save_state *s = save_state_new();
	cleanup_buf struct buf file = TEST_BUF;
	struct error err = { "" };

	sample_save(&file);
	edit(&file, edits);

	cleanup_free void *bytes = exact_copy(&file);
	int r = save_state_parse(s, span_of(bytes, file.len), &err);

	assert(r == 0 || ((r == -EBADMSG || r == -EMSGSIZE) && err.text[0]));
	if (r == 0 && s->machine.memory_bytes == SAMPLE_RAM_BYTES)
		check_resume(s);
	return r;
}
