#include "supervisor/vmm/start.h"

#include <fcntl.h>

#include "lib/msg/channel.h"
#include "supervisor/vmm/machine/boot.h"
#include "supervisor/vmm/snapshot/working_set.h"
#include "supervisor/vmm/syscalls.h"

static int receive_start(struct vmm *v, struct error *err)
{
	struct vmm_msg m;

	/* A message's spans last only until the next one, so keep a copy. */
	v->start_bytes = BUF_INIT(CHANNEL_MESSAGE_MAX);
	if (channel_receive(VMM_FD_CORE, vmm_msg_fields, &m, NULL) < 0 || m.type != VMM_START ||
	    wire_encode(vmm_msg_fields, &m, &v->start_bytes) < 0 ||
	    wire_decode(vmm_msg_fields, &v->start, buf_span(&v->start_bytes)) < 0)
		return fail(err, -EBADMSG, "core did not say what to start");
	return 0;
}

static bool was_given(int fd)
{
	return fcntl(fd, F_GETFD) >= 0;
}

/* This goes first: whatever is opened may get the number of a descriptor that core left out. */
static void take_files(struct vmm *v)
{
	struct saver *saver = &v->saver;
	enum vmm_mode mode = v->start.start.mode;

	saver->root = was_given(VMM_FD_ROOT_ORIGINAL) ? VMM_FD_ROOT_ORIGINAL : VMM_FD_ROOT;
	saver->base_original = was_given(VMM_FD_BASE_ORIGINAL) ? VMM_FD_BASE_ORIGINAL : 0;
	saver->base = -1;
	saver->agent_version = AGENT_VERSION;
	if (mode == VMM_RESTORE)
		saver->base = VMM_FD_MEMORY;
	if (mode == VMM_RESUME && was_given(VMM_FD_BASE))
		saver->base = VMM_FD_BASE;
	saver->pagemap = openat(VMM_FD_PROC, "pagemap", O_RDONLY | O_CLOEXEC);
	close(VMM_FD_PROC);
}

static int load_guest(struct vmm *v, uint64_t *clock_ns, struct error *err)
{
	struct machine *m = &v->machine;
	enum vmm_mode mode = v->start.start.mode;
	int r;

	if (mode != VMM_RESTORE && mode != VMM_RESUME) {
		r = boot_linux(m, VMM_FD_KERNEL, VMM_FD_INITRAMFS, err);
		close(VMM_FD_KERNEL);
		close(VMM_FD_INITRAMFS);
		return r;
	}
	if (mode == VMM_RESTORE) {
		r = snapshot_restore(m, clock_ns, VMM_FD_STATE, VMM_FD_MEMORY, err);
		/* Once the guest had written past a cut, it would read zeros there. */
		if (r == 0 && lseek(VMM_FD_DISK, 0, SEEK_END) < (off_t)m->disk.bytes)
			r = fail(err, -EBADMSG, "the snapshot's disk is cut short");
		v->unloadable = r < 0;
	} else {
		r = save_resume(&v->saver, m, clock_ns, VMM_FD_STATE, VMM_FD_MEMORY, err);
		close(VMM_FD_MEMORY);
	}
	close(VMM_FD_STATE);
	if (r == 0)
		working_set_map(m, v->saver.base);
	return r;
}

static int watch_all(struct vmm *v, struct error *err)
{
	v->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (v->epoll < 0)
		return fail(err, -errno, "make an epoll instance: %m");

	int r = vmm_watch(v, VMM_FD_CORE, SOURCE_CORE, err);

	if (r == 0)
		r = vmm_watch(v, v->vcpus.ended_fd, SOURCE_VCPUS, err);
	if (r == 0 && v->start.start.mode != VMM_BAKE && !vmm_is_revived(v))
		r = vmm_watch(v, VMM_FD_STREAM, SOURCE_STREAM, err);
	for (int device = 0; r == 0 && device < DEVICE_BAY; device++)
		r = vmm_watch(v, v->machine.notify_fds[device], device, err);
	return r;
}

int vmm_start(struct vmm *v, struct error *err)
{
	struct machine *m = &v->machine;
	uint64_t clock_ns = 0;
	int r = receive_start(v, err);

	if (r < 0)
		return r;
	take_files(v);
	if ((r = machine_init(m, &v->start.start.spec, VMM_FD_KVM, VMM_FD_ROOT, VMM_FD_DISK, err)) <
		    0 ||
	    (r = msrs_list(m->kvm, &v->saver.chosen, err)) < 0 ||
	    (r = load_guest(v, &clock_ns, err)) < 0 ||
	    (r = vcpus_init(&v->vcpus, m, clock_ns, err)) < 0 || (r = watch_all(v, err)) < 0)
		return r;

	bool baking = v->start.start.mode == VMM_BAKE;

	if (!baking)
		close(VMM_FD_KVM);
	v->door = VMM_FD_DOOR;
	v->delivery = DELIVERY_INIT;
	v->delivery.core = VMM_FD_CORE;
	v->control.streams = &m->vsock.streams;
	warmup_init(&v->warmup, &v->start);
	v->warmup.hurry |= baking; /* its rehearsal is a stage of its own */
	return syscalls_confine(baking, err);
}
