#include "supervisor/vmm/device/stream.h"

#include "lib/msg/agent_msg.h"

#define SHUTDOWN_RCV VIRTIO_VSOCK_SHUTDOWN_RCV
#define SHUTDOWN_SEND VIRTIO_VSOCK_SHUTDOWN_SEND
#define SHUTDOWN_BOTH (SHUTDOWN_RCV | SHUTDOWN_SEND)
/* A packet this long goes straight from the guest's memory. Shorter ones share a system call. */
#define DIRECT_MIN (4 * KIB)

void stream_init(struct stream *s, uint32_t port, uint32_t window)
{
	*s = (struct stream){
		.port = port,
		.host_port = port,
		.guest_port = AGENT_PORT,
		.window = window,
		.window_min = MIN(window, STREAM_WINDOW_MIN),
		.to_guest = BUF_INIT(window),
		.from_guest = BUF_INIT(window),
		.holder.fd = -1,
	};
	list_init(&s->node);
}

void stream_done(struct stream *s)
{
	list_remove(&s->node);
	buf_done(&s->to_guest);
	buf_done(&s->from_guest);
	close_fd(&s->holder.fd);
}

static void size_socket(struct stream *s)
{
	holder_set_buffer(&s->holder, MAX(s->window / 2, s->window_min));
}

void stream_join(struct stream *s, int fd)
{
	s->holder.fd = fd;
	if (s->window < STREAM_WINDOW_MAX)
		size_socket(s);
}

bool stream_is_live(const struct stream *s)
{
	return s->phase >= STREAM_REQUESTED && s->phase <= STREAM_OPEN;
}

void stream_close(struct stream *s)
{
	s->reset_due |= stream_is_live(s);
	s->phase = STREAM_CLOSED;
}

static uint32_t consumed(const struct stream *s)
{
	return s->credit.received - (uint32_t)s->from_guest.len;
}

static uint32_t moved(const struct stream *s)
{
	return consumed(s) + s->credit.guest_consumed;
}

static int take_data(struct stream *s, struct iov *data, uint32_t len)
{
	struct buf *held = &s->from_guest;

	if (len > data->bytes || len > s->window - held->len || (s->guest_shutdown & SHUTDOWN_SEND))
		return -EBADMSG;
	iov_limit(data, len);
	if (len >= DIRECT_MIN && s->holder.fd >= 0) {
		holder_flush(&s->holder, held);
		s->credit.received += holder_write(&s->holder, data);
	}

	size_t rest = data->bytes;

	if (rest > 0) {
		int r = buf_reserve(held, rest);

		if (r < 0)
			return r;
		iov_take(data, held->data + held->len, rest);
		held->len += rest;
		s->credit.received += rest;
	}
	s->cramped |= s->credit.received - s->credit.consumed_told >= s->window;
	return 0;
}

void stream_take(struct stream *s, const struct virtio_vsock_hdr *h, struct iov *data)
{
	s->credit.guest_window = h->buf_alloc;
	s->credit.guest_consumed = h->fwd_cnt;
	if (h->op == VIRTIO_VSOCK_OP_RST) {
		s->phase = STREAM_CLOSED;
		return;
	}
	if (s->phase != STREAM_OPEN) {
		if (s->phase == STREAM_REQUESTED && h->op == VIRTIO_VSOCK_OP_RESPONSE)
			s->phase = STREAM_OPEN;
		else if (s->phase == STREAM_CALLED)
			s->phase = STREAM_RESPONSE_DUE;
		else
			stream_close(s);
		return;
	}
	switch (h->op) {
	case VIRTIO_VSOCK_OP_RW:
		if (take_data(s, data, h->len) < 0)
			stream_close(s);
		break;
	case VIRTIO_VSOCK_OP_SHUTDOWN:
		s->guest_shutdown |= h->flags & SHUTDOWN_BOTH;
		if (s->guest_shutdown == SHUTDOWN_BOTH)
			stream_close(s);
		break;
	case VIRTIO_VSOCK_OP_CREDIT_REQUEST:
		s->credit_asked = true;
		break;
	case VIRTIO_VSOCK_OP_CREDIT_UPDATE:
		if (s->narrowing == NARROWING_ASKED)
			s->narrowing = NARROWING_ANSWERED;
		break;
	default:
		stream_close(s);
		break;
	}
}

/* The directions in which the host's end is done. */
static uint32_t host_ends(const struct stream *s)
{
	return (s->holder.deaf ? SHUTDOWN_RCV : 0) |
	       (s->holder.ended && s->to_guest.len == 0 ? SHUTDOWN_SEND : 0);
}

void stream_settle(struct stream *s)
{
	uint32_t guest_ends = s->phase == STREAM_CLOSED ? SHUTDOWN_BOTH : s->guest_shutdown;

	if (s->holder.fd < 0)
		return;
	holder_flush(&s->holder, &s->from_guest);
	if (guest_ends & SHUTDOWN_RCV) {
		buf_done(&s->to_guest);
		holder_stop_reading(&s->holder);
		s->host_shutdown |= SHUTDOWN_SEND;
	}
	if ((guest_ends & SHUTDOWN_SEND) && s->from_guest.len == 0) {
		holder_stop_writing(&s->holder);
		s->host_shutdown |= SHUTDOWN_RCV;
	}
	holder_look_for_end(&s->holder);
	/* Linux lets the agent read what came before a reset, so there is no answer to wait for. */
	if (host_ends(s) == SHUTDOWN_BOTH)
		stream_close(s);
}

