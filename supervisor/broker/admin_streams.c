#include "supervisor/broker/admin_streams.h"

#include <poll.h>
#include <sys/socket.h>

static void forget_closed(struct admin_streams *streams)
{
	for (size_t i = streams->count; i-- > 0;) {
		if (poll(&(struct pollfd){ .fd = streams->leases[i] }, 1, 0) == 1) {
			close(streams->leases[i]);
			streams->leases[i] = streams->leases[--streams->count];
		}
	}
}

bool admin_streams_open(struct admin_streams *streams, struct channel_fds *gateway,
			struct channel_fds *server, struct refusal *obstacle)
{
	int stream[2], lease[2];

	forget_closed(streams);
	if (streams->count == ADMIN_OPEN_MAX)
		return refuse(obstacle, REFUSED_BUSY,
			      "%d requests of operators are in progress, which is the limit",
			      ADMIN_OPEN_MAX);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, stream) < 0)
		return refuse(obstacle, REFUSED_BUSY, "make a stream for the request: %m");
	*server = (struct channel_fds){ { stream[0] }, 1 };
	*gateway = (struct channel_fds){ { [ADMIN_FD_STREAM] = stream[1] }, 1 };
	if (channel_pair(lease) < 0)
		return refuse(obstacle, REFUSED_BUSY, "make a lease for the request: %m");
	gateway->fd[gateway->count++] = lease[1];
	streams->leases[streams->count++] = lease[0];
	return true;
}

void admin_streams_done(struct admin_streams *streams)
{
	while (streams->count > 0)
		close(streams->leases[--streams->count]);
}
