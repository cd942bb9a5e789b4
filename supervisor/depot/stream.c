#include "supervisor/depot/stream.h"

#include <poll.h>
#include <sys/socket.h>

#include "lib/clock.h"
#include "lib/util.h"

int stream_await(struct stream *s, short event)
{
	uint64_t start_us = monotonic_us();
	int left_ms = (int)(s->stall_ms - MIN(s->spent_us / 1000, s->stall_ms));
	int ready = left_ms ? poll(&(struct pollfd){ .fd = s->fd, .events = event }, 1, left_ms) :
			      0;

	s->spent_us += monotonic_us() - start_us;
	return ready == 0 ? -ETIMEDOUT : 0;
}

static int move(struct stream *s, uint8_t *data, size_t len, short event)
{
	while (len > 0) {
		ssize_t n = event == POLLIN ? recv(s->fd, data, len, MSG_DONTWAIT) :
					      send(s->fd, data, len, MSG_DONTWAIT | MSG_NOSIGNAL);

		if (n == 0 || (n < 0 && errno == ECONNRESET))
			return -EPIPE;
		if (n < 0) {
			int r = errno == EAGAIN ? stream_await(s, event) : -errno;

			if (r < 0)
				return r;
			continue;
		}
		s->spent_us -= MIN(s->spent_us, (uint64_t)n * 1000 / STREAM_BYTES_PER_MS);
		data += n;
		len -= n;
	}
	return 0;
}

int stream_read(struct stream *s, void *data, size_t len)
{
	return move(s, data, len, POLLIN);
}

int stream_write(struct stream *s, struct span bytes)
{
	return move(s, (uint8_t *)bytes.data, bytes.len, POLLOUT);
}

const char *stream_fate(int code)
{
	if (code == -EPIPE)
		return "ended early";
	return code == -ETIMEDOUT ? "stalled" : "failed";
}