bool stream_finished(const struct stream *s)
{
	return s->phase == STREAM_CLOSED && s->holder.fd >= 0 && s->from_guest.len == 0 &&
	       holder_has_read_all(&s->holder);
}

/* How much more the guest can take. One that claims to have read the future gets nothing. */
static uint32_t guest_room(const struct stream *s)
{
	uint32_t in_flight = s->credit.sent - s->credit.guest_consumed;
	uint32_t window = MIN(s->credit.guest_window, MAX(s->window, s->window_to_guest_min));

	return in_flight < window ? window - in_flight : 0;
}

uint32_t stream_data_due(const struct stream *s)
{
	if (s->phase != STREAM_OPEN || (s->guest_shutdown & SHUTDOWN_RCV))
		return 0;
	if (s->to_guest.len > 0)
		return MIN(guest_room(s), s->to_guest.len);
	return s->holder.fd >= 0 && s->holder.readable && !s->holder.ended ? guest_room(s) : 0;
}

size_t stream_give_data(struct stream *s, struct iov *room)
{
	size_t n = MIN(s->to_guest.len, room->bytes);

	if (n > 0) {
		iov_give(room, s->to_guest.data, n);
		buf_drop(&s->to_guest, n);
	} else {
		n = holder_read(&s->holder, room);
	}
	s->credit.sent += n;
	s->idle = false;
	if (s->narrowing == NARROWING_DUE)
		s->narrowing = NARROWING_NONE;
	s->cramped |= guest_room(s) == 0;
	return n;
}

uint16_t stream_control_due(const struct stream *s)
{
	/* Linux has no more in flight than its own buffer holds, and never asks for credit. */
	uint32_t step = MAX(MIN(s->window, s->credit.guest_window) / 4, 1);

	if (s->phase == STREAM_REQUEST_DUE)
		return VIRTIO_VSOCK_OP_REQUEST;
	if (s->phase == STREAM_RESPONSE_DUE)
		return VIRTIO_VSOCK_OP_RESPONSE;
	if (s->phase != STREAM_OPEN)
		return VIRTIO_VSOCK_OP_INVALID;
	if (host_ends(s) & ~s->host_shutdown)
		return VIRTIO_VSOCK_OP_SHUTDOWN;
	if (s->narrowing == NARROWING_DUE)
		return VIRTIO_VSOCK_OP_CREDIT_REQUEST;
	if (s->credit_asked || consumed(s) - s->credit.consumed_told >= step)
		return VIRTIO_VSOCK_OP_CREDIT_UPDATE;
	return VIRTIO_VSOCK_OP_INVALID;
}

void stream_stamp(struct stream *s, struct virtio_vsock_hdr *h)
{
	if (h->op == VIRTIO_VSOCK_OP_REQUEST)
		s->phase = STREAM_REQUESTED;
	if (h->op == VIRTIO_VSOCK_OP_RESPONSE)
		s->phase = STREAM_OPEN;
	if (h->op == VIRTIO_VSOCK_OP_SHUTDOWN) {
		h->flags = host_ends(s) & ~s->host_shutdown;
		s->host_shutdown |= h->flags;
	}
	if (h->op == VIRTIO_VSOCK_OP_CREDIT_REQUEST)
		s->narrowing = NARROWING_ASKED;
	h->src_port = s->host_port;
	h->dst_port = s->guest_port;
	h->buf_alloc = s->narrowing == NARROWING_ASKED ? s->window_min : s->window;
	h->fwd_cnt = s->credit.consumed_told = consumed(s);
	s->credit_asked = false;
}

static void set_window(struct stream *s, uint32_t window)
{
	s->window = s->from_guest.max = window;
	s->widened_at = moved(s);
	s->cramped = false;
	s->credit_asked = true;
	size_socket(s);
}

uint32_t stream_widen(struct stream *s, uint32_t offer)
{
	uint32_t added = MIN(offer, STREAM_WINDOW_MAX - s->window);

	/* A socket that nobody reads takes less than two windows. */
	if (s->phase != STREAM_OPEN || s->holder.deaf || !s->cramped ||
	    s->narrowing != NARROWING_NONE || moved(s) - s->widened_at < 2 * s->window ||
	    added == 0 || offer < s->window / 2)
		return 0;
	set_window(s, s->window + added);
	return added;
}

static bool holds_nothing(const struct stream *s)
{
	return s->from_guest.len == 0 && holder_has_read_all(&s->holder);
}

void stream_sweep(struct stream *s)
{
	/* A guest that had bytes left to read could send credit that only looks like the answer. */
	if (s->narrowing == NARROWING_NONE && moved(s) == s->swept_at &&
	    s->credit.sent == s->credit.guest_consumed && holds_nothing(s))
		s->narrowing = NARROWING_DUE;
	s->swept_at = moved(s);
}

uint32_t stream_narrow(struct stream *s)
{
	uint32_t taken = s->window - s->window_min;

	if (s->narrowing != NARROWING_ANSWERED)
		return 0;
	s->narrowing = NARROWING_NONE;
	if (!holds_nothing(s)) {
		s->credit_asked = true;
		return 0;
	}
	buf_done(&s->from_guest);
	set_window(s, s->window_min);
	return taken;
}

void stream_credit_fields(struct wire *w, struct stream_credit *credit)
{
	wire_u32(w, &credit->sent);
	wire_u32(w, &credit->guest_consumed);
	wire_u32(w, &credit->guest_window);
	wire_u32(w, &credit->received);
	wire_u32(w, &credit->consumed_told);
}
