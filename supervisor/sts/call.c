#include "supervisor/sts/call.h"

#include <netdb.h>
#include <poll.h>

#include "lib/clock.h"

/* An address that is silent must leave time for another. */
#define CONNECT_MS 4000

static int await_peer(struct tls *t, int fd, uint64_t deadline_ms, struct error *err)
{
	int r = tls_flush(t, err);

	if (r == 0 && http_await(fd, tls_unsent(t) ? POLLOUT : POLLIN, deadline_ms) < 0)
		return fail(err, -ETIMEDOUT, "no whole answer came in time");
	return r;
}

int call_shake_hands(struct tls *t, int fd, uint64_t deadline_ms, struct error *err)
{
	int r;

	while ((r = tls_handshake(t, err)) == -EAGAIN)
		if ((r = await_peer(t, fd, deadline_ms, err)) < 0)
			return r;
	return r;
}

static int converse(struct tls *t, int fd, const char *text, uint64_t deadline_ms,
		    struct answer *answer, struct error *err)
{
	int r = call_shake_hands(t, fd, deadline_ms, err) ?: tls_write(t, span_text(text), err);

	while (r == 0 && !answer->complete) {
		uint8_t bytes[4096];
		ssize_t len = tls_read(t, bytes, sizeof(bytes), err);

		if (len == -EAGAIN)
			r = await_peer(t, fd, deadline_ms, err);
		else
			r = len < 0 ? (int)len : answer_feed(answer, span_of(bytes, len), err);
	}
	return r;
}

int call_connect(const struct aws_endpoint *endpoint, uint64_t deadline_ms, struct error *err)
{
	struct addrinfo *all;
	int fd = getaddrinfo(endpoint->host, NULL, &(struct addrinfo){ .ai_socktype = SOCK_STREAM },
			     &all);

	if (fd != 0)
		return fail(err, -EHOSTUNREACH, "cannot look it up: %s", gai_strerror(fd));
	fd = -EHOSTUNREACH;
	for (const struct addrinfo *a = all; a && fd < 0; a = a->ai_next) {
		uint64_t connected_ms = monotonic_ms() + CONNECT_MS;
		struct ip_text address = { "" };

		getnameinfo(a->ai_addr, a->ai_addrlen, address.text, sizeof(address.text), NULL, 0,
			    NI_NUMERICHOST);
		fd = http_connect(&(struct server){ address.text, endpoint->port },
				  MIN(connected_ms, deadline_ms));
	}
	freeaddrinfo(all);
	return fd < 0 ? fail(err, fd, "cannot connect: %s", strerror(-fd)) : fd;
}

int call(const struct aws_endpoint *endpoint, struct tls_config *config, const char *text,
	 uint64_t deadline_ms, struct answer *answer, struct error *err)
{
	cleanup_close int fd = call_connect(endpoint, deadline_ms, err);
	struct tls *t = NULL;

	if (fd < 0)
		return fd;
	if (!endpoint->tls)
		return http_converse(fd, text, deadline_ms, answer, err);

	int r = tls_new(config, fd, endpoint->host, &t, err) ?:
			converse(t, fd, text, deadline_ms, answer, err);

	tls_free(t);
	return r;
}
