#include "cli/tunnel/listener.h"

#include <strings.h>

#define ACCEPTS_PER_TURN 32
#define PORT_TRIES 16
/* When descriptors or memory have run out. */
#define PAUSE_MS 100

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static const struct ip loopback4 = { AF_INET, 32, { 127, 0, 0, 1 } };
static const struct ip loopback6 = { AF_INET6, 128, { [15] = 1 } };

int listener_parse_port(const char *text, size_t len, uint16_t *port)
{
	unsigned long number = strtoul(text, NULL, 10);

	if (len == 0 || strspn(text, "0123456789") != len || number > UINT16_MAX)
		return -EINVAL;
	*port = (uint16_t)number;
	return 0;
}

int listener_parse(struct listener *listener, const char *text)
{
	const char *colon = strrchr(text, ':'), *port = colon ? colon + 1 : text;
	size_t len = colon ? (size_t)(colon - text) : 0;
	bool brackets = len >= 2 && text[0] == '[' && text[len - 1] == ']';
	struct ip_text host;

	*listener = (struct listener){};
	if (len >= sizeof(host.text) ||
	    listener_parse_port(port, strlen(port), &listener->port) < 0)
		return -EINVAL;
	snprintf(host.text, sizeof(host.text), "%.*s", (int)len - 2 * brackets, text + brackets);
	if (!colon || (!brackets && strcasecmp(host.text, "localhost") == 0))
		return 0;
	if (ip_parse(host.text, &listener->ip) < 0 || brackets != (listener->ip.family == AF_INET6))
		return -EINVAL;
	return 0;
}

bool listener_is_local(const struct listener *listener)
{
	const struct ip *ip = &listener->ip;

	return !ip->family || (ip->family == AF_INET && ip->bytes[0] == loopback4.bytes[0]) ||
	       ip_same_host(ip, &loopback6);
}

struct listener_text listener_text(const struct listener *listener)
{
	const struct ip *ip = listener->ip.family ? &listener->ip : &loopback4;
	struct listener_text out;

	snprintf(out.text, sizeof(out.text), ip->family == AF_INET6 ? "[%s]:%u" : "%s:%u",
		 ip_text(ip).text, listener->port);
	return out;
}

static struct ip ip_of(const union address *address)
{
	const uint8_t *bytes = address->v6.sin6_addr.s6_addr;
	struct ip ip = { .family = AF_INET };

	if (address->any.sa_family == AF_INET)
		bytes = (const uint8_t *)&address->v4.sin_addr;
	else if (IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr))
		bytes += sizeof(struct in6_addr) - sizeof(struct in_addr);
	else
		ip.family = AF_INET6;
	memcpy(ip.bytes, bytes, ip_size(&ip));
	return ip;
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
	struct listener *listener = poll->data;

	(void)status, (void)events;
	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		union address peer = {};
		socklen_t len = sizeof(peer);
		int fd = accept4(listener->fds[poll - listener->polls], &peer.any, &len,
				 SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED) {
			uv_poll_stop(poll);
			task_due(&listener->pause, task_now_ms() + PAUSE_MS);
		}
		if (fd < 0)
			return;

		struct ip ip = ip_of(&peer);

		listener->accept(listener, fd, ip_text(&ip).text);
	}
}

static void resume(struct task *task)
{
	struct listener *listener = container_of(task, struct listener, pause);

	for (size_t i = 0; i < listener->count; i++)
		uv_poll_start(&listener->polls[i], UV_READABLE, on_readable);
}

/* Returns the socket, and sets a port of 0 to the one that it got. */
static int listen_at(const struct ip *ip, uint16_t *port)
{
	cleanup_close int fd = socket(ip->family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	union address address = { .v6 = { .sin6_family = ip->family, .sin6_port = htons(*port) } };
	socklen_t len = ip->family == AF_INET ? sizeof(address.v4) : sizeof(address.v6);
	int on = 1;

	memcpy(ip->family == AF_INET ? (void *)&address.v4.sin_addr : (void *)&address.v6.sin6_addr,
	       ip->bytes, ip_size(ip));
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
	    bind(fd, &address.any, len) < 0 || listen(fd, SOMAXCONN * 8) < 0 ||
	    getsockname(fd, &address.any, &len) < 0)
		return -errno;
	*port = ntohs(address.v6.sin6_port);
	return take_fd(&fd);
}

static int open_sockets(struct listener *listener)
{
	uint16_t port = listener->port;
	int first = listen_at(listener->ip.family ? &listener->ip : &loopback4, &port);
	int second = first < 0 || listener->ip.family ? -EAFNOSUPPORT :
							listen_at(&loopback6, &port);

	if (first < 0)
		return first;
	/* A machine may have no IPv6. But whoever else has the port there would get our callers. */
	if (second == -EADDRINUSE) {
		close(first);
		return second;
	}
	listener->port = port;
	listener->fds[0] = first;
	listener->fds[1] = second;
	listener->count = second < 0 ? 1 : 2;
	return 0;
}

int listener_open(struct listener *listener, accept_fn *accept, struct error *err)
{
	int r = open_sockets(listener);

	for (int i = 0; r == -EADDRINUSE && listener->port == 0 && i < PORT_TRIES; i++)
		r = open_sockets(listener);
	for (size_t i = 0; r == 0 && i < listener->count; i++) {
		r = uv_poll_init(uv_default_loop(), &listener->polls[i], listener->fds[i]);
		listener->polls[i].data = listener;
	}
	if (r < 0)
		return fail(err, r, "cannot listen on %s: %s%s", listener_text(listener).text,
			    strerror(-r),
			    r == -EADDRINUSE || r == -EACCES ?
				    "; choose another port, or 0 for any" :
				    "");
	listener->accept = accept;
	task_init(&listener->pause, resume);
	resume(&listener->pause);
	return 0;
}

void listener_close(struct listener *listener)
{
	for (size_t i = 0; i < listener->count; i++) {
		uv_close((uv_handle_t *)&listener->polls[i], NULL);
		close_fd(&listener->fds[i]);
	}
	listener->count = 0;
}
