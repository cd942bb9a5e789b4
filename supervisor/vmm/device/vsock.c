#include "supervisor/vmm/device/vsock.h"

#include "lib/msg/agent_msg.h"

#define HEADER_BYTES sizeof(struct virtio_vsock_hdr)
/* What a stream may send in one turn. It is also the most that Linux takes in one packet. */
#define TURN_BYTES (64 * KIB)
#define TURN_BUFFERS 32

/* The room for data in the guest's next buffers, so that one read can fill them all. */
struct batch {
	struct iov room;
	uint32_t buffers;
	uint32_t bytes[TURN_BUFFERS];
	struct iovec pieces[VIRTQ_SIZE_MAX];
};

/* s is the stream between the packet's ports, if any. Returns the one that it changed, if any. */
static struct stream *take_packet(struct vsock *v, struct stream *s,
				  const struct virtio_vsock_hdr *h, struct iov *data)
{
	struct streams *all = &v->streams;
	bool streaming = h->type == VIRTIO_VSOCK_TYPE_STREAM;

	if (h->src_cid != VSOCK_GUEST_CID || h->dst_cid != VSOCK_HOST_CID)
		return NULL;
	if (streaming && !s && h->op == VIRTIO_VSOCK_OP_REQUEST && h->dst_port == EGRESS_PORT &&
	    (s = hatch_pass(&v->hatch, all, h->src_port)) == NULL)
		return NULL;
	if (streaming && s) {
		stream_take(s, h, data);
		return s;
	}
	if (h->op != VIRTIO_VSOCK_OP_RST)
		streams_queue_reset(all, (struct reset){ h->dst_port, h->src_port, 0 });
	if (all->first.phase != STREAM_IDLE || h->op != VIRTIO_VSOCK_OP_REQUEST ||
	    h->dst_port != AGENT_PORT)
		return NULL;
	all->first.phase = STREAM_REQUEST_DUE;
	return &all->first;
}

/* Returns 1 if it left some: the guest has many resets to read, or has filled its queue. */
static int take_packets(struct vsock *v)
{
	struct virtq *q = &v->dev.queues[VSOCK_TX];
	struct stream *unsettled = NULL;
	struct virtio_vsock_hdr header;
	struct chain chain;
	int r = 1;

	for (int i = 0; i < VIRTQ_SIZE_MAX && v->streams.reset_count < STREAMS_RESETS_MAX; i++) {
		r = virtq_peek(q, &chain);
		if (r > 0 && iov_take(&chain.readable, &header, sizeof(header)) < 0)
			r = -EBADMSG;
		if (r <= 0)
			break;

		struct stream *s = streams_between(&v->streams, header.dst_port, header.src_port);

		/* A run of one stream's packets is settled once, and so reaches its socket together. */
		if (unsettled && unsettled != s) {
			streams_settle(&v->streams, unsettled);
			unsettled = NULL;
		}
		unsettled = take_packet(v, s, &header, &chain.readable) ?: unsettled;
		virtq_complete(q, &chain, 0);
	}
	if (unsettled)
		streams_settle(&v->streams, unsettled);
	return r;
}

static struct virtio_vsock_hdr header_for(uint16_t op)
{
	return (struct virtio_vsock_hdr){
		.src_cid = VSOCK_HOST_CID,
		.dst_cid = VSOCK_GUEST_CID,
		.type = VIRTIO_VSOCK_TYPE_STREAM,
		.op = op,
	};
}

/* As virtq_peek_ahead(), for a buffer that must have room for a header and some data. */
static int peek_buffer(struct virtq *q, uint16_t ahead, struct chain *chain)
{
	int r = virtq_peek_ahead(q, ahead, chain);

	return r > 0 && chain->writable.bytes <= HEADER_BYTES ? -EBADMSG : r;
}

static void give_packet(struct virtq *q, struct chain *chain, const struct virtio_vsock_hdr *h)
{
	iov_give(&chain->writable, h, HEADER_BYTES);
	virtq_complete(q, chain, HEADER_BYTES + h->len);
}

static void give_reset(struct virtq *q, struct chain *chain, struct reset reset)
{
	struct virtio_vsock_hdr h = header_for(VIRTIO_VSOCK_OP_RST);

	h.src_port = reset.host_port;
	h.dst_port = reset.guest_port;
	/* While it has bytes to read, a reset socket polls as writable only if it has credit. */
	h.buf_alloc = STREAM_WINDOW_MAX;
	h.fwd_cnt = reset.received;
	give_packet(q, chain, &h);
}

