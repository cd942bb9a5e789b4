#include "supervisor/vmm/machine/machine.h"

#include <linux/virtio_mmio.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "supervisor/vmm/device/pmem.h"

/* Linux maps persistent memory in sections of this size. */
#define ROOT_UNIT_BYTES (2 * MIB)

enum memory_slot {
	SLOT_LOW_RAM,
	SLOT_HIGH_RAM,
	SLOT_ROOT
};

/* Its size is 0 if the guest has no such memory. */
static struct kvm_userspace_memory_region ram_slot(const struct machine *m, enum memory_slot slot)
{
	bool high = slot == SLOT_HIGH_RAM;

	return (struct kvm_userspace_memory_region){
		.slot = slot,
		.guest_phys_addr = high ? HIGH_RAM_GPA : 0,
		.memory_size = high ? memory_high_bytes(&m->mem) : memory_low_bytes(&m->mem),
		.userspace_addr = (uintptr_t)m->mem.host + (high ? LOW_RAM_MAX : 0),
	};
}

/* With anew, each slot is removed first, and with it all that KVM has mapped of it. */
static int set_ram(struct machine *m, uint32_t flags, bool anew, struct error *err)
{
	int r = 0;

	for (int slot = SLOT_LOW_RAM; r == 0 && slot <= SLOT_HIGH_RAM; slot++) {
		struct kvm_userspace_memory_region region = ram_slot(m, slot),
						   none = { .slot = slot };

		region.flags = flags;
		if (region.memory_size > 0 && anew)
			r = kvm_call(m->vm, KVM_SET_USER_MEMORY_REGION, &none, err);
		if (region.memory_size > 0 && r == 0)
			r = kvm_call(m->vm, KVM_SET_USER_MEMORY_REGION, &region, err);
	}
	return r;
}

/* A fault on a page that could be written maps it so, and logs it, even if it was only read. */
int machine_start_log(struct machine *m, struct error *err)
{
	return set_ram(m, KVM_MEM_LOG_DIRTY_PAGES, true, err);
}

int machine_stop_log(struct machine *m, struct pages *touched, struct error *err)
{
	uint32_t groups = m->mem.bytes / GROUP_BYTES;
	cleanup_free uint64_t *masks = calloc(groups, sizeof(*masks));
	int r = masks ? 0 : -ENOMEM;

	for (int slot = SLOT_LOW_RAM; r == 0 && slot <= SLOT_HIGH_RAM; slot++) {
		struct kvm_dirty_log log = { .slot = slot };

		if (ram_slot(m, slot).memory_size == 0)
			continue;
		log.dirty_bitmap = masks + (slot == SLOT_HIGH_RAM ? LOW_RAM_MAX / GROUP_BYTES : 0);
		r = kvm_call(m->vm, KVM_GET_DIRTY_LOG, &log, err);
	}
	for (uint32_t i = 0; r == 0 && i < groups; i++)
		r = pages_add_group(touched, (struct page_group){ i, masks[i] });
	if (r == -ENOMEM)
		return fail(err, r, "no memory to list the guest's pages");
	return r ?: set_ram(m, 0, false, err);
}

/* The root lies above RAM. Every sandbox of the template maps the same pages, read-only. */
static int add_root(struct machine *m, int fd, struct error *err)
{
	uint64_t gpa = ALIGN_UP(HIGH_RAM_GPA + memory_high_bytes(&m->mem), GIB);
	struct stat st;

	if (fstat(fd, &st) < 0)
		return fail(err, -errno, "examine the root image: %m");
	m->root_bytes = st.st_size;
	if (m->root_bytes == 0 || m->root_bytes % ROOT_UNIT_BYTES)
		return fail(err, -EINVAL, "the root image's size is not a multiple of 2 MiB");

	void *host = mmap(NULL, m->root_bytes, PROT_READ, MAP_SHARED, fd, 0);

	if (host == MAP_FAILED)
		return fail(err, -errno, "map the root image: %m");
	pmem_init(&m->root, &m->mem, gpa, m->root_bytes);
	m->root_host = host;
	m->root_gpa = gpa;

	struct kvm_userspace_memory_region region = { SLOT_ROOT, KVM_MEM_READONLY, gpa,
						      m->root_bytes, (uintptr_t)host };

	return kvm_call(m->vm, KVM_SET_USER_MEMORY_REGION, &region, err);
}

/* Each notifier that KVM is told of makes a start wait for two grace periods. These are not worth it. */
static bool is_seldom_notified(uint64_t device)
{
	return device == DEVICE_ROOT || device == DEVICE_BALLOON;
}

