#include "supervisor/vmm/machine/boot.h"

#include <asm/bootparam.h>
#include <asm/e820.h>
#include <asm/processor-flags.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "supervisor/vmm/machine/cpuid.h"
#include "supervisor/vmm/machine/kernel.h"
#include "supervisor/vmm/machine/mptable.h"
#include "supervisor/vmm/machine/msr.h"

#define CMDLINE_SIZE 2048
/*
 * reboot=t: a reboot or panic is a triple fault, which ends the sandbox.
 * clocksource, tsc: only kvm-clock stops in a pause, and the TSC is not to be blamed for running on.
 * swiotlb: virtio reaches all memory, so bounce buffers would only take up room.
 */
#define CMDLINE                                                                        \
	"console=ttyS0 quiet 8250.nr_uarts=1 reboot=t panic=-1 clocksource=kvm-clock " \
	"tsc=nowatchdog swiotlb=noforce"

#define PTE_PRESENT_WRITABLE 0x3
#define PTE_LARGE 0x80
#define EFER_LONG_MODE 0x500 /* enabled and active */
#define MISC_FAST_STRINGS 0x1
#define MTRR_ENABLED_WRITE_BACK 0x806

#define SELECTOR_CODE 0x10
#define SELECTOR_DATA 0x18
#define SELECTOR_TASK 0x20

static int map_file(int fd, const char *what, struct span *out, struct error *err)
{
	struct stat st;
	void *data = fstat(fd, &st) < 0 ? MAP_FAILED :
					  mmap(NULL, st.st_size, PROT_READ, MAP_PRIVATE, fd, 0);

	if (data == MAP_FAILED)
		return fail(err, -errno, "map the guest %s: %m", what);
	*out = span_of(data, st.st_size);
	return 0;
}

static void unmap_file(struct span *file)
{
	if (file->data)
		munmap((void *)file->data, file->len);
}

#define cleanup_unmap __attribute__((cleanup(unmap_file)))

static void write_cmdline(struct memory *mem, bool avoid_cx16)
{
	char *line = memory_at(mem, CMDLINE_GPA, CMDLINE_SIZE);
	int len = snprintf(line, CMDLINE_SIZE, "%s%s", CMDLINE,
			   avoid_cx16 ? " clearcpuid=cx16" : "");

	for (int device = 0; device < DEVICES; device++)
		len += snprintf(line + len, CMDLINE_SIZE - len, " virtio_mmio.device=4K@%#llx:%d",
				(unsigned long long)device_gpa(device), VIRTIO_IRQ + device);
}

static void add_ram_range(struct boot_params *params, uint64_t gpa, uint64_t bytes)
{
	if (bytes > 0)
		params->e820_table[params->e820_entries++] =
			(struct boot_e820_entry){ .addr = gpa, .size = bytes, .type = E820_RAM };
}

static void write_params(struct memory *mem, uint64_t initramfs_gpa, uint64_t initramfs_bytes)
{
	struct boot_params *params = memory_at(mem, BOOT_PARAMS_GPA, sizeof(*params));

	params->hdr = (struct setup_header){
		.boot_flag = 0xaa55,
		.header = 0x53726448, /* "HdrS" */
		.version = 0x20f,
		.type_of_loader = 0xff,
		.cmd_line_ptr = CMDLINE_GPA,
		.ramdisk_image = initramfs_gpa,
		.ramdisk_size = initramfs_bytes,
	};
	add_ram_range(params, 0, MPTABLE_GPA);
	add_ram_range(params, KERNEL_MIN_GPA, memory_low_bytes(mem) - KERNEL_MIN_GPA);
	add_ram_range(params, HIGH_RAM_GPA, memory_high_bytes(mem));
}

/* The first GiB, mapped to itself. The kernel soon makes tables and a GDT of its own. */
static void write_tables(struct memory *mem)
{
	const uint64_t gdt[] = {
		[SELECTOR_CODE / 8] = 0x00af9b000000ffff,
		[SELECTOR_DATA / 8] = 0x00cf93000000ffff,
	};
	uint64_t(*levels)[512] = memory_at(mem, PAGE_TABLES_GPA, 3 * PAGE_BYTES);

	levels[0][0] = (PAGE_TABLES_GPA + PAGE_BYTES) | PTE_PRESENT_WRITABLE;
	levels[1][0] = (PAGE_TABLES_GPA + 2 * PAGE_BYTES) | PTE_PRESENT_WRITABLE;
	for (uint64_t i = 0; i < ARRAY_LEN(levels[2]); i++)
		levels[2][i] = i * 2 * MIB | PTE_LARGE | PTE_PRESENT_WRITABLE;
	memcpy(memory_at(mem, GDT_GPA, sizeof(gdt)), gdt, sizeof(gdt));
}

