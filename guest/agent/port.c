/* Each direction holds one piece at most, and reads no more until that has left. */
#include "guest/agent/port.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <stdatomic.h>

#include "guest/agent/listeners.h"
#include "guest/agent/net/nftables.h"
#include "lib/msg/agent_port_msg.h"

/* Only a server whose queue of connections is full takes any time. */
#define CONNECT_MS 60000

struct relay {
	struct errand *e;
	int server;
	struct span for_server; /* inside e->in */
	bool host_ended, server_ended;
	int write_error; /* from then on, the host's bytes are dropped */
	bool reset;	 /* the server's own bytes may have been cut short */
};

static atomic_int connections;

/* With nobody listening, a socket that is given that very port as its own connects to itself. */
static bool is_own_peer(int fd)
{
	union socket_address own, peer;
	socklen_t len = sizeof(own);

	return getsockname(fd, &own.any, &len) == 0 && getpeername(fd, &peer.any, &len) == 0 &&
	       memcmp(&own, &peer, len) == 0;
}

/* Returns the socket. */
static int connect_to(const union socket_address *address, int host)
{
	cleanup_close int fd = socket(address->any.sa_family,
				      SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct pollfd polls[] = { { fd, POLLOUT, 0 }, { host, POLLRDHUP, 0 } };
	socklen_t len = sizeof(int);
	int error = 0, on = 1;

	if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, len) < 0)
		return -errno;
	if (connect(fd, &address->any, sizeof(*address)) < 0 && errno != EINPROGRESS)
		return -ECONNREFUSED;
	if (poll(polls, ARRAY_LEN(polls), CONNECT_MS) <= 0 || !polls[0].revents)
		return -ETIMEDOUT;
	getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &len);
	return error || is_own_peer(fd) ? -ECONNREFUSED : take_fd(&fd);
}

/* The two usual addresses also reach a server that listens on all, and save reading the tables. */
static int connect_to_port(uint16_t port, int host, struct error *err)
{
	union socket_address v4 = { .v4 = { AF_INET, htons(port),
					    .sin_addr.s_addr = htonl(INADDR_LOOPBACK) } };
	union socket_address v6 = { .v6 = { AF_INET6, htons(port),
					    .sin6_addr = in6addr_loopback } };
	union socket_address listed;
	bool ours = port == REDIRECT_PORT;
	int fd = ours ? -ECONNREFUSED : connect_to(&v4, host);

	if (fd == -ECONNREFUSED && !ours)
		fd = connect_to(&v6, host);
	if (fd == -ECONNREFUSED && !ours && listener_find(port, &listed))
		fd = connect_to(&listed, host);
	if (fd == -ECONNREFUSED)
		return fail(err, fd, "the sandbox is running, but the port is not open: %u", port);
	if (fd == -ETIMEDOUT)
		return fail(err, -EIO, "the server on port %u took no connection for %d ms", port,
			    CONNECT_MS);
	return fd < 0 ? fail(err, fd, "connect to port %u: %s", port, strerror(-fd)) : fd;
}

static int say(struct errand *e, enum port_msg_type type)
{
	return agent_put_family(&e->out, AGENT_PORT_MSG, port_msg_fields,
				&(struct port_msg){ .type = type });
}

/* A server that has stopped reading may have answered already, so it is still read to its end. */
static void write_server(struct relay *r)
{
	struct span *bytes = &r->for_server;
	ssize_t n = r->write_error ? 0 : send(r->server, bytes->data, bytes->len, MSG_NOSIGNAL);

	if (n < 0 && errno != EAGAIN)
		r->write_error = errno;
	if (r->write_error)
		bytes->len = 0;
	else if (n > 0)
		*bytes = span_of(bytes->data + n, bytes->len - n);
}

static int pass_to_server(struct relay *r)
{
	struct agent_msg m;
	int len = 0;

	if (r->for_server.len > 0)
		write_server(r);
	while (r->for_server.len == 0 && (len = agent_take(buf_span(&r->e->in), &m)) > 0) {
		buf_drop(&r->e->in, len);
		if (r->host_ended || (m.type != AGENT_DATA && m.type != AGENT_END))
			return -EPROTO;
		r->host_ended = m.type == AGENT_END;
		if (r->host_ended) {
			shutdown(r->server, SHUT_WR);
		} else {
			r->for_server = m.data;
			write_server(r);
		}
	}
	return MIN(len, 0);
}