static int add_notifier(struct machine *m, enum device device, struct error *err)
{
	/* With no length, any write matches, and KVM need not decode the instruction. */
	struct kvm_ioeventfd event = {
		.addr = device_gpa(device) + VIRTIO_MMIO_QUEUE_NOTIFY,
		.fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
	};

	if (event.fd < 0)
		return fail(err, -errno, "make an eventfd: %m");
	m->notify_fds[device] = event.fd;
	return is_seldom_notified(device) ? 0 : kvm_call(m->vm, KVM_IOEVENTFD, &event, err);
}

/* Counters would be state that no snapshot holds, and a finer clock for side channels. */
static int disable_counters(struct machine *m, struct error *err)
{
	struct kvm_enable_cap cap = { .cap = KVM_CAP_PMU_CAPABILITY,
				      .args = { KVM_PMU_CAP_DISABLE } };
	int r = kvm_call(m->vm, KVM_CHECK_EXTENSION, KVM_CAP_PMU_CAPABILITY, err);

	return r > 0 ? kvm_call(m->vm, KVM_ENABLE_CAP, &cap, err) : r;
}

/*
 * A guest can keep an Intel core in one instruction for ever, deaf to interrupts. Newer ones can be
 * told to leave the guest then. The window is 0, to which the CPU adds a safe margin of its own.
 */
static int enable_notify_exits(struct machine *m, struct error *err)
{
	struct kvm_enable_cap cap = { .cap = KVM_CAP_X86_NOTIFY_VMEXIT,
				      .args = { KVM_X86_NOTIFY_VMEXIT_ENABLED } };
	int r = kvm_call(m->vm, KVM_CHECK_EXTENSION, KVM_CAP_X86_NOTIFY_VMEXIT, err);

	return r > 0 ? kvm_call(m->vm, KVM_ENABLE_CAP, &cap, err) : r;
}

/* Unless it is told otherwise, KVM lets a guest use the paravirtual features that CPUID hides. */
static int add_vcpu(struct machine *m, unsigned long index, struct error *err)
{
	struct kvm_enable_cap cap = { .cap = KVM_CAP_ENFORCE_PV_FEATURE_CPUID, .args = { 1 } };
	int fd = m->vcpu_fds[index] = kvm_call(m->vm, KVM_CREATE_VCPU, index, err);

	return fd < 0 ? fd : kvm_call(fd, KVM_ENABLE_CAP, &cap, err);
}

/*
 * Where the TSC is not constant, as under emulation, KVM gives new vCPUs the rate that the kernel
 * guessed early in its boot. If the kernel has since refined that by over 250 ppm, KVM tries to
 * scale, cannot, and goes on believing that the guest's TSC stands still. Every timer then fires
 * late by the node's uptime. A rate of 0 asks for the kernel's present one.
 */
static int use_host_tsc_rate(struct machine *m, struct error *err)
{
	int r = kvm_call(m->vm, KVM_SET_TSC_KHZ, 0, err);

	if (r == 0)
		r = kvm_call(m->vm, KVM_GET_TSC_KHZ, 0, err);
	if (r == 0)
		return fail(
			err, -ENOTSUP,
			"the node's kernel could not measure the TSC, so no guest's timer would "
			"fire. Give the rate on its command line, as tsc_early_khz=");
	return MIN(r, 0);
}

int machine_init(struct machine *m, const struct sandbox_spec *spec, int kvm, int root_fd,
		 int disk_fd, struct error *err)
{
	int r = kvm_call(kvm, KVM_CREATE_VM, 0, err);

	if (r < 0)
		return r;
	*m = (struct machine){
		.kvm = kvm,
		.vm = r,
		.cpus = spec->cpus,
		.serial = SERIAL_INIT,
		.devices = { &m->vsock.dev, &m->disk.dev, &m->root, &m->balloon.dev },
	};
	vsock_init(&m->vsock, &m->mem);
	block_init(&m->disk, &m->mem, disk_fd, spec->disk_bytes);
	balloon_init(&m->balloon, &m->mem);
	for (int bay = 0; bay < BAYS; bay++) {
		bay_init(&m->bays[bay], &m->mem);
		m->devices[DEVICE_BAY + bay] = &m->bays[bay].dev;
		m->notify_fds[DEVICE_BAY + bay] = -1;
	}

	/* Memory goes first: a slot added after a device waits longer for KVM's readers. */
	if ((r = memory_init(&m->mem, spec->memory_bytes, err)) < 0 ||
	    (r = set_ram(m, 0, false, err)) < 0 || (r = add_root(m, root_fd, err)) < 0 ||
	    (r = kvm_call(m->vm, KVM_SET_TSS_ADDR, (unsigned long)TSS_GPA, err)) < 0 ||
	    (r = disable_counters(m, err)) < 0 || (r = enable_notify_exits(m, err)) < 0 ||
	    (r = use_host_tsc_rate(m, err)) < 0 ||
	    (r = kvm_call(m->vm, KVM_CREATE_IRQCHIP, 0, err)) < 0)
		return r;
	for (int device = 0; r >= 0 && device < DEVICE_BAY; device++)
		r = add_notifier(m, device, err);
	for (unsigned long i = 0; r >= 0 && i < m->cpus; i++)
		r = add_vcpu(m, i, err);
	return MIN(r, 0);
}

