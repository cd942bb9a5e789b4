#include "supervisor/egress/server.h"

#include <netinet/tcp.h>

#include "supervisor/egress/address.h"

/* A peer that has vanished is noticed after two minutes, and a NAT on the way keeps its entry. */
#define KEEP_ALIVE_IDLE_S 60
#define KEEP_ALIVE_INTERVAL_S 7
#define WHOLE_PACKET_BYTES (4 * KIB)

static int reset_on_close(int fd, bool on)
{
	struct linger linger = { .l_onoff = on };

	return setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger));
}

int server_start_local(struct server *s, int fd, struct side *plain, struct task *task)
{
	*s = (struct server){ .plain = plain, .veiled = SIDE_INIT };
	return watch_start(&s->socket, fd, task);
}

int server_start(struct server *s, int fd, struct side *plain, struct task *task)
{
	int r = server_start_local(s, fd, plain, task);

	if (r < 0)
		return r;
	if (reset_on_close(fd, true) < 0 || socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1) < 0 ||
	    socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, 1) < 0 ||
	    socket_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEP_ALIVE_IDLE_S) < 0 ||
	    socket_set(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEP_ALIVE_INTERVAL_S) < 0)
		return -errno;
	return 0;
}

void server_close(struct server *s, bool clean)
{
	if (clean && s->socket.fd >= 0)
		reset_on_close(s->socket.fd, false);
	watch_stop(&s->socket);
	if (s->veil)
		veil_free(s->veil);
	s->veil = NULL;
	side_done(&s->veiled);
	s->deaf = s->silent = true;
}

bool server_read(struct server *s, size_t len)
{
	struct side *wire = server_wire(s);

	if (s->silent || !s->socket.readable || wire->in.len >= SIDE_BACKLOG_BYTES)
		return false;

	int n = buf_reserve(&wire->in, len);

	if (n == 0)
		n = watch_read(&s->socket, wire->in.data + wire->in.len, len);
	if (n == -EAGAIN)
		return false;
	if (n > 0) {
		wire->in.len += n;
		return true;
	}
	s->silent = true;
	s->reset |= n < 0;
	s->deaf |= s->reset;
	wire->in_ended = !s->reset;
	return true;
}

int server_unveil(struct server *s, struct error *err)
{
	if (!s->veil || veil_was_cut(s->veil))
		return 0;

	int r = veil_advance(s->veil, &s->veiled, s->plain, err);

	if (veil_was_cut(s->veil)) {
		s->plain->in_ended = false;
		s->reset = s->deaf = s->silent = true;
	}
	return r;
}

size_t server_write(struct server *s, size_t len)
{
	struct side *wire = server_wire(s);
	struct iovec part = { wire->out.data, MIN(len, wire->out.len) };
	int n = 0;

	/* The kernel adds to its last packet however full the socket is, unless that was ended. */
	if (!s->deaf && part.iov_len > 0)
		n = watch_write(&s->socket, &part, 1,
				part.iov_len < WHOLE_PACKET_BYTES ? 0 : MSG_EOR);
	if (n < 0 && n != -EAGAIN) {
		/* The error is told once, and a read would now find an end. EPIPE follows a real one. */
		s->reset |= n != -EPIPE;
		s->deaf = true;
	}
	n = MAX(n, 0);
	buf_drop(&wire->out, s->deaf ? wire->out.len : (size_t)n);
	if (wire->out_ended && wire->out.len == 0 && !s->shut && !s->deaf) {
		shutdown(s->socket.fd, SHUT_WR);
		s->shut = true;
	}
	return n;
}

bool server_has_closed(const struct server *s)
{
	struct tcp_info info;
	socklen_t len = sizeof(info);

	return getsockopt(s->socket.fd, IPPROTO_TCP, TCP_INFO, &info, &len) < 0 ||
	       info.tcpi_state == TCP_CLOSE;
}
