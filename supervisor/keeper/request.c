#include "supervisor/keeper/request.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>

#include "lib/log.h"
#include "lib/text/json_strings.h"

#define PIECE_BYTES (16 * KIB)
#define REFUSAL_SIZE ((CONFIG_MISTAKES_MAX + 2) * ERROR_SIZE)

void request_init(struct request *r, int fd, enum admin_action action, const struct peer *peer)
{
	*r = (struct request){ .state = REQUEST_READING,
			       .fd = fd,
			       .action = action,
			       .peer = *peer,
			       .bytes = BUF_INIT(ADMIN_REQUEST_MAX) };
}

void request_done(struct request *r)
{
	if (r->state == REQUEST_FREE)
		return;
	close_fd(&r->fd);
	buf_done(&r->bytes);
	setup_free(r->setup);
	*r = (struct request){ .state = REQUEST_FREE };
}

bool request_read(struct request *r)
{
	uint8_t piece[PIECE_BYTES];
	ssize_t n;

	while ((n = recv(r->fd, piece, sizeof(piece), MSG_DONTWAIT)) > 0) {
		if (buf_put(&r->bytes, piece, n) < 0) {
			request_refuse(r, ADMIN_INVALID, "the request is over %llu MiB",
				       ADMIN_REQUEST_MAX / MIB);
			return false;
		}
	}
	if (n < 0 && errno != EAGAIN)
		request_done(r);
	return n == 0;
}

void request_write(struct request *r)
{
	ssize_t n = 0;

	while (r->bytes.len > 0 &&
	       (n = send(r->fd, r->bytes.data, r->bytes.len, MSG_DONTWAIT | MSG_NOSIGNAL)) > 0)
		buf_drop(&r->bytes, n);
	if (n >= 0 || errno != EAGAIN)
		request_done(r);
}

/* With no memory for a reply, the stream just ends. */
static void reply(struct request *r, enum admin_outcome outcome, struct span body)
{
	struct admin_reply message = { outcome, body };

	buf_done(&r->bytes);
	r->bytes = BUF_INIT(ADMIN_REPLY_MAX);
	wire_encode(admin_reply_fields, &message, &r->bytes);
	r->state = REQUEST_WRITING;
	r->deadline_ms = 0;
}

void request_answer(struct request *r, json_t *object)
{
	cleanup_buf struct buf text = BUF_INIT(ADMIN_REPLY_MAX);

	if (object && json_put(&text, object) == 0)
		reply(r, ADMIN_DONE, buf_span(&text));
	else
		request_refuse(r, ADMIN_UNAVAILABLE, "the node is out of memory for its reply");
	json_decref(object);
}

void request_refuse(struct request *r, enum admin_outcome outcome, const char *format, ...)
{
	char text[REFUSAL_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);

	/* A message may quote a certificate's bytes, or be cut inside a character. */
	cleanup_json json_t *clean = text_json(text);

	reply(r, outcome, json_span(clean));
}

void request_log(const struct request *r, const char *format, ...)
{
	char deed[ERROR_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(deed, sizeof(deed), format, args);
	va_end(args);
	log_line("operator \"%.64s\" (serial %s) %s", r->peer.name, r->peer.serial, deed);
}
