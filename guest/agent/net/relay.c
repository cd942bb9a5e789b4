/* Each direction holds one piece at most, and reads no more until that has left. */
#include "guest/agent/net/relay.h"

#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>

#include <linux/sockios.h>

#include "guest/agent/refusals.h"

#define STEPS_PER_TURN 32
/* A connection starts with small buffers, so that hundreds fit in a small guest. */
#define NARROW_PIECE_BYTES (16 * KIB)
#define WIDEN_AFTER_BYTES (256 * KIB)
#define MEMORY_PER_WIDE_BYTES (4 * MIB)

static uint64_t wide_count;

void relay_spoil(int fd)
{
	static const struct linger abruptly = { .l_onoff = 1 };

	setsockopt(fd, SOL_SOCKET, SO_LINGER, &abruptly, sizeof(abruptly));
}

static void finish(struct relay *r, bool reset)
{
	if (reset)
		relay_spoil(r->client.fd);
	watch_close(&r->client);
	deadline_stop(&r->deadline);
	wide_count -= r->wide;
	r->ended(r);
}

static uint64_t wide_max(void)
{
	static struct sysinfo machine;

	if (machine.totalram == 0)
		sysinfo(&machine);
	return machine.totalram * machine.mem_unit / MEMORY_PER_WIDE_BYTES;
}

static size_t piece_bytes(struct relay *r)
{
	if (!r->wide && r->moved_bytes >= WIDEN_AFTER_BYTES && wide_count < wide_max()) {
		r->wide = true;
		wide_count++;
		call_widen(&r->call);
	}
	return r->wide ? RELAY_DATA_MAX : NARROW_PIECE_BYTES;
}

static bool is_client_gone(const struct relay *r)
{
	return r->client_error || r->client.failed;
}

/* Each step returns whether it is worth taking another. */

static bool write_client(struct relay *r)
{
	struct span *bytes = &r->for_client;
	ssize_t n = send(r->client.fd, bytes->data, bytes->len, MSG_NOSIGNAL);

	if (n >= 0)
		*bytes = span_of(bytes->data + n, bytes->len - n);
	else if (errno == EAGAIN)
		r->client.writable = false;
	else
		r->client_error = errno;
	return n >= 0;
}

static bool read_egress(struct relay *r)
{
	/* With room for a header, so that a whole frame takes one read. */
	int n = buf_read(&r->call.in, r->call.stream.fd,
			 piece_bytes(r) + RELAY_FRAME_MAX - RELAY_DATA_MAX);

	if (n == -EAGAIN)
		r->call.stream.readable = false;
	else if (n <= 0)
		r->egress_closed = true;
	return n > 0;
}

static void take_frame(struct relay *r, const struct relay_msg *m)
{
	if (m->type == RELAY_DATA && !r->egress_ended) {
		r->for_client = m->data;
		r->moved_bytes += m->data.len;
	} else if (m->type == RELAY_END) {
		r->egress_ended = true;
		shutdown(r->client.fd, SHUT_WR);
	} else if (m->type == RELAY_DENIED || m->type == RELAY_FAILED) {
		refusals_note(
			&(struct denial){ r->host, m->why, r->port, 1, m->type == RELAY_FAILED });
	} else {
		r->egress_closed = true;
	}
}

static bool step_down(struct relay *r)
{
	struct relay_msg m;

	if (r->egress_closed || is_client_gone(r))
		return false;
	if (r->for_client.len > 0)
		return r->client.writable && write_client(r);

	int len = relay_take(buf_span(&r->call.in), &m);

	if (len == 0)
		return r->call.stream.readable && read_egress(r);
	if (len < 0) {
		r->egress_closed = true;
		return false;
	}
	buf_drop(&r->call.in, len);
	take_frame(r, &m);
	return true;
}

static bool write_egress(struct relay *r)
{
	struct buf *out = &r->call.out;
	ssize_t n = send(r->call.stream.fd, out->data, out->len, MSG_NOSIGNAL);

	if (n >= 0)
		buf_drop(out, n);
	else if (errno == EAGAIN)
		r->call.stream.writable = false;
	else
		r->egress_deaf = true;
	return n >= 0;
}

static bool read_client(struct relay *r)
{
	static uint8_t bytes[RELAY_DATA_MAX];
	ssize_t n = read(r->client.fd, bytes, piece_bytes(r));
	struct relay_msg m;

	if (n < 0 && errno == EAGAIN) {
		r->client.readable = false;
		return false;
	}
	if (n < 0)
		r->client_error = errno;
	r->client_ended = n <= 0;
	/* A reset is told once, to a read or a write. One that follows a proper end is EPIPE. */
	if (n < 0 || (n == 0 && r->client_error == ECONNRESET))
		return false;
	m.type = n > 0 ? RELAY_DATA : RELAY_END;
	m.data = span_of(bytes, n);
	r->moved_bytes += n;
	r->egress_deaf = relay_put(&r->call.out, &m) < 0;
	return true;
}

static bool step_up(struct relay *r)
{
	if (r->egress_deaf || r->egress_closed)
		return false;
	if (r->call.out.len > 0)
		return r->call.stream.writable && write_egress(r);
	return !r->client_ended && r->client.readable && read_client(r);
}

/* A reset throws away what has not been sent, which may be the server's reason for it. */
static bool is_drained(struct relay *r)
{
	int unsent = 0;

	if (is_client_gone(r) || ioctl(r->client.fd, SIOCOUTQNSD, &unsent) < 0 || unsent == 0)
		return true;
	if (!r->draining) {
		r->draining = true;
		/* From now on it is writable only when nothing is unsent. */
		setsockopt(r->client.fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){ 1 }, sizeof(int));
		watch_again(&r->client);
	}
	return false;
}

static void on_deadline(struct deadline *d)
{
	finish(container_of(d, struct relay, deadline), true);
}

static void advance(struct relay *r)
{
	int steps = 0;

	for (; steps < STEPS_PER_TURN; steps++) {
		bool down = step_down(r), up = step_up(r);

		if (!down && !up)
			break;
	}

	bool passed_on = r->call.out.len == 0 && !r->egress_deaf, gone = is_client_gone(r);

	if (passed_on && ((r->client_ended && (gone || r->egress_ended)) ||
			  (r->egress_ended && r->egress_closed))) {
		finish(r, false);
		return;
	}
	if ((r->egress_closed || (r->egress_deaf && gone)) && is_drained(r)) {
		finish(r, true);
		return;
	}
	if ((gone || r->egress_deaf || r->egress_closed) && (steps > 0 || !r->deadline.due_ms))
		deadline_start(&r->deadline, on_deadline);
	if (steps == STEPS_PER_TURN) {
		watch_again(&r->client);
		watch_again(&r->call.stream);
	}
}

static void on_client(struct watch *w)
{
	advance(container_of(w, struct relay, client));
}

static void on_egress(struct watch *w)
{
	advance(container_of(w, struct relay, call.stream));
}

void relay_start(struct relay *r, int client, void (*ended)(struct relay *r))
{
	r->ended = ended;
	r->call.stream.ready = on_egress;
	/* A new socket is writable, and that event takes up what egress has sent meanwhile. */
	if (watch_stream(&r->client, client, on_client) < 0)
		finish(r, true);
}
