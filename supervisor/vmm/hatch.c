#include "supervisor/vmm/hatch.h"

#include <sys/socket.h>

#include "lib/msg/channel.h"
#include "lib/msg/vmm_msg.h"

struct stream *hatch_pass(const struct hatch *hatch, struct streams *all, uint32_t guest_port)
{
	const struct vmm_msg m = { .type = VMM_CONNECTION };
	struct stream *s = hatch->fd < 0 ? NULL : streams_accept(all, guest_port);
	int ends[2];

	if (!s) {
		streams_queue_reset(all, (struct reset){ EGRESS_PORT, guest_port, 0 });
		return NULL;
	}
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0) {
		struct epoll_event event = { HOLDER_EVENTS, { .u64 = STREAMS_EVENT | s->port } };
		cleanup_fds struct channel_fds theirs = { { ends[1] }, 1 };

		stream_join(s, ends[0]);
		if (epoll_ctl(hatch->epoll, EPOLL_CTL_ADD, ends[0], &event) == 0 &&
		    channel_send(hatch->fd, vmm_msg_fields, &m, &theirs) == 0)
			return s;
	}
	streams_drop(all, s);
	return NULL;
}