static int enter_long_mode(int vcpu, uint64_t entry_gpa, struct error *err)
{
	const struct kvm_segment flat = { .limit = UINT32_MAX, .present = 1, .s = 1, .g = 1 };
	struct kvm_regs regs = {
		.rip = entry_gpa,
		.rsi = BOOT_PARAMS_GPA,
		.rsp = BOOT_STACK_GPA,
		.rflags = X86_EFLAGS_FIXED,
	};
	struct kvm_sregs s;
	int r = kvm_call(vcpu, KVM_GET_SREGS, &s, err);

	if (r < 0)
		return r;
	s.cs = s.ds = flat;
	s.cs.selector = SELECTOR_CODE;
	s.cs.type = 11; /* execute, read, accessed */
	s.cs.l = 1;
	s.ds.selector = SELECTOR_DATA;
	s.ds.type = 3; /* read, write, accessed */
	s.ds.db = 1;
	s.es = s.fs = s.gs = s.ss = s.ds;
	/* Intel enters a guest only with a busy 64-bit TSS. */
	s.tr = (struct kvm_segment){
		.selector = SELECTOR_TASK, .limit = 0x67, .type = 11, .present = 1
	};
	s.gdt = (struct kvm_dtable){ .base = GDT_GPA, .limit = SELECTOR_TASK - 1 };
	s.idt = (struct kvm_dtable){ 0 };
	s.cr0 = X86_CR0_PE | X86_CR0_ET | X86_CR0_NE | X86_CR0_PG;
	s.cr3 = PAGE_TABLES_GPA;
	s.cr4 = X86_CR4_PAE;
	s.efer = EFER_LONG_MODE;
	r = kvm_call(vcpu, KVM_SET_SREGS, &s, err);
	return r < 0 ? r : kvm_call(vcpu, KVM_SET_REGS, &regs, err);
}

/* What firmware would do for each CPU. Without the MTRR default, the root would be uncached. */
static int set_up_cpu(struct machine *m, uint32_t index, const struct cpuid *offered,
		      struct error *err)
{
	struct cpuid cpuid = *offered;
	int vcpu = m->vcpu_fds[index], r;
	uint64_t misc;

	if (cpuid_tailor(&cpuid, index, m->cpus) < 0)
		return fail(err, -E2BIG, "this CPU has more than %d CPUID leaves",
			    CPUID_ENTRIES_MAX);
	if ((r = kvm_call(vcpu, KVM_SET_CPUID2, &cpuid, err)) < 0 ||
	    (r = msr_get(vcpu, MSR_MISC_ENABLE, &misc, err)) < 0 ||
	    (r = msr_set(vcpu, MSR_MISC_ENABLE, misc | MISC_FAST_STRINGS, err)) < 0)
		return r;
	return msr_set(vcpu, MSR_MTRR_DEF_TYPE, MTRR_ENABLED_WRITE_BACK, err);
}

int boot_linux(struct machine *m, int kernel_fd, int initramfs_fd, struct error *err)
{
	cleanup_unmap struct span elf = { 0 }, initramfs = { 0 };
	struct cpuid offered = { .count = CPUID_ENTRIES_MAX };
	struct loaded_kernel kernel;
	int r;

	if ((r = kvm_call(m->kvm, KVM_GET_SUPPORTED_CPUID, &offered, err)) < 0 ||
	    (r = map_file(kernel_fd, "kernel", &elf, err)) < 0 ||
	    (r = map_file(initramfs_fd, "initramfs", &initramfs, err)) < 0 ||
	    (r = kernel_load(&m->mem, elf, &kernel, err)) < 0)
		return r;

	uint64_t initramfs_gpa = ALIGN_UP(kernel.end_gpa, 2 * MIB);
	void *room = memory_at(&m->mem, initramfs_gpa, initramfs.len);

	if (!room || !initramfs.data)
		return fail(err, -ENOMEM, "the guest initramfs does not fit in guest memory");
	memcpy(room, initramfs.data, initramfs.len);
	write_params(&m->mem, initramfs_gpa, initramfs.len);
	write_cmdline(&m->mem, cpuid_restore_cx16(&offered));
	write_tables(&m->mem);
	mptable_write(&m->mem, m->cpus);
	for (uint32_t i = 0; r == 0 && i < m->cpus; i++)
		r = set_up_cpu(m, i, &offered, err);
	return r < 0 ? r : enter_long_mode(m->vcpu_fds[0], kernel.entry_gpa, err);
}
