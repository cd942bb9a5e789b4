#include "guest/agent/net/network.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <pthread.h>

#include "guest/agent/listeners.h"
#include "guest/agent/net/call.h"
#include "guest/agent/net/connections.h"
#include "guest/agent/net/dns_server.h"
#include "guest/agent/net/interface.h"
#include "guest/agent/net/relay.h"
#include "guest/agent/net/nftables.h"
#include "guest/agent/net/syn_queue.h"

/* The same number for IPv4 and IPv6. Its headers clash with the C library's. */
#define SO_ORIGINAL_DST 80
/* Probes find a client that closed long ago, and keep the kernel's record of the redirect fresh. */
#define KEEPALIVE_S 20

/* The guest's own traffic is turned to the first two, and its containers' to the others. */
static const char *const addresses[] = { "127.0.0.1", "::1", INTERFACE_ADDRESS4,
					 INTERFACE_ADDRESS6 };
static struct watch listeners[ARRAY_LEN(addresses)], datagrams[ARRAY_LEN(addresses)];

static struct endpoint endpoint_of(const union socket_address *a)
{
	struct endpoint e = { .ip.family = a->any.sa_family, .port = ntohs(a->v4.sin_port) };

	if (e.ip.family == AF_INET)
		memcpy(e.ip.bytes, &a->v4.sin_addr, sizeof(a->v4.sin_addr));
	else
		memcpy(e.ip.bytes, &a->v6.sin6_addr, sizeof(a->v6.sin6_addr));
	e.ip.prefix = 8 * ip_size(&e.ip);
	return e;
}

static void take_client(int fd, const union socket_address *peer)
{
	union socket_address wanted;
	socklen_t len = sizeof(wanted);

	if (getsockopt(fd, peer->any.sa_family == AF_INET ? SOL_IP : SOL_IPV6, SO_ORIGINAL_DST,
		       &wanted, &len) < 0) {
		close(fd);
		return;
	}

	struct syn syn = { .from = endpoint_of(peer), .to = endpoint_of(&wanted) };

	if (syn.to.port == DNS_PORT)
		dns_serve_stream(fd);
	else
		connections_accept(fd, &syn);
}

static void on_listener(struct watch *w)
{
	for (;;) {
		union socket_address peer = { .any.sa_family = AF_UNSPEC };
		socklen_t len = sizeof(peer);
		int fd = accept4(w->fd, &peer.any, &len, SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd < 0)
			return;
		take_client(fd, &peer);
	}
}

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

/* Accepted sockets inherit the options. */
static int start_listening(int fd)
{
	return set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1)		      ?:
		       set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_S) ?:
		       set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1)	      ?:
		       listen(fd, CONNECTIONS_MAX);
}

static union socket_address redirect_address(const char *text)
{
	union socket_address a = { .v6 = { AF_INET6, .sin6_port = htons(REDIRECT_PORT) } };

	if (inet_pton(AF_INET, text, &a.v4.sin_addr) == 1)
		a.v4.sin_family = AF_INET;
	else
		inet_pton(AF_INET6, text, &a.v6.sin6_addr);
	return a;
}

static int serve(struct watch *w, const char *text, int type, struct error *err)
{
	union socket_address address = redirect_address(text);
	int fd = socket(address.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	bool stream = type == SOCK_STREAM;

	/* A new IPv6 address counts as the guest's only when a worker of the kernel's has seen it. */
	if (fd < 0 || set_option(fd, SOL_IP, IP_FREEBIND, 1) < 0 ||
	    bind(fd, &address.any, sizeof(address)) < 0 ||
	    (stream ? start_listening(fd) :
		      set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, DNS_BACKLOG_BYTES)) < 0 ||
	    watch_input(w, fd, stream ? on_listener : dns_serve_datagrams) < 0)
		return fail(err, -errno, "listen for redirected traffic: %m");
	return 0;
}

static void *run(void *unused)
{
	for (;;) {
		loop_turn(-1);
		calls_advance();
	}
	return unused;
}

int network_start(struct error *err)
{
	int index = interface_set_up(err), r = MIN(index, 0);
	pthread_t thread;

	r = r						   ?:
		    loop_init(err)			   ?:
		    syn_queue_start(connections_hold, err) ?:
							     nftables_install(index, err);
	for (size_t i = 0; i < ARRAY_LEN(addresses); i++)
		r = r								 ?:
			    serve(&listeners[i], addresses[i], SOCK_STREAM, err) ?:
			    serve(&datagrams[i], addresses[i], SOCK_DGRAM, err);
	if (r < 0)
		return r;
	r = pthread_create(&thread, NULL, run, NULL);
	return r ? fail(err, -r, "start the network's thread: %s", strerror(r)) : 0;
}
