#include "lib/msg/admin.h"

#include <sys/socket.h>

void admin_reply_fields(struct wire *w, void *message)
{
	struct admin_reply *reply = message;

	wire_count(w, &reply->outcome, ADMIN_OUTCOMES - 1);
	wire_span(w, &reply->body, ADMIN_REPLY_MAX);
}

void admin_reply_send(int stream, enum admin_outcome outcome, struct span body)
{
	cleanup_buf struct buf bytes = BUF_INIT(body.len + KIB);

	if (wire_encode(admin_reply_fields, &(struct admin_reply){ outcome, body }, &bytes) < 0)
		return;

	struct iovec iov = { bytes.data, bytes.len };

	sendmsg(stream, &(struct msghdr){ .msg_iov = &iov, .msg_iovlen = 1 },
		MSG_DONTWAIT | MSG_NOSIGNAL);
}
