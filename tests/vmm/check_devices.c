#include <assert.h>
#include <linux/virtio_blk.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "lib/msg/channel.h"
#include "lib/msg/vmm_msg.h"
#include "supervisor/vmm/device/pmem.h"
#include "supervisor/vmm/device/serial.h"
#include "tests/vmm/checks.h"
#include "tests/vmm/driver.h"

#define RAM_BYTES (192 * KIB)
#define DISK_BYTES (4 * KIB)
#define PAYLOAD_MAX 1024
#define ENDS 4
#define CALLS 4

/* A holder. The first stream has the first. */
struct end {
	int fd;
	uint32_t port;
	uint32_t wrote;
	uint32_t read;
};

struct bench {
	struct cursor moves;
	struct driver *driver;
	struct virtio *dev;
	struct block block;
	struct balloon balloon;
	struct virtio pmem;
	struct vsock vsock;
	struct serial serial;
	struct end ends[ENDS];
	int hatch;	  /* egress's end */
	int calls[CALLS]; /* what came through it */
	uint64_t now_ms;
};

/* Lets the request just posted run on over its neighbours, to a size that the driver has no room for. */
static void stretch(struct bench *b, int queue, uint32_t bytes)
{
	struct driver_queue *q = &b->driver->queues[queue];

	q->ring.desc[(q->posted * b->driver->split - 1) % VIRTQ_SIZE_MAX].len += bytes;
}

static void post_packet(struct bench *b)
{
	uint8_t packet[sizeof(struct virtio_vsock_hdr) + PAYLOAD_MAX] = { 0 };
	struct virtio_vsock_hdr h = stream_header(draw(&b->moves, 1) % 9);
	uint32_t odd = draw(&b->moves, 1), port = b->ends[odd / 16 % ENDS].port;
	const struct stream *s = streams_find(&b->vsock.streams, port);
	uint32_t size = draw(&b->moves, 2), len = size % PAYLOAD_MAX;

	h.dst_port = port;
	h.len = size & 0x8000 ? size % (16 * KIB) : len;
	h.flags = odd & 3;
	h.buf_alloc = draw(&b->moves, 2);
	h.fwd_cnt = (odd & 4) || !s ? draw(&b->moves, 4) : s->credit.sent;
	if (odd & 8)
		h.dst_port = AGENT_PORT;
	if ((odd & 0xc0) == 0x80) {
		h.dst_port = EGRESS_PORT;
		h.src_port = AGENT_PORT + odd / 8 % 8;
	}
	memcpy(packet, &h, sizeof(h));
	if (odd >= 0xf0)
		packet[draw(&b->moves, 1) % sizeof(h)] ^= 1 << (odd & 7);
	driver_post(b->driver, VSOCK_TX, span_of(packet, sizeof(h) + len), 0);
	stretch(b, VSOCK_TX, h.len - len);
}

static void post_buffer(struct bench *b)
{
	uint32_t shape = draw(&b->moves, 1);

	driver_post(b->driver, VSOCK_RX, span_of("", 0), 40 + shape);
	stretch(b, VSOCK_RX, shape >= 0xe0 ? 4 * KIB : 0);
}

static void post_report(struct bench *b)
{
	driver_post(b->driver, BALLOON_REPORTS, span_of("", 0), 1);
	stretch(b, BALLOON_REPORTS, draw(&b->moves, 1) * 64);
}

static void post_transfer(struct bench *b)
{
	static const uint32_t types[] = { VIRTIO_BLK_T_IN, VIRTIO_BLK_T_OUT, VIRTIO_BLK_T_FLUSH,
					  VIRTIO_BLK_T_DISCARD, VIRTIO_BLK_T_GET_ID };
	struct virtio_blk_outhdr h = { .type = types[draw(&b->moves, 1) % ARRAY_LEN(types)] };
	uint8_t request[sizeof(h) + PAYLOAD_MAX];
	uint32_t shape = draw(&b->moves, 1);
	uint32_t len = (shape & 1 ? PAYLOAD_MAX : PAYLOAD_MAX / 2) - (shape >= 0xf0);
	bool writing = h.type == VIRTIO_BLK_T_OUT || h.type == VIRTIO_BLK_T_DISCARD;

	h.sector = shape & 2 ? draw(&b->moves, 8) : shape / 4 % 10;
	memset(request, (int)draw(&b->moves, 1), sizeof(request));
	memcpy(request, &h, sizeof(h));
	if (h.type == VIRTIO_BLK_T_DISCARD) {
		struct virtio_blk_discard_write_zeroes range = {
			.sector = h.sector,
			.num_sectors = draw(&b->moves, shape & 1 ? 4 : 1),
			.flags = shape == 0xef,
		};

		memcpy(request + sizeof(h), &range, sizeof(range));
		len = sizeof(range) + (shape >= 0xf8) - (shape / 8 == 0x1e);
	}
	driver_post(b->driver, 0, span_of(request, sizeof(h) + (writing ? len : 0)),
		    (writing ? 0 : len) + 1);
}

