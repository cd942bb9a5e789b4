#include "supervisor/vmm/snapshot/snapshot.h"

#include "lib/file.h"

#define SNAPSHOT_MAGIC 0x70616e736e6c696b /* "kilnsnap" */
#define STATE_FILE_MAX sizeof(struct snapshot)

void snapshot_fields(struct wire *w, void *message)
{
	struct snapshot *s = message;
	uint64_t magic = SNAPSHOT_MAGIC;

	wire_u64(w, &magic);
	wire_check(w, magic == SNAPSHOT_MAGIC);
	wire_u32(w, &s->version);
	wire_check(w, s->version == SNAPSHOT_VERSION);
	wire_count(w, &s->cpu_count, SANDBOX_CPUS_MAX);
	wire_u64(w, &s->memory_bytes);
	wire_u64(w, &s->disk_bytes);
	wire_u64(w, &s->root_bytes);
	wire_u64(w, &s->clock_ns);
	WIRE_OBJECT(w, s->irqchips);
	serial_registers_fields(w, &s->serial);
	for (int i = 0; i < DEVICES; i++)
		virtio_state_fields(w, &s->devices[i]);
	stream_credit_fields(w, &s->credit);
	extents_fields(w, &s->extents);
	for (uint32_t i = 0; i < s->cpu_count; i++)
		cpu_state_fields(w, &s->cpus[i]);
}

int snapshot_capture(struct machine *m, uint64_t clock_ns, const struct msrs *chosen,
		     struct snapshot *s, struct error *err)
{
	const struct stream *first = &m->vsock.streams.first;
	int r = 0;

	s->cpu_count = m->cpus;
	s->memory_bytes = m->mem.bytes;
	s->disk_bytes = m->disk.bytes;
	s->root_bytes = m->root_bytes;
	s->clock_ns = clock_ns;
	/* Devices go first: what they complete raises interrupts, which are KVM's state. */
	for (int i = 0; r == 0 && i < DEVICES; i++) {
		r = machine_serve(m, i, err);
		virtio_save(m->devices[i], &s->devices[i]);
	}
	if (r == 0 &&
	    (first->phase != STREAM_OPEN || first->from_guest.len > 0 || first->to_guest.len > 0))
		return fail(err, -EBUSY, "the stream to the agent is not quiet");
	s->credit = first->credit;
	s->serial = m->serial.registers;
	for (uint32_t i = 0; r == 0 && i < m->cpus; i++)
		r = cpu_state_save(m->vcpu_fds[i], chosen, &s->cpus[i], err);
	for (int i = 0; r == 0 && i < IRQCHIPS; i++) {
		s->irqchips[i].chip_id = i;
		r = kvm_call(m->vm, KVM_GET_IRQCHIP, &s->irqchips[i], err);
	}
	return r;
}

int snapshot_save(struct machine *m, uint64_t clock_ns, int state_fd, int memory_fd,
		  struct error *err)
{
	cleanup_free struct snapshot *s = calloc(1, sizeof(*s));
	cleanup_buf struct buf file = BUF_INIT(STATE_FILE_MAX);
	struct msrs chosen;
	int r;

	if (!s)
		return fail(err, -ENOMEM, "no memory to save the guest");
	s->version = SNAPSHOT_VERSION;
	if ((r = msrs_list(m->kvm, &chosen, err)) < 0 ||
	    (r = snapshot_capture(m, clock_ns, &chosen, s, err)) < 0)
		return r;
	if (m->vsock.streams.reset_count > 0)
		return fail(err, -EBUSY, "the guest has yet to hear of a refused connection");
	if ((r = memory_save(&m->mem, memory_fd, &s->extents, err)) < 0)
		return r;
	m->mem.base = s->extents;
	if ((r = wire_encode(snapshot_fields, s, &file)) < 0 ||
	    (r = write_all(state_fd, file.data, file.len)) < 0)
		return fail(err, r, "write the snapshot's state: %s", strerror(-r));
	return 0;
}

static int load(int state_fd, struct snapshot *s, struct error *err)
{
	cleanup_buf struct buf file = BUF_INIT(STATE_FILE_MAX);
	int r = read_all(state_fd, &file);

	if (r < 0)
		return fail(err, r, "read the snapshot's state: %s", strerror(-r));
	r = wire_decode(snapshot_fields, s, buf_span(&file));
	if (r < 0 && s->version > SNAPSHOT_VERSION)
		return fail(err, r, "the snapshot has format %u, and this vmm reads %d", s->version,
			    SNAPSHOT_VERSION);
	return r < 0 ? fail(err, r, "the snapshot's state is damaged") : 0;
}

int snapshot_check_size(const struct machine *m, const struct snapshot *s, struct error *err)
{
	if (s->cpu_count != m->cpus || s->memory_bytes != m->mem.bytes ||
	    s->disk_bytes != m->disk.bytes || s->root_bytes != m->root_bytes)
		return fail(err, -EINVAL, "the snapshot is of a sandbox of another size");
	return 0;
}

int snapshot_apply(struct machine *m, struct snapshot *s, struct error *err)
{
	int r = 0;

	for (uint32_t i = 0; r == 0 && i < m->cpus; i++)
		r = cpu_state_restore(m->vm, m->vcpu_fds[i], m->vcpu_fds[0], &s->cpus[i], err);
	for (int i = 0; r == 0 && i < IRQCHIPS; i++)
		r = kvm_call(m->vm, KVM_SET_IRQCHIP, &s->irqchips[i], err);
	for (int i = 0; r == 0 && i < DEVICES; i++)
		if (virtio_restore(m->devices[i], &s->devices[i]) < 0)
			r = fail(err, -EBADMSG, "the snapshot has a bad %s queue",
				 m->devices[i]->kind->name);
	m->serial.registers = s->serial;
	m->vsock.streams.first.credit = s->credit;
	m->vsock.streams.first.phase = STREAM_OPEN;
	return r;
}

int snapshot_restore(struct machine *m, uint64_t *clock_ns, int state_fd, int memory_fd,
		     struct error *err)
{
	cleanup_free struct snapshot *s = calloc(1, sizeof(*s));
	int r = s ? load(state_fd, s, err) : fail(err, -ENOMEM, "no memory to restore the guest");

	if (!s || r < 0)
		return r;
	if ((r = snapshot_check_size(m, s, err)) < 0 ||
	    (r = memory_restore(&m->mem, memory_fd, &s->extents, err)) < 0 ||
	    (r = snapshot_apply(m, s, err)) < 0)
		return r;
	*clock_ns = s->clock_ns;
	return 0;
}
