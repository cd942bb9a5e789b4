#include <assert.h>
#include <linux/virtio_blk.h>
#include <sys/socket.h>

#include "supervisor/vmm/pmem.h"
#include "tests/vmm/checks.h"
#include "tests/vmm/driver.h"

#define RAM_BYTES (192 * KIB)
#define DISK_BYTES (4 * KIB)
#define PAYLOAD_MAX 1024

struct bench {
	struct cursor moves;
	struct driver *driver;
	struct virtio *dev;
	struct block block;
	struct virtio pmem;
	struct vsock vsock;
	int sockets[2];
	uint32_t holder_wrote;
	uint32_t holder_read;
};

static void post_packet(struct bench *b)
{
	uint8_t packet[sizeof(struct virtio_vsock_hdr) + PAYLOAD_MAX] = { 0 };
	struct virtio_vsock_hdr h = stream_header(draw(&b->moves, 1) % 9);
	uint32_t odd = draw(&b->moves, 1);

	h.len = draw(&b->moves, 2) % PAYLOAD_MAX;
	h.flags = odd & 3;
	h.buf_alloc = draw(&b->moves, 2);
	h.fwd_cnt = odd & 4 ? draw(&b->moves, 4) : b->vsock.streams.first.credit.sent;
	if (odd & 8)
		h.dst_port = AGENT_PORT;
	memcpy(packet, &h, sizeof(h));
	if (odd >= 0xf0)
		packet[draw(&b->moves, 1) % sizeof(h)] ^= 1 << (odd & 7);
	driver_post(b->driver, VSOCK_TX, span_of(packet, sizeof(h) + h.len), 0);
}

static void post_transfer(struct bench *b)
{
	struct virtio_blk_outhdr h = { .type = draw(&b->moves, 1) % 3 };
	uint8_t request[sizeof(h) + PAYLOAD_MAX];
	uint32_t shape = draw(&b->moves, 1);
	uint32_t len = (shape & 1 ? PAYLOAD_MAX : PAYLOAD_MAX / 2) - (shape >= 0xf0);
	bool writing = h.type == VIRTIO_BLK_T_OUT;

	h.sector = shape & 2 ? draw(&b->moves, 8) : shape / 4 % 10;
	memset(request, 0xdd, sizeof(request));
	memcpy(request, &h, sizeof(h));
	driver_post(b->driver, 0, span_of(request, sizeof(h) + (writing ? len : 0)),
		    (writing ? 0 : len) + 1);
}

static void touch_register(struct bench *b, bool writing)
{
	uint64_t offset = draw(&b->moves, 1), shape = draw(&b->moves, 1);
	uint32_t len = shape >= 0xf0 ? 1 + shape % 8 : 4;
	uint64_t value = draw(&b->moves, 1 + shape % 4);
	cleanup_free void *data = malloc(len);

	assert(data);
	memcpy(data, &value, len);
	offset = shape >= 0xf0 ? offset + VIRTIO_MMIO_CONFIG - 8 : offset % 72 * 4;
	if (writing)
		virtio_write(b->dev, offset, data, len);
	else
		virtio_read(b->dev, offset, data, len);
}

/* Most writes land near the start of a ring, where the entries in use are. */
static void scribble(struct bench *b)
{
	uint64_t page = draw(&b->moves, 1), offset = draw(&b->moves, 1);
	size_t len = 1 + page / 32;
	uint64_t value = draw(&b->moves, len);

	memcpy(b->driver->mem.host + page % 6 * PAGE_BYTES + offset, &value, len);
}

static void use_socket(struct bench *b)
{
	static char bytes[4096];
	uint32_t shape = draw(&b->moves, 1);
	ssize_t n = 0;

	if (shape == 0xff)
		shutdown(b->sockets[1], SHUT_WR);
	else if (shape & 1)
		n = send(b->sockets[1], bytes, shape * 8UL, MSG_NOSIGNAL);
	else
		n = read(b->sockets[1], bytes, sizeof(bytes));
	*(shape & 1 ? &b->holder_wrote : &b->holder_read) += MAX(n, 0);
	streams_note(&b->vsock.streams, STREAMS_FIRST_PORT, EPOLLIN | EPOLLOUT);
}

