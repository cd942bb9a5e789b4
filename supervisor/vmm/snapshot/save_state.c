#include "supervisor/vmm/snapshot/save_state.h"

#define SAVE_MAGIC 0x657661736e6c696b /* "kilnsave" */

struct save_state *save_state_new(void)
{
	return calloc(1, sizeof(struct save_state));
}

void save_state_free(struct save_state **s)
{
	if (*s)
		pages_done(&(*s)->changed);
	free(*s);
	*s = NULL;
}

static void device_fields(struct wire *w, struct virtio_state *device)
{
	uint32_t queues = VIRTIO_QUEUES_MAX;

	virtio_registers_fields(w, &device->registers);
	wire_count(w, &queues, VIRTIO_QUEUES_MAX);
	for (uint32_t i = 0; i < queues; i++)
		virtq_state_fields(w, &device->queues[i]);
}

static void streams_fields(struct wire *w, struct streams_state *streams)
{
	wire_u32(w, &streams->first_port);
	wire_u32(w, &streams->uses);
	wire_count(w, &streams->reset_count, ARRAY_LEN(streams->resets));
	for (uint32_t i = 0; i < streams->reset_count; i++) {
		wire_u32(w, &streams->resets[i].host_port);
		wire_u32(w, &streams->resets[i].guest_port);
		wire_u32(w, &streams->resets[i].received);
	}
}

static void base_fields(struct wire *w, struct extents *base, uint64_t memory_bytes)
{
	uint64_t end = 0;

	wire_count(w, &base->count, EXTENTS_MAX);
	for (struct extent *e = base->at; e < base->at + base->count; e++) {
		wire_bounded(w, &e->offset, memory_bytes);
		wire_bounded(w, &e->bytes, memory_bytes - e->offset);
		wire_check(w, e->offset >= end && e->bytes > 0 &&
				      (e->offset | e->bytes) % PAGE_BYTES == 0);
		end = e->offset + e->bytes;
	}
}

void save_state_fields(struct wire *w, void *message)
{
	struct save_state *s = message;
	struct snapshot *m = &s->machine;
	uint64_t magic = SAVE_MAGIC;

	wire_u64(w, &magic);
	wire_check(w, magic == SAVE_MAGIC);
	wire_u32(w, &s->version);
	wire_check(w, s->version == SAVE_VERSION);
	wire_u32(w, &s->agent_version);
	wire_check(w, s->agent_version >= SAVE_AGENT_VERSION_MIN);
	wire_count(w, &m->cpu_count, SANDBOX_CPUS_MAX);
	wire_bounded(w, &m->memory_bytes, SANDBOX_MEMORY_MAX);
	wire_u64(w, &m->disk_bytes);
	wire_u64(w, &m->root_bytes);
	wire_u64(w, &m->clock_ns);
	wire_u32(w, &s->device_count);
	wire_check(w, s->device_count <= DEVICES);
	if (w->error)
		return;
	for (uint32_t i = 0; i < s->device_count; i++)
		device_fields(w, &m->devices[i]);
	serial_registers_fields(w, &m->serial);
	stream_credit_fields(w, &m->credit);
	streams_fields(w, &s->streams);
	base_fields(w, &m->extents, m->memory_bytes);
	pages_fields(w, &s->changed, m->memory_bytes);
	for (uint32_t i = 0; i < IRQCHIPS; i++) {
		WIRE_OBJECT(w, m->irqchips[i]);
		wire_check(w, m->irqchips[i].chip_id == i);
	}
	for (uint32_t i = 0; i < m->cpu_count; i++)
		cpu_state_fields(w, &m->cpus[i]);
}

int save_state_parse(struct save_state *s, struct span file, struct error *err)
{
	int r = wire_decode(save_state_fields, s, file);

	if (r < 0 && (s->version > SAVE_VERSION || s->device_count > DEVICES))
		return fail(err, r, "its memory was saved by a later release of kiln");
	if (r == -ENOMEM)
		return fail(err, r, "no memory to read the saved state");
	return r < 0 ? fail(err, r, "its saved state is damaged") : 0;
}