int machine_attach(struct machine *m, uint32_t bay, int fd, bool writable, struct error *err)
{
	enum device device = DEVICE_BAY + bay;
	int r;

	if (m->bays[bay].use != BLOCK_EMPTY)
		return fail(err, -EBUSY, "bay %u has a volume already", bay);
	if ((r = add_notifier(m, device, err)) < 0 ||
	    (r = bay_fill(&m->bays[bay], fd, writable, m->notify_fds[device], err)) < 0)
		return r;
	/* A guest that was saved may have left requests. */
	return machine_serve(m, device, err);
}

/* All of the guest's interrupts are edge-triggered. */
static int pulse(struct machine *m, uint32_t irq, struct error *err)
{
	struct kvm_irq_level high = { .irq = irq, .level = 1 }, low = { .irq = irq, .level = 0 };
	int r = kvm_call(m->vm, KVM_IRQ_LINE, &high, err);

	return r < 0 ? r : kvm_call(m->vm, KVM_IRQ_LINE, &low, err);
}

void machine_port_io(struct machine *m, struct kvm_run *run)
{
	uint8_t *data = (uint8_t *)run + run->io.data_offset;
	unsigned int offset = run->io.port - SERIAL_PORT;
	bool reading = run->io.direction == KVM_EXIT_IO_IN;
	struct error ignored; /* a console that stalls harms only its guest */

	if (offset >= SERIAL_REGISTERS || run->io.size != 1) {
		if (reading)
			memset(data, 0xff, (size_t)run->io.size * run->io.count);
		return;
	}
	for (uint32_t i = 0; i < run->io.count; i++) {
		if (reading)
			data[i] = serial_read(&m->serial, offset);
		else if (serial_write(&m->serial, offset, data[i]))
			pulse(m, SERIAL_IRQ, &ignored);
	}
}

static void write_device(struct machine *m, enum device device, uint64_t offset, const void *data,
			 uint32_t len)
{
	struct error ignored; /* it would tell only of the guest's own mistake */

	if (virtio_write(m->devices[device], offset, data, len))
		pulse(m, VIRTIO_IRQ + device, &ignored);
}

void machine_mmio(struct machine *m, struct kvm_run *run)
{
	uint64_t device = (run->mmio.phys_addr - VIRTIO_GPA) / PAGE_BYTES;
	uint64_t offset = run->mmio.phys_addr % PAGE_BYTES;
	uint32_t len = MIN(run->mmio.len, sizeof(run->mmio.data));

	if (is_seldom_notified(device) && run->mmio.is_write && offset == VIRTIO_MMIO_QUEUE_NOTIFY)
		eventfd_write(m->notify_fds[device], 1);
	else if (device < DEVICES && run->mmio.is_write)
		write_device(m, device, offset, run->mmio.data, len);
	else if (device < DEVICES)
		virtio_read(m->devices[device], offset, run->mmio.data, len);
	else if (!run->mmio.is_write)
		memset(run->mmio.data, 0xff, len);
}

bool machine_has_shut_down(const struct machine *m)
{
	return __atomic_load_n(&m->vsock.dev.abandoned, __ATOMIC_SEQ_CST);
}

int machine_serve(struct machine *m, enum device device, struct error *err)
{
	int r = virtio_serve(m->devices[device]);

	if (r < 0)
		return fail(err, r, "the %s device: %s", m->devices[device]->kind->name,
			    strerror(-r));
	if (m->devices[device]->behind && m->notify_fds[device] >= 0)
		eventfd_write(m->notify_fds[device], 1);
	return r > 0 ? pulse(m, VIRTIO_IRQ + device, err) : 0;
}
