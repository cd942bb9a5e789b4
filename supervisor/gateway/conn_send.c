/* What a connection sends: the framing of a reply, and its end. */
#include <sys/socket.h>

#include "supervisor/gateway/conn_state.h"
#include "supervisor/gateway/connect.h"

#define PIECE_MAX (4 * MIB)

bool conn_congested(const struct conn *c)
{
	return tls_unsent(c->tls) > 0;
}

void conn_flush(struct conn *c)
{
	size_t before = tls_unsent(c->tls);
	struct error err;

	if (tls_flush(c->tls, &err) < 0)
		conn_enter(c, CONN_BROKEN);
	if (tls_unsent(c->tls) < before)
		c->sent_ms = conn_now_ms(c);
	/* Closing outright with input unread would send a reset, which can overtake the reply. */
	if (c->state == CONN_CLOSING && !c->shut && !conn_congested(c)) {
		shutdown(c->fd, SHUT_WR);
		c->shut = true;
		c->since_ms = conn_now_ms(c);
	}
}

void conn_queue(struct conn *c, struct span bytes)
{
	struct error err;

	if (!conn_congested(c))
		c->sent_ms = conn_now_ms(c);
	if (tls_write(c->tls, bytes, &err) < 0)
		conn_enter(c, CONN_BROKEN);
}

void conn_close_gracefully(struct conn *c)
{
	tls_end(c->tls);
	conn_enter(c, CONN_CLOSING);
}

static int frame(struct exchange *x, struct buf *out, const struct http_reply *head,
		 struct span bytes, bool last)
{
	int r = 0;

	if (!x->replying) {
		x->replying = true;
		x->framing = x->legacy ? HTTP_BY_CLOSING : HTTP_BY_CHUNKS;
		x->by_lines = head->type && strcmp(head->type, HTTP_NDJSON) == 0;
		if (last || head->has_length)
			x->framing = HTTP_BY_LENGTH;
		if (last)
			x->keep_alive &= x->request_done;
		r = http_put_head(out, head, x->framing,
				  head->has_length ? head->length : bytes.len, x->keep_alive);
	}
	return r < 0 || x->bodiless_reply ? r : http_put_body(out, x->framing, bytes, last);
}

void conn_send(struct conn *c, const struct http_reply *head, struct span bytes, bool last)
{
	/* Joined here, so that a head or a chunk's size shares a record with what follows it. */
	static struct buf piece = { .max = PIECE_MAX };

	piece.len = 0;
	if (frame(&c->x, &piece, head, bytes, last) < 0)
		conn_enter(c, CONN_BROKEN);
	else
		conn_queue(c, buf_span(&piece));
	if (bytes.len > 0)
		c->x.mid_line = bytes.data[bytes.len - 1] != '\n';
	if (last) {
		if (c->x.keep_alive && c->x.request_done)
			conn_enter(c, CONN_IDLE);
		else
			conn_close_gracefully(c);
		c->x = (struct exchange){ 0 };
	}
	conn_flush(c);
	conn_arm(c);
}

void conn_cut(struct conn *c)
{
	c->x.handler = NULL;
	conn_enter(c, CONN_BROKEN);
	conn_arm(c);
}

static int put_line(struct buf *text, const json_t *value)
{
	return json_put(text, value) ?: buf_put(text, "\n", 1);
}

void conn_send_json(struct conn *c, const json_t *value)
{
	cleanup_buf struct buf text = BUF_INIT(PIECE_MAX);

	if (put_line(&text, value) < 0)
		conn_cut(c);
	else
		conn_send(c, &(struct http_reply){ .status = 200, .type = HTTP_JSON },
			  buf_span(&text), true);
}

void conn_send_problem(struct conn *c, const struct problem *problem)
{
	cleanup_buf struct buf text = BUF_INIT(PIECE_MAX);
	struct http_reply head = {
		.type = HTTP_JSON,
		.retry_after_s = problem->retry_after_s,
		.allow = problem->allow,
	};
	cleanup_json json_t *value = problem_json_in(c->x.dialect, problem, &head.status);
	int r = -ENOTSUP;

	if (c->x.dialect == DIALECT_STREAM && (head.status == 200 || c->x.replying)) {
		head.type = CONNECT_TYPE;
		r = connect_put_end(&text, value);
	} else if (!c->x.replying) {
		r = put_line(&text, value);
	} else if (c->x.dialect == DIALECT_V1 && c->x.by_lines && !c->x.mid_line) {
		r = json_object_set_new(value, "type", json_string("error")) ?:
									       put_line(&text, value);
	}
	if (r < 0)
		conn_cut(c);
	else
		conn_send(c, &head, buf_span(&text), true);
}

void conn_speak(struct conn *c, enum dialect dialect)
{
	c->x.dialect = dialect;
}

void conn_await_room(struct conn *c)
{
	c->x.wants_room = true;
	conn_arm(c);
}