/* As the volume's thread, which the bench does not start. */
static void end_sync(struct bench *b)
{
	b->block.syncer.failed |= b->block.syncer.busy && draw(&b->moves, 1) >= 0xf0;
	b->block.syncer.busy = false;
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

static void touch_serial(struct bench *b)
{
	uint32_t shape = draw(&b->moves, 1), offset = shape % SERIAL_REGISTERS;
	char tail[SERIAL_TAIL_BYTES + 1];
	uint8_t value = draw(&b->moves, 1);

	for (uint32_t i = 0; i < shape / SERIAL_REGISTERS; i++)
		serial_write(&b->serial, offset, value);
	serial_read(&b->serial, offset);
	serial_tail(&b->serial, tail);
	assert(strlen(tail) <= b->serial.written && !strchr(tail, '\n'));
}

/* Most writes land near the start of a ring, where the entries in use are. */
static void scribble(struct bench *b)
{
	uint64_t page = draw(&b->moves, 1), offset = draw(&b->moves, 1);
	size_t len = 1 + page / 32;
	uint64_t value = draw(&b->moves, len);

	memcpy(b->driver->mem.host + page % (DRIVER_RINGS_BYTES / PAGE_BYTES) * PAGE_BYTES + offset,
	       &value, len);
}

static void open_stream(struct bench *b, struct end *e)
{
	int pair[2];

	assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
	*e = (struct end){ .fd = pair[1], .port = STREAMS_FIRST_PORT };
	if (e == b->ends)
		stream_join(&b->vsock.streams.first, pair[0]);
	else
		assert(streams_open(&b->vsock.streams, &pair[0], &e->port) == 0 ||
		       close(pair[0]) == 0);
}

static void use_socket(struct bench *b)
{
	static char bytes[4096];
	struct end *e = &b->ends[draw(&b->moves, 1) % ENDS];
	uint32_t shape = draw(&b->moves, 1), events = EPOLLIN | EPOLLOUT;
	ssize_t n = 0;

	if (e->fd < 0) {
		if (e != b->ends)
			open_stream(b, e);
		return;
	}
	if (shape >= 0xf8) {
		close_fd(&e->fd);
		events |= EPOLLRDHUP | EPOLLHUP;
	} else if (shape >= 0xf0) {
		shutdown(e->fd, SHUT_WR);
		events |= EPOLLRDHUP;
	} else if (shape & 1) {
		n = send(e->fd, bytes, shape * 8UL, MSG_NOSIGNAL);
	} else {
		n = read(e->fd, bytes, sizeof(bytes));
	}
	*(shape & 1 ? &e->wrote : &e->read) += MAX(n, 0);
	streams_note(&b->vsock.streams, e->port, events);
	streams_sweep(&b->vsock.streams, b->now_ms += shape * 16UL);
}

/* As egress: takes a call in place of an older one, or reads from one and writes that back. */
static void use_call(struct bench *b)
{
	cleanup_fds struct channel_fds fds = { .count = 0 };
	struct epoll_event events[2 * CALLS];
	uint32_t shape = draw(&b->moves, 1);
	int *fd = &b->calls[shape % CALLS];
	char bytes[PAYLOAD_MAX];
	struct vmm_msg m;

	if (shape & 0x80 && channel_receive(b->hatch, vmm_msg_fields, &m, &fds) == 0) {
		assert(m.type == VMM_CONNECTION && fds.count == 1);
		close_fd(fd);
		*fd = take_fd(&fds.fd[0]);
	} else if (*fd >= 0) {
		ssize_t n = read(*fd, bytes, sizeof(bytes));

		assert(n >= 0 || errno == EAGAIN);
		send(*fd, bytes, MAX(n, 0), MSG_NOSIGNAL);
	}
	for (int n = epoll_wait(b->vsock.hatch.epoll, events, ARRAY_LEN(events), 0); n-- > 0;)
		streams_note(&b->vsock.streams, (uint32_t)events[n].data.u64, events[n].events);
}

/* No stream has another's bytes, and the windows add up to the budget. */
static void check_streams(struct bench *b)
{
	struct streams *all = &b->vsock.streams;
	uint32_t spare[] = { all->spare_bytes, all->calls_spare_bytes };

	for (uint32_t i = 1; i < STREAMS_PLACES; i++) {
		const struct stream *s = all->places[i];

		spare[i >= STREAMS_FIRST_CALL] += s ? s->window - s->window_min : 0;
		assert(!s || s->from_guest.len <= s->window);
	}
	assert(spare[0] == STREAMS_SPARE_BYTES && spare[1] == CALLS_SPARE_BYTES);
	for (struct end *e = b->ends; e < b->ends + ENDS; e++) {
		const struct stream *s = streams_find(all, e->port);
		int unread = 0;

		if (!s || e->fd < 0)
			continue;
		assert(s->credit.sent <= e->wrote);
		assert(ioctl(e->fd, FIONREAD, &unread) == 0);
		assert(e->read + unread + s->from_guest.len == s->credit.received);
	}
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
	int r = virtio_serve(b->dev);

	assert(r == 0 || r == 1 || r == -EBADMSG);
	assert(r != 1 || reg_read(b->dev, VIRTIO_MMIO_INTERRUPT_STATUS) & VIRTIO_MMIO_INT_VRING);
	check_streams(b);
	check_queues(b);
	return r;
}

static int move(struct bench *b)
{
	bool vsock = b->dev == &b->vsock.dev;
	void (*post)(struct bench *) = vsock ? post_packet : post_transfer;

	if (b->dev == &b->balloon.dev)
		post = post_report;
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
		(vsock ? use_socket : post)(b);
		return 0;
	case 6 ... 7:
		(vsock ? post_buffer : post)(b);
		return 0;
	case 8 ... 11:
		post(b);
		return 0;
	case 12:
		(vsock ? use_call : end_sync)(b);
		return 0;
	case 13:
		touch_serial(b);
		return 0;
	default:
		return serve(b);
	}
}

