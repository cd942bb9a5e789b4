#include "lib/msg/channel.h"

#include <sys/socket.h>

#include "lib/util.h"

#define USUAL_MESSAGE_MAX (4 * KIB)

union control {
	struct cmsghdr header;
	char room[CMSG_SPACE(CHANNEL_FDS_MAX * sizeof(int))];
};

/* The kernel would fill any padding with one more descriptor. */
_Static_assert(sizeof(union control) == CMSG_LEN(CHANNEL_FDS_MAX * sizeof(int)), "no padding");

static uint8_t received[CHANNEL_MESSAGE_MAX];
static size_t received_len; /* the most since it was wiped */

void channel_fds_done(struct channel_fds *fds)
{
	while (fds->count > 0)
		close_fd(&fds->fd[--fds->count]);
}

int channel_pair(int ends[2])
{
	return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -errno : 0;
}

static int send_packet(int channel, struct span bytes, const struct channel_fds *fds)
{
	struct iovec iov = { .iov_base = (void *)bytes.data, .iov_len = bytes.len };
	struct msghdr packet = { .msg_iov = &iov, .msg_iovlen = 1 };
	union control control = { .room = { 0 } };

	if (fds && fds->count > 0) {
		size_t len = fds->count * sizeof(int);

		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(len);
		memcpy(CMSG_DATA(&control.header), fds->fd, len);
		packet.msg_control = &control;
		packet.msg_controllen = CMSG_SPACE(len);
	}
	if (sendmsg(channel, &packet, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		return errno == ECONNRESET ? -EPIPE : -errno;
	return 0;
}

/* A lost message ends some senders, so the usual one must not depend on the heap. */
int channel_send(int channel, wire_fn *fields, const void *message, const struct channel_fds *fds)
{
	__attribute__((cleanup(buf_wipe))) struct buf large = BUF_INIT(CHANNEL_MESSAGE_MAX);
	uint8_t room[USUAL_MESSAGE_MAX];
	struct buf usual = { room, 0, sizeof(room), room, sizeof(room) }, *bytes = &usual;
	int r = wire_encode(fields, message, bytes);

	if (r == -EMSGSIZE) {
		bytes = &large;
		r = wire_encode(fields, message, bytes);
	}
	if (r == 0)
		r = send_packet(channel, buf_span(bytes), fds);
	explicit_bzero(room, sizeof(room));
	return r;
}

int channel_receive_in(uint8_t room[CHANNEL_MESSAGE_MAX], int channel, wire_fn *fields,
		       void *message, struct channel_fds *fds)
{
	cleanup_fds struct channel_fds came = { .count = 0 };
	union control control;
	struct iovec iov = { .iov_base = room, .iov_len = CHANNEL_MESSAGE_MAX };
	struct msghdr packet = {
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	ssize_t len = recvmsg(channel, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

	/* A peer that died with our messages unread is reported once, ahead of its last words. */
	if (len < 0 && errno == ECONNRESET)
		len = recvmsg(channel, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	if (len < 0)
		return -errno;
	if (room == received)
		received_len = MAX(received_len, (size_t)len);

	struct cmsghdr *header = CMSG_FIRSTHDR(&packet);

	if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
		came.count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(came.fd, CMSG_DATA(header), came.count * sizeof(int));
	}
	if (len == 0)
		return -EPIPE;
	if (packet.msg_flags & (MSG_TRUNC | MSG_CTRUNC))
		return -EMSGSIZE;
	if (came.count > 0 && !fds)
		return -EBADMSG;

	int r = wire_decode(fields, message, span_of(room, len));

	if (r == 0 && fds) {
		*fds = came;
		came.count = 0;
	}
	return r;
}

int channel_receive(int channel, wire_fn *fields, void *message, struct channel_fds *fds)
{
	return channel_receive_in(received, channel, fields, message, fds);
}

void channel_wipe(void)
{
	explicit_bzero(received, received_len);
	received_len = 0;
}

static bool option_is(int fd, int name, int wanted)
{
	int value;
	socklen_t len = sizeof(value);

	return getsockopt(fd, SOL_SOCKET, name, &value, &len) == 0 && value == wanted;
}

bool fd_is_unix_stream(int fd)
{
	return option_is(fd, SO_DOMAIN, AF_UNIX) && option_is(fd, SO_TYPE, SOCK_STREAM);
}