static int read_server(struct relay *r)
{
	uint8_t bytes[AGENT_DATA_MAX];
	ssize_t n = read(r->server, bytes, sizeof(bytes));

	if (n > 0)
		return agent_put_data(&r->e->out, AGENT_DATA, span_of(bytes, n));
	if (n < 0 && errno == EAGAIN)
		return 0;
	r->server_ended = true;
	/* A reset is told once, to a read or a write. One that follows a proper end is EPIPE. */
	r->reset = n < 0 || r->write_error == ECONNRESET;
	return r->reset ? 0 : agent_put_mark(&r->e->out, AGENT_END);
}

static int write_host(struct errand *e)
{
	ssize_t n = send(e->fd, e->out.data, e->out.len, MSG_DONTWAIT | MSG_NOSIGNAL);

	if (n < 0)
		return errno == EAGAIN ? 0 : -EPIPE;
	buf_drop(&e->out, n);
	return 0;
}

/* What a host said before it went is still passed on, as far as the server takes it at once. */
static int wait_and_read(struct relay *r)
{
	struct errand *e = r->e;
	bool held_up = r->for_server.len > 0;
	bool reading = e->out.len == 0 && !r->server_ended;
	struct pollfd polls[] = {
		{ e->fd, (short)((held_up ? POLLRDHUP : POLLIN) | (e->out.len ? POLLOUT : 0)), 0 },
		{ held_up || reading || r->server_ended ? r->server : -1,
		  (short)((held_up ? POLLOUT : 0) | (reading ? POLLIN : 0)), 0 },
	};

	if (poll(polls, ARRAY_LEN(polls), -1) < 0)
		return errno == EINTR ? 0 : -errno;
	if ((polls[0].revents & ~POLLOUT) &&
	    (held_up || buf_read(&e->in, e->fd, AGENT_DATA_MAX) <= 0))
		return -EPIPE;
	if (r->server_ended && (polls[1].revents & (POLLERR | POLLHUP)))
		r->write_error = EPIPE;
	return reading && (polls[1].revents & ~POLLOUT) ? read_server(r) : 0;
}

static int relay(struct relay *r)
{
	int result = say(r->e, PORT_CONNECTED);

	while (result == 0 && (result = pass_to_server(r)) == 0) {
		if (r->reset || (r->server_ended && r->write_error))
			return say(r->e, PORT_RESET);
		if (r->server_ended && r->host_ended)
			return agent_put_mark(&r->e->out, AGENT_DONE);
		if (r->e->out.len > 0)
			result = write_host(r->e);
		if (result == 0)
			result = wait_and_read(r);
	}
	return result;
}

static int serve(struct errand *e, const struct port_msg *m, struct error *err)
{
	static const struct linger abruptly = { .l_onoff = 1 };
	cleanup_close int server = connect_to_port(m->port, e->fd, err);

	if (server < 0)
		return server;

	int r = relay(&(struct relay){ .e = e, .server = server });

	if (r == 0)
		return 0;
	if (m->reset_if_cut)
		setsockopt(server, SOL_SOCKET, SO_LINGER, &abruptly, sizeof(abruptly));
	return fail(err, -EIO, "relay to port %u: %s", m->port, strerror(-r));
}

int port_serve(struct errand *e, struct span request, struct error *err)
{
	struct port_msg m;
	int r;

	if (wire_decode(port_msg_fields, &m, request) < 0 || m.type != PORT_OPEN)
		return fail(err, -EBADMSG, "the agent got a bad request for a port");
	if (++connections > PORT_CONNECTIONS_MAX)
		r = fail(err, -EAGAIN, "the sandbox has %d connections to its ports already",
			 PORT_CONNECTIONS_MAX);
	else
		r = serve(e, &m, err);
	connections--;
	return r;
}