static void check_queues(struct bench *b)
{
	const uint8_t *ram = b->driver->mem.host;
	struct virtio_state state;
	struct virtio copy;

	for (uint32_t i = 0; i < VIRTIO_QUEUES_MAX; i++) {
		const struct virtq *q = &b->dev->queues[i];
		const struct virtq_state *s = &q->state;

		assert(s->next_avail == s->next_used);
		if (!s->ready)
			continue;
		assert(i < b->dev->kind->queues && s->size > 0 && s->size <= VIRTQ_SIZE_MAX);
		assert((uint8_t *)q->desc == ram + s->desc_gpa);
		assert(s->desc_gpa + s->size * 16ULL <= RAM_BYTES);
		assert(s->avail_gpa + 6 + s->size * 2ULL <= RAM_BYTES);
		assert(s->used_gpa + 6 + s->size * 8ULL <= RAM_BYTES);
	}
	/* No state that a guest can reach makes a snapshot that cannot be restored. */
	virtio_save(b->dev, &state);
	virtio_init(&copy, b->dev->kind, b->dev->mem);
	assert(virtio_restore(&copy, &state) == 0);
}

static int serve(struct bench *b)
{
	const struct stream *v = &b->vsock.streams.first;
	int r = virtio_serve(b->dev);

	assert(r == 0 || r == 1 || r == -EBADMSG);
	assert(r != 1 || reg_read(b->dev, VIRTIO_MMIO_INTERRUPT_STATUS) == VIRTIO_MMIO_INT_VRING);
	assert(v->from_guest.len <= STREAM_WINDOW_MAX);
	assert(v->credit.sent <= b->holder_wrote);
	check_queues(b);
	return r;
}

static int move(struct bench *b)
{
	bool vsock = b->dev == &b->vsock.dev;

	switch (draw(&b->moves, 1) % 16) {
	case 0:
		touch_register(b, true);
		return 0;
	case 1:
		touch_register(b, false);
		return 0;
	case 2:
		scribble(b);
		return 0;
	case 3 ... 5:
		use_socket(b);
		return 0;
	case 6 ... 7:
		if (vsock)
			driver_post(b->driver, VSOCK_RX, span_of("", 0), 40 + draw(&b->moves, 1));
		return 0;
	case 8 ... 11:
		(vsock ? post_packet : post_transfer)(b);
		return 0;
	default:
		return serve(b);
	}
}

void check_devices(struct span moves)
{
	struct bench b = { .moves = cursor_of(moves) };
	struct virtio *devices[] = { &b.vsock.dev, &b.block.dev, &b.vsock.dev, &b.pmem };
	uint32_t choice = draw(&b.moves, 1);
	cleanup_close int disk = scratch_file(DISK_BYTES);
	char rest[4096];
	ssize_t n;

	assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, b.sockets) == 0);
	b.driver = driver_new(RAM_BYTES, DRIVER_SPLIT_MAX, choice);
	block_init(&b.block, &b.driver->mem, disk, DISK_BYTES);
	pmem_init(&b.pmem, &b.driver->mem, HIGH_RAM_GPA, 2 * MIB);
	vsock_init(&b.vsock, &b.driver->mem);
	stream_join(&b.vsock.streams.first, b.sockets[0]);
	b.vsock.streams.first.phase = choice & 4 ? STREAM_OPEN : STREAM_IDLE;
	b.dev = devices[choice % ARRAY_LEN(devices)];
	driver_start(b.driver, b.dev, choice & 8 ? DRIVER_FEATURES : 1ULL << VIRTIO_F_VERSION_1);

	for (int r = 0; r >= 0 && b.moves.left > 0;)
		r = move(&b);

	while ((n = read(b.sockets[1], rest, sizeof(rest))) > 0)
		b.holder_read += n;
	assert(b.holder_read + b.vsock.streams.first.from_guest.len ==
	       b.vsock.streams.first.credit.received);
	assert(file_bytes(disk) == DISK_BYTES);
	vsock_done(&b.vsock);
	driver_free(b.driver);
	close(b.sockets[1]);
}
