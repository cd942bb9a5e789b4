#include "tests/vmm/driver.h"

#include <assert.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/msg/agent_msg.h"

#define GAP "gap"

struct driver *driver_new(uint64_t memory_bytes, uint32_t split, unsigned int seed)
{
	struct driver *d = calloc(1, sizeof(*d));

	assert(d);
	d->mem = (struct memory){ .host = calloc(1, memory_bytes), .bytes = memory_bytes };
	assert(d->mem.host);
	d->split = split;
	d->seed = seed;
	return d;
}

void driver_free(struct driver *d)
{
	free(d->mem.host);
	free(d);
}

uint32_t reg_read(struct virtio *dev, uint64_t offset)
{
	uint32_t value;

	virtio_read(dev, offset, &value, sizeof(value));
	return value;
}

void reg_write(struct virtio *dev, uint64_t offset, uint32_t value)
{
	virtio_write(dev, offset, &value, sizeof(value));
}

static void start_queue(struct driver *d, uint32_t queue)
{
	uint64_t gpa = PAGE_BYTES * 3 * queue;
	uint8_t *host = memset(d->mem.host + gpa, 0, 3 * PAGE_BYTES);

	d->queues[queue] = (struct driver_queue){
		.ring = { VIRTQ_SIZE_MAX, (void *)host, (void *)(host + PAGE_BYTES),
			  (void *)(host + 2 * PAGE_BYTES) },
	};
	reg_write(d->dev, VIRTIO_MMIO_QUEUE_SEL, queue);
	reg_write(d->dev, VIRTIO_MMIO_QUEUE_NUM, VIRTQ_SIZE_MAX);
	reg_write(d->dev, VIRTIO_MMIO_QUEUE_DESC_LOW, gpa);
	reg_write(d->dev, VIRTIO_MMIO_QUEUE_AVAIL_LOW, gpa + PAGE_BYTES);
	reg_write(d->dev, VIRTIO_MMIO_QUEUE_USED_LOW, gpa + 2 * PAGE_BYTES);
	reg_write(d->dev, VIRTIO_MMIO_QUEUE_READY, 1);
	assert(reg_read(d->dev, VIRTIO_MMIO_QUEUE_READY) == 1);
}

void driver_start(struct driver *d, struct virtio *dev, uint64_t features)
{
	uint32_t status = VIRTIO_CONFIG_S_ACKNOWLEDGE | VIRTIO_CONFIG_S_DRIVER;

	d->dev = dev;
	reg_write(dev, VIRTIO_MMIO_STATUS, 0);
	reg_write(dev, VIRTIO_MMIO_STATUS, status);
	for (uint32_t page = 0; page < 2; page++) {
		reg_write(dev, VIRTIO_MMIO_DRIVER_FEATURES_SEL, page);
		reg_write(dev, VIRTIO_MMIO_DRIVER_FEATURES, features >> (32 * page));
	}
	status |= VIRTIO_CONFIG_S_FEATURES_OK;
	reg_write(dev, VIRTIO_MMIO_STATUS, status);
	for (uint32_t queue = 0; queue < dev->kind->queues; queue++)
		start_queue(d, queue);
	reg_write(dev, VIRTIO_MMIO_STATUS, status | VIRTIO_CONFIG_S_DRIVER_OK);
}

uint32_t driver_room(const struct driver *d, int queue)
{
	const struct driver_queue *q = &d->queues[queue];

	return VIRTQ_SIZE_MAX / d->split - (uint16_t)(q->posted - q->reaped);
}

/* Half of all cuts fall within the first bytes, where a header is. Pieces may be empty. */
static uint32_t cut(struct driver *d, uint32_t left)
{
	uint32_t most = rand_r(&d->seed) % 2 ? MIN(left, 20) : left;

	return rand_r(&d->seed) % (most + 1);
}

void driver_post(struct driver *d, int queue, struct span readable, uint32_t writable_bytes)
{
	struct driver_queue *q = &d->queues[queue];
	uint32_t head = q->posted * d->split % VIRTQ_SIZE_MAX;
	uint64_t share = (d->mem.bytes - DRIVER_RINGS_BYTES) / VIRTIO_QUEUES_MAX / VIRTQ_SIZE_MAX;
	uint64_t gpa = DRIVER_RINGS_BYTES + (queue * VIRTQ_SIZE_MAX + head) * share;
	uint32_t readers = writable_bytes == 0 ? d->split : readable.len == 0 ? 0 : d->split / 2;
	uint32_t left[] = { readable.len, writable_bytes };

	assert(readable.len + writable_bytes + d->split * sizeof(GAP) <= d->split * share);
	for (uint32_t i = 0; i < d->split; i++) {
		bool writing = i >= readers, last = i + 1 == d->split;
		uint32_t len = last || i + 1 == readers ? left[writing] : cut(d, left[writing]);

		q->ring.desc[head + i] = q->shadow[head + i] = (struct vring_desc){
			.addr = gpa,
			.len = len,
			.flags = (writing ? VRING_DESC_F_WRITE : 0) |
				 (last ? 0 : VRING_DESC_F_NEXT),
			.next = head + i + 1,
		};
		if (writing)
			memset(d->mem.host + gpa, 0xee, len);
		else if (len > 0)
			memcpy(d->mem.host + gpa, readable.data + readable.len - left[0], len);
		memcpy(d->mem.host + gpa + len, GAP, sizeof(GAP));
		gpa += len + sizeof(GAP);
		left[writing] -= len;
	}
	q->ring.avail->ring[q->posted % VIRTQ_SIZE_MAX] = head;
	q->ring.avail->idx = ++q->posted;
	d->kicked |= vring_need_event(vring_avail_event(&q->ring), q->posted, q->posted - 1);
}

int driver_reap(struct driver *d, int queue, void *out)
{
	struct driver_queue *q = &d->queues[queue];
	struct vring_used_elem used = q->ring.used->ring[q->reaped % VIRTQ_SIZE_MAX];
	uint32_t copied = 0;

	if (q->ring.used->idx == q->reaped)
		return -1;
	assert(used.id == q->reaped * d->split % VIRTQ_SIZE_MAX);
	for (uint32_t i = 0; i < d->split; i++) {
		const struct vring_desc *piece = &q->shadow[used.id + i];

		assert(memcmp(d->mem.host + piece->addr + piece->len, GAP, sizeof(GAP)) == 0);
		if (out && (piece->flags & VRING_DESC_F_WRITE)) {
			memcpy((uint8_t *)out + copied, d->mem.host + piece->addr, piece->len);
			copied += piece->len;
		}
	}
	assert(used.len <= copied);
	vring_used_event(&q->ring) = ++q->reaped;
	return (int)used.len;
}

struct virtio_vsock_hdr stream_header(uint16_t op)
{
	return (struct virtio_vsock_hdr){
		.src_cid = VSOCK_GUEST_CID,
		.dst_cid = VSOCK_HOST_CID,
		.src_port = AGENT_PORT,
		.dst_port = STREAMS_FIRST_PORT,
		.type = VIRTIO_VSOCK_TYPE_STREAM,
		.op = op,
	};
}

int scratch_file(uint64_t bytes)
{
	int fd = memfd_create("scratch", MFD_CLOEXEC);

	assert(fd >= 0 && ftruncate(fd, (off_t)bytes) == 0);
	return fd;
}

uint64_t file_bytes(int fd)
{
	struct stat st;

	assert(fstat(fd, &st) == 0);
	return st.st_size;
}
