#include "lib/http_ask.h"

#include <poll.h>
#include <sys/socket.h>

#include "lib/clock.h"
#include "lib/ip.h"
#include "lib/util.h"

/* The service is on the machine's own link. One that is silent must leave time for the other. */
#define CONNECT_MS 2000

static int on_body(llhttp_t *parser, const char *at, size_t len)
{
	struct answer *answer = parser->data;

	answer->failure = buf_put(&answer->body, at, len);
	return answer->failure < 0 ? HPE_USER : HPE_OK;
}

static int on_complete(llhttp_t *parser)
{
	struct answer *answer = parser->data;

	answer->status = llhttp_get_status_code(parser);
	answer->complete = true;
	return HPE_PAUSED;
}

void answer_init(struct answer *answer, size_t body_max)
{
	static const llhttp_settings_t settings = { .on_body = on_body,
						    .on_message_complete = on_complete };

	*answer = (struct answer){ .body = BUF_INIT(body_max) };
	llhttp_init(&answer->parser, HTTP_RESPONSE, &settings);
	answer->parser.data = answer;
}

void answer_done(struct answer *answer)
{
	buf_done(&answer->body);
}

int answer_feed(struct answer *answer, struct span bytes, struct error *err)
{
	llhttp_t *parser = &answer->parser;
	llhttp_errno_t code = bytes.len ?
				      llhttp_execute(parser, (const char *)bytes.data, bytes.len) :
				      llhttp_finish(parser);

	answer->bytes += bytes.len;
	if (answer->complete)
		return 0;
	if (answer->failure < 0)
		return fail(err, -EMSGSIZE, "the answer is over %zu KiB", answer->body.max / 1024);
	if (bytes.len == 0)
		return fail(err, -ECONNRESET,
			    "the connection closed before the answer was complete");
	if (code != HPE_OK)
		return fail(err, -EBADMSG, "the answer is not HTTP (%s)", llhttp_errno_name(code));
	if (answer->bytes - answer->body.len > ANSWER_OVERHEAD_MAX)
		return fail(err, -EMSGSIZE, "the answer's headers are over %d KiB",
			    ANSWER_OVERHEAD_MAX / 1024);
	return 0;
}

int http_await(int fd, short events, uint64_t deadline_ms)
{
	struct pollfd wanted = { .fd = fd, .events = events };
	uint64_t now_ms = monotonic_ms();

	return now_ms < deadline_ms && poll(&wanted, 1, deadline_ms - now_ms) > 0 ? 0 : -ETIMEDOUT;
}

int http_connect(const struct server *server, uint64_t deadline_ms)
{
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} to = { .v6.sin6_port = htons(server->port) };
	struct ip ip;
	int error = 0;

	if (ip_parse(server->address, &ip) < 0)
		return -EINVAL;
	to.any.sa_family = ip.family;
	memcpy(ip.family == AF_INET ? (void *)&to.v4.sin_addr : &to.v6.sin6_addr, ip.bytes,
	       ip_size(&ip));

	cleanup_close int fd = socket(ip.family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || (connect(fd, &to.any, sizeof(to)) < 0 && errno != EINPROGRESS))
		return -errno;
	if (http_await(fd, POLLOUT, deadline_ms) < 0)
		return -ETIMEDOUT;
	getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) });
	return -error ?: take_fd(&fd);
}

static int send_all(int fd, const char *text, uint64_t deadline_ms)
{
	while (*text) {
		if (http_await(fd, POLLOUT, deadline_ms) < 0)
			return -ETIMEDOUT;

		ssize_t sent = send(fd, text, strlen(text), MSG_NOSIGNAL);

		if (sent < 0)
			return -errno;
		text += sent;
	}
	return 0;
}

int http_converse(int fd, const char *request, uint64_t deadline_ms, struct answer *answer,
		  struct error *err)
{
	int r = send_all(fd, request, deadline_ms);

	if (r < 0)
		return fail(err, r, "send the request: %s", strerror(-r));
	while (r == 0 && !answer->complete) {
		uint8_t bytes[4096];

		if (http_await(fd, POLLIN, deadline_ms) < 0)
			return fail(err, -ETIMEDOUT, "no whole answer came in time");

		ssize_t len = read(fd, bytes, sizeof(bytes));

		if (len < 0)
			return fail(err, -errno, "read the answer: %m");
		r = answer_feed(answer, span_of(bytes, len), err);
	}
	return r;
}

int http_exchange(const struct server *server, const char *request, uint64_t deadline_ms,
		  struct answer *answer, struct error *err)
{
	uint64_t connected_ms = monotonic_ms() + CONNECT_MS;
	cleanup_close int fd = http_connect(server, MIN(deadline_ms, connected_ms));

	return fd < 0 ? fail(err, fd, "cannot connect: %s", strerror(-fd)) :
			http_converse(fd, request, deadline_ms, answer, err);
}