void check_devices(struct span moves)
{
	struct bench b = { .moves = cursor_of(moves), .serial = SERIAL_INIT };
	struct virtio *devices[] = { &b.vsock.dev, &b.block.dev, &b.vsock.dev, &b.pmem,
				     &b.balloon.dev };
	uint32_t choice = draw(&b.moves, 1);
	cleanup_close int disk = scratch_file(DISK_BYTES);
	int hatch[2];

	b.driver = driver_new(RAM_BYTES, DRIVER_SPLIT_MAX, choice);
	block_init(&b.block, &b.driver->mem, disk, DISK_BYTES);
	b.block.use = BLOCK_SCRATCH + (choice >> 4) % (BLOCK_USES - BLOCK_SCRATCH);
	sem_init(&b.block.syncer.wanted, 0, 0);
	balloon_init(&b.balloon, &b.driver->mem);
	b.balloon.heeded = true;
	pmem_init(&b.pmem, &b.driver->mem, HIGH_RAM_GPA, 2 * MIB);
	vsock_init(&b.vsock, &b.driver->mem);
	assert(channel_pair(hatch) == 0);
	b.vsock.hatch = (struct hatch){ hatch[0], epoll_create1(0) };
	b.hatch = hatch[1];
	memset(b.calls, -1, sizeof(b.calls));
	b.dev = devices[choice % ARRAY_LEN(devices)];
	for (int i = 0; i < ENDS; i++) {
		b.ends[i].fd = -1;
		if (b.dev == &b.vsock.dev)
			open_stream(&b, &b.ends[i]);
	}
	/* Half of all inputs start past the handshakes. */
	for (int i = 0; (choice & 4) && i < ENDS && b.vsock.streams.places[i]; i++) {
		b.vsock.streams.places[i]->phase = STREAM_OPEN;
		b.vsock.streams.places[i]->credit.guest_window = STREAM_WINDOW_MAX;
	}
	driver_start(b.driver, b.dev, choice & 8 ? DRIVER_FEATURES : 1ULL << VIRTIO_F_VERSION_1);

	for (int r = 0; r >= 0 && b.moves.left > 0;)
		r = move(&b);

	check_streams(&b);
	assert(file_bytes(disk) == DISK_BYTES);
	vsock_done(&b.vsock);
	driver_free(b.driver);
	for (int i = 0; i < ENDS; i++)
		close_fd(&b.ends[i].fd);
	for (int i = 0; i < CALLS; i++)
		close_fd(&b.calls[i]);
	close(b.vsock.hatch.epoll);
	close(hatch[0]);
	close(hatch[1]);
}
