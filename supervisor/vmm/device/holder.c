#include "supervisor/vmm/device/holder.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "lib/util.h"

void holder_note(struct holder *h, uint32_t events)
{
	if (events & (EPOLLIN | EPOLLHUP))
		h->readable = true;
	if (events & (EPOLLRDHUP | EPOLLHUP))
		h->ending = true;
	if (events & EPOLLOUT)
		h->full = false;
	if (events & EPOLLHUP)
		h->deaf = true;
}

static size_t receive(struct holder *h, struct iovec *pieces, int count, int flags)
{
	struct msghdr m = { .msg_iov = pieces, .msg_iovlen = count };
	ssize_t n = recvmsg(h->fd, &m, flags | MSG_DONTWAIT);

	if (n > 0)
		return n;
	h->readable = false;
	if (n == 0 || errno != EAGAIN)
		h->ended = true;
	return 0;
}

size_t holder_read(struct holder *h, const struct iov *room)
{
	size_t n = receive(h, room->at, room->count, 0);

	/* A short read has emptied the socket, and whatever comes next brings an event. */
	if (n < room->bytes && !h->ending)
		h->readable = false;
	return n;
}

size_t holder_write(struct holder *h, struct iov *data)
{
	struct msghdr m = { .msg_iov = data->at, .msg_iovlen = data->count };

	if (h->full || h->deaf || data->bytes == 0)
		return 0;

	ssize_t n = sendmsg(h->fd, &m, MSG_DONTWAIT | MSG_NOSIGNAL);

	if (n < 0 && errno != EAGAIN)
		h->deaf = true;
	n = MAX(n, 0);
	iov_skip(data, n);
	h->full = data->bytes > 0;
	return n;
}

void holder_flush(struct holder *h, struct buf *out)
{
	struct iovec piece = { .iov_base = out->data, .iov_len = out->len };
	size_t n = holder_write(h, &(struct iov){ .at = &piece, .count = 1, .bytes = out->len });

	buf_drop(out, h->deaf ? out->len : n);
}

void holder_look_for_end(struct holder *h)
{
	char byte;

	if (h->ending && !h->ended)
		receive(h, &(struct iovec){ .iov_base = &byte, .iov_len = 1 }, 1, MSG_PEEK);
}

void holder_stop_reading(struct holder *h)
{
	char bytes[16 * KIB];
	struct iovec piece = { .iov_base = bytes, .iov_len = sizeof(bytes) };

	if (h->ended)
		return;
	/* From here on the holder's writes fail, so the loop has an end. */
	shutdown(h->fd, SHUT_RD);
	while (receive(h, &piece, 1, 0) > 0)
		continue;
	h->ended = true;
}

void holder_stop_writing(struct holder *h)
{
	if (!h->deaf)
		shutdown(h->fd, SHUT_WR);
	h->deaf = true;
}

void holder_set_buffer(struct holder *h, uint32_t bytes)
{
	int half = (int)(bytes / 2); /* Linux doubles it */

	setsockopt(h->fd, SOL_SOCKET, SO_SNDBUF, &half, sizeof(half));
}

bool holder_has_read_all(const struct holder *h)
{
	int held;

	/* Linux sends the event for a buffer that it frees while it still counts one byte of it. */
	return ioctl(h->fd, SIOCOUTQ, &held) < 0 || held <= 1;
}
