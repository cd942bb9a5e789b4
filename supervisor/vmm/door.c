#include "supervisor/vmm/door.h"

#include "lib/msg/agent_msg.h"

static void refuse(int fd, int code)
{
	cleanup_buf struct buf frame = BUF_INIT(AGENT_FRAME_MAX);
	struct holder holder = { .fd = fd };
	struct agent_msg m = { .type = AGENT_FAILED, .problem.cause = CAUSE_LIMIT };
	struct error err;

	if (code == -EMFILE)
		fail(&err, code, "the sandbox has %d operations in progress, which is its limit",
		     SANDBOX_STREAMS_MAX);
	else
		fail(&err, code, "the sandbox has no memory for another operation");
	memcpy(m.problem.text, err.text, sizeof(m.problem.text));
	if (agent_put(&frame, &m) == 0)
		holder_flush(&holder, &frame);
	holder_stop_reading(&holder);
}

static bool open_stream(struct streams *all, int *fd, int epoll)
{
	struct epoll_event event = { .events = HOLDER_EVENTS };
	int watched = *fd;
	uint32_t port;
	int r = streams_open(all, fd, &port);

	if (r < 0) {
		refuse(*fd, r);
		return false;
	}
	event.data.u64 = STREAMS_EVENT | port;
	if (epoll_ctl(epoll, EPOLL_CTL_ADD, watched, &event) == 0)
		return true;
	streams_drop(all, streams_find(all, port));
	return false;
}

int door_take(int door, struct vmm_msg *m, struct channel_fds *fds)
{
	int r = channel_receive(door, vmm_msg_fields, m, fds);

	if (r == -EBADMSG || r == -EMSGSIZE)
		return 0;
	if (r < 0)
		return r == -EAGAIN ? r : -EPIPE;
	return 1;
}

bool door_open(struct streams *all, struct channel_fds *fds, int epoll)
{
	return fds->count == 1 && fd_is_unix_stream(fds->fd[0]) &&
	       open_stream(all, &fds->fd[0], epoll);
}
