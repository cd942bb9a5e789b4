/* What a connection sends: the framing of a reply, and its end. */
#include <stdio.h>
#include <sys/socket.h>

#include "lib/msg/held_notice.h"
#include "supervisor/gateway/conn/conn_state.h"
#include "supervisor/gateway/conn/connect.h"
#include "supervisor/gateway/tally.h"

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
		conn_note_progress(c, &c->sent_ms);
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
		conn_note_progress(c, &c->sent_ms);
	if (tls_write(c->tls, bytes, &err) < 0)
		conn_enter(c, CONN_BROKEN);
}

static void announce_end(struct conn *c)
{
	if (!c->end_announced && c->state < CONN_BROKEN)
		tls_end(c->tls);
	c->end_announced = true;
}

void conn_close_gracefully(struct conn *c)
{
	announce_end(c);
	conn_enter(c, CONN_CLOSING);
}

static int frame_head(struct exchange *x, struct buf *out, const struct http_reply *head,
		      size_t first_bytes, bool last)
{
	x->replying = true;
	x->bodiless_reply |= !http_status_has_body(head->status);
	x->by_lines = head->type && strcmp(head->type, HTTP_NDJSON) == 0;
	x->reply_left = head->has_length ? head->length : first_bytes;
	x->framing = x->legacy ? HTTP_BY_CLOSING : HTTP_BY_CHUNKS;
	if (last || head->has_length || !http_status_has_body(head->status))
		x->framing = HTTP_BY_LENGTH;
	/*
	 * If the reply ends before the request, so does the connection, and a client that was not told
	 * would send its next request on it. Only lines are expected to cross their request's.
	 */
	if (last || !x->by_lines)
		x->keep_alive &= x->request_done;
	return http_put_head(out, head, x->framing, x->reply_left, x->keep_alive);
}

/* A length may be a guest's word. With more or less than that, the client would misread what follows. */
static int frame_body(struct exchange *x, struct buf *out, struct span bytes, bool last)
{
	if (x->bodiless_reply)
		return 0;
	if (x->framing == HTTP_BY_LENGTH) {
		if (bytes.len > x->reply_left || (last && bytes.len < x->reply_left))
			return -EPROTO;
		x->reply_left -= bytes.len;
	}
	return http_put_body(out, x->framing, bytes, last);
}

/* Joined here, so that a head or a chunk's size shares a record with what follows it. */
static struct buf *empty_piece(void)
{
	static struct buf piece = { .max = PIECE_MAX };

	piece.len = 0;
	return &piece;
}

void conn_send(struct conn *c, const struct http_reply *head, struct span bytes, bool last)
{
	struct buf *piece = empty_piece();

	if ((!c->x.replying && frame_head(&c->x, piece, head, bytes.len, last) < 0) ||
	    frame_body(&c->x, piece, bytes, last) < 0)
		conn_enter(c, CONN_BROKEN);
	else if (c->state < CONN_BROKEN)
		conn_queue(c, buf_span(piece));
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

/* Many clients take any interim reply but 100 for the final one. */
void conn_send_held(struct conn *c, const char *approval, uint64_t left_ms)
{
	char text[256];

	if (c->x.replying || c->x.legacy || c->state != CONN_EXCHANGE ||
	    !http_lists(&c->parser.request, "Prefer", HELD_PREFERENCE))
		return;
	snprintf(text, sizeof(text),
		 "HTTP/1.1 102 Processing\r\n" HELD_HEADER ": %s" HELD_LEFT "%llu\r\n\r\n",
		 approval, (unsigned long long)left_ms);
	conn_queue(c, span_text(text));
	conn_flush(c);
	conn_arm(c);
}

void conn_upgrade(struct conn *c, const struct http_reply *head)
{
	struct buf *piece = empty_piece();

	c->x.upgraded = c->x.replying = c->x.untimed = true;
	c->x.keep_alive = c->x.request_done = c->x.bodiless_reply = false;
	c->x.framing = HTTP_BY_CLOSING;
	if (http_put_head(piece, head, HTTP_BY_CLOSING, 0, true) < 0)
		conn_enter(c, CONN_BROKEN);
	else
		conn_queue(c, buf_span(piece));
	conn_flush(c);
	conn_arm(c);
}

void conn_half_close(struct conn *c)
{
	announce_end(c);
	conn_flush(c);
	conn_arm(c);
}

void conn_cut(struct conn *c)
{
	c->x = (struct exchange){ 0 };
	conn_enter(c, CONN_CLOSING);
	conn_flush(c);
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

	tally_add(problem->code);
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
