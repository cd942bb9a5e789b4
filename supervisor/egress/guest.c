#include "supervisor/egress/guest.h"

#include <stdio.h>

#include "supervisor/egress/dns.h"

#define NOTES_BACKLOG_BYTES (4 * KIB)
#define NOTES_MAX (NOTES_BACKLOG_BYTES + DNS_REPLY_MAX + KIB)

int guest_init(struct guest *g, int fd, struct side *side, struct task *task)
{
	*g = (struct guest){
		.side = side,
		.head = BUF_INIT(NOTES_MAX + KIB),
		.notes = BUF_INIT(NOTES_MAX),
	};
	return watch_start(&g->socket, fd, task);
}

void guest_done(struct guest *g)
{
	watch_stop(&g->socket);
	buf_done(&g->head);
	buf_done(&g->notes);
}

int guest_read(struct guest *g, size_t len)
{
	static uint8_t bytes[DATA_HEAD_BYTES + SIDE_BACKLOG_BYTES];

	if (g->side->in_ended || g->side->in.len >= SIDE_BACKLOG_BYTES)
		return false;

	int n = watch_read(&g->socket, bytes, DATA_HEAD_BYTES + len);

	if (n <= 0)
		return n == -EAGAIN ? false : -ECONNRESET;
	return unframe(&g->unframer, span_of(bytes, n), g->side) ?: true;
}

void guest_say(struct guest *g, const struct relay_msg *m)
{
	if (!g->end_said && g->notes.len < NOTES_BACKLOG_BYTES && relay_put(&g->notes, m) < 0)
		g->deaf = true;
}

void guest_say_why(struct guest *g, enum relay_msg_type type, const struct error *why)
{
	struct relay_msg m = { .type = type };

	snprintf(m.why, sizeof(m.why), "%s", why->text);
	guest_say(g, &m);
}

/* The notes go first, so that a refusal is known by the time that its effect is seen. */
static int start_frames(struct guest *g, size_t len)
{
	static const struct relay_msg end = { .type = RELAY_END };
	int r = g->notes.len > 0 ? buf_put(&g->head, g->notes.data, g->notes.len) : 0;

	buf_done(&g->notes);
	g->data_left = MIN(MIN(len, g->side->out.len), RELAY_DATA_MAX);
	if (r < 0 || g->data_left > 0)
		return r ?: data_head_put(&g->head, g->data_left);
	if (!g->side->out_ended || g->side->out.len > 0 || g->end_said)
		return 0;
	g->end_said = true;
	return relay_put(&g->head, &end);
}

bool guest_write(struct guest *g, size_t len, size_t *framed)
{
	struct buf *out = &g->side->out;
	int n = 0;

	g->deaf |= g->socket.hung_up;
	if (!g->deaf && g->socket.writable && g->head.len + g->data_left == 0) {
		n = start_frames(g, len);
		*framed += g->data_left;
	}

	struct iovec parts[] = { { g->head.data, g->head.len }, { out->data, g->data_left } };

	if (!g->deaf && n == 0 && g->head.len + g->data_left > 0)
		n = watch_write(&g->socket, parts, ARRAY_LEN(parts), 0);
	g->deaf |= n < 0 && n != -EAGAIN;
	if (g->deaf) {
		g->data_left = 0;
		buf_done(out);
		return false;
	}
	if (n <= 0)
		return false;

	size_t of_head = MIN((size_t)n, g->head.len);

	buf_drop(&g->head, of_head);
	buf_drop(out, n - of_head);
	g->data_left -= n - of_head;
	return true;
}

bool guest_has_all(const struct guest *g)
{
	return g->deaf || (g->head.len + g->notes.len + g->side->out.len == 0 &&
			   g->end_said == g->side->out_ended);
}