/* chain is the next buffer, and is used up. */
static int gather(struct virtq *q, struct chain *chain, size_t wanted, struct batch *b)
{
	struct iov *more = &chain->writable;
	int r = 1;

	b->room = (struct iov){ .at = b->pieces };
	b->buffers = 0;
	while (r > 0 && more->count <= VIRTQ_SIZE_MAX - b->room.count) {
		iov_skip(more, HEADER_BYTES);
		iov_limit(more, wanted - b->room.bytes);
		memcpy(b->pieces + b->room.count, more->at, more->count * sizeof(*more->at));
		b->room.count += more->count;
		b->room.bytes += more->bytes;
		b->bytes[b->buffers++] = more->bytes;
		if (b->room.bytes == wanted || b->buffers == TURN_BUFFERS)
			break;
		r = peek_buffer(q, b->buffers, chain);
	}
	return MIN(r, 0);
}

/* Headers are written last, once the lengths are known. */
static int give_data(struct virtq *q, struct chain *chain, struct stream *s)
{
	struct batch b;
	int r = gather(q, chain, MIN(stream_data_due(s), TURN_BYTES), &b);

	if (r < 0)
		return r;

	size_t left = stream_give_data(s, &b.room);

	for (uint32_t i = 0; i < b.buffers && left > 0; i++) {
		struct virtio_vsock_hdr h = header_for(VIRTIO_VSOCK_OP_RW);

		/* A guest that has changed a buffer meanwhile garbles only its own data. */
		h.len = MIN(left, b.bytes[i]);
		if (peek_buffer(q, 0, chain) <= 0 || chain->writable.bytes - HEADER_BYTES < h.len)
			return -EBADMSG;
		stream_stamp(s, &h);
		give_packet(q, chain, &h);
		left -= h.len;
	}
	return 0;
}

/* The stream at the head of the line has a turn, and goes to the back if it wants another. */
static int give_turn(struct streams *all, struct virtq *q, struct chain *chain)
{
	struct stream *s = container_of(all->line.next, struct stream, node);
	struct virtio_vsock_hdr h = header_for(stream_control_due(s));
	int r = 0;

	/* Data carries credit too. */
	if (h.op != VIRTIO_VSOCK_OP_SHUTDOWN && stream_data_due(s) > 0) {
		r = give_data(q, chain, s);
	} else if (h.op != VIRTIO_VSOCK_OP_INVALID) {
		stream_stamp(s, &h);
		give_packet(q, chain, &h);
	}
	list_remove(&s->node);
	streams_settle(all, s);
	return r;
}

static int give_packets(struct vsock *v)
{
	struct virtq *q = &v->dev.queues[VSOCK_RX];
	struct streams *all = &v->streams;
	struct chain chain;
	int r = 0;

	while (r >= 0 && (all->reset_count > 0 || !list_empty(&all->line))) {
		r = peek_buffer(q, 0, &chain);
		if (r <= 0)
			break;
		if (all->reset_count > 0)
			give_reset(q, &chain, all->resets[--all->reset_count]);
		else
			r = give_turn(all, q, &chain);
	}
	return MIN(r, 0);
}

static int serve(struct virtio *dev)
{
	struct vsock *v = container_of(dev, struct vsock, dev);
	int left, r;

	/* Unless take_packets() saw its queue empty, the guest will not notify us again. */
	do {
		left = take_packets(v);
		r = left < 0 ? left : give_packets(v);
	} while (r == 0 && left && v->streams.reset_count < STREAMS_RESETS_MAX);
	return r;
}

static const struct virtio_kind vsock_kind = {
	.name = "vsock",
	.id = VIRTIO_ID_VSOCK,
	.queues = VSOCK_QUEUES,
	.serve = serve,
};

void vsock_init(struct vsock *v, const struct memory *mem)
{
	struct virtio_vsock_config config = { .guest_cid = VSOCK_GUEST_CID };

	streams_init(&v->streams);
	v->hatch = (struct hatch){ -1, -1 };
	virtio_init(&v->dev, &vsock_kind, mem);
	memcpy(v->dev.config, &config, sizeof(config));
}

void vsock_done(struct vsock *v)
{
	streams_done(&v->streams);
}
