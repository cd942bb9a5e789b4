#include "init/disks/key_stream.h"

#include <sys/socket.h>
#include <sys/time.h>

#include "lib/msg/disks_msg.h"

#define WAIT_S 10

static int check(struct disk_key *key, struct error *err)
{
	return disk_key_parse(span_text(key->text), key, err);
}

int key_stream_read(struct disk_key_request *request, struct error *err)
{
	const struct timeval wait = { WAIT_S, 0 };
	uint8_t bytes[DISK_KEY_REQUEST_MAX];

	setsockopt(DISKS_FD_STREAM, SOL_SOCKET, SO_RCVTIMEO, &wait, sizeof(wait));

	ssize_t len = recv(DISKS_FD_STREAM, bytes, sizeof(bytes), MSG_WAITALL);
	int r = len < 0 ? -errno :
			  wire_decode(disk_key_request_fields, request, span_of(bytes, len));

	explicit_bzero(bytes, sizeof(bytes));
	if (r < 0)
		return fail(err, r, "read the request for the key: %s", strerror(-r));
	r = check(&request->key, err);
	return r == 0 && request->new_key.text[0] ? check(&request->new_key, err) : r;
}

/* Not by admin_reply_send(): our filter lacks sendmsg(), which could pass a disk's descriptor on. */
static void reply(enum admin_outcome outcome, const char *body)
{
	const struct admin_reply message = { outcome, span_text(body) };
	cleanup_buf struct buf bytes = BUF_INIT(2 * ERROR_SIZE);

	if (wire_encode(admin_reply_fields, &message, &bytes) == 0)
		send(DISKS_FD_STREAM, bytes.data, bytes.len, MSG_DONTWAIT | MSG_NOSIGNAL);
	shutdown(DISKS_FD_STREAM, SHUT_WR);
}

void key_stream_accept(void)
{
	reply(ADMIN_DONE, "{}");
}

void key_stream_refuse(int code, const char *why)
{
	reply(code == -EKEYREJECTED ? ADMIN_WRONG_KEY : ADMIN_CONFLICT, why);
}
