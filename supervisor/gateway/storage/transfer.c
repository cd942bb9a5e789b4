/*
 * The stream's end says nothing of success, which comes on a channel of its own; a reply is finished
 * only after that. Each event changes the state and ends in settle().
 */
#include "supervisor/gateway/storage/transfer.h"

#include <sys/socket.h>

#include "supervisor/gateway/call/broker_link.h"
#include "supervisor/gateway/limits.h"
#include "supervisor/gateway/storage/stored_json.h"
#include "supervisor/gateway/watch.h"

/* What one export may read before the others have their turn. */
#define TURN_BYTES (256 * KIB)
/* The client is not read while anything waits, so this is never reached. */
#define BACKLOG_MAX (1 * MIB)

/* As the broker hands them over. */
enum {
	STREAM,
	OUTCOME,
	ENDS
};

struct transfer {
	struct handler handler;
	struct ask ask;
	struct transfer_order order;
	struct conn *conn;
	bool ended; /* the connection is no longer ours */

	int fds[ENDS];
	struct watch watches[ENDS];
	int watch_count; /* ENDS once the broker has said yes */
	uv_timer_t timer;
	int open_handles;

	bool stream_over; /* it has no more for us, or takes no more */
	bool succeeded;
	bool body_ended;
	struct buf backlog; /* of what comes in */
	size_t memory;
};

static void on_stream(uv_poll_t *poll, int status, int events);
static void on_outcome(uv_poll_t *poll, int status, int events);
static void on_timer(uv_timer_t *timer);

static bool is_inbound(const struct transfer *t)
{
	return t->order.is_upload || t->order.storage.action == STORAGE_IMPORT ||
	       t->order.storage.action == STORAGE_COPY_IN;
}

static const char *subject(const struct transfer *t)
{
	return t->order.is_upload ? "upload" : "archive";
}

/* An export that has begun is cut short, in a way that HTTP and TLS both show. */
static void fail_with(struct transfer *t, const struct problem *problem)
{
	if (!t->ended)
		conn_send_problem(t->conn, problem);
	t->ended = true;
}

static void on_closed(uv_handle_t *handle)
{
	struct transfer *t = handle->data;

	if (--t->open_handles == 0)
		free(t);
}

static void destroy(struct transfer *t)
{
	ask_cancel(&t->ask);
	t->open_handles = t->watch_count + 1;
	for (int i = 0; i < t->watch_count; i++)
		uv_close((uv_handle_t *)&t->watches[i].poll, on_closed);
	uv_close((uv_handle_t *)&t->timer, on_closed);
	close_fd(&t->fds[STREAM]);
	close_fd(&t->fds[OUTCOME]);
	buf_done(&t->backlog);
	memory_hold(&t->memory, 0);
	streams_open--;
}

static void send_piece(struct transfer *t, struct span bytes, bool last)
{
	static const struct http_reply head = { .status = 200, .type = "application/octet-stream" };

	conn_send(t->conn, &head, bytes, last);
	t->ended = last;
}

static void read_stream(struct transfer *t)
{
	static uint8_t bytes[TURN_BYTES];
	ssize_t n = read(t->fds[STREAM], bytes, sizeof(bytes));
	struct problem problem;

	t->stream_over = n == 0;
	if (n > 0) {
		send_piece(t, span_of(bytes, n), false);
	} else if (n < 0 && errno != EAGAIN) {
		problem_set(&problem, PROBLEM_STORAGE_FAILED, "read the archive: %s",
			    strerror(errno));
		fail_with(t, &problem);
	}
}

/* A depot that has stopped reading is about to say why. */
static void write_stream(struct transfer *t)
{
	ssize_t n = t->backlog.len == 0 ? 0 :
					  send(t->fds[STREAM], t->backlog.data, t->backlog.len,
					       MSG_DONTWAIT | MSG_NOSIGNAL);

	if (n > 0)
		buf_drop(&t->backlog, n);
	t->stream_over = n < 0 ? errno != EAGAIN : t->body_ended && t->backlog.len == 0;
	if (t->stream_over)
		shutdown(t->fds[STREAM], SHUT_WR);
}

static bool awaits_body(const struct transfer *t)
{
	return is_inbound(t) && t->watch_count == ENDS && !t->stream_over && t->backlog.len == 0;
}

static void watch_depot(struct transfer *t)
{
	bool congested = !is_inbound(t) && conn_congested(t->conn);
	int wanted = is_inbound(t) ? UV_WRITABLE : UV_READABLE;

	if (congested)
		conn_await_room(t->conn);
	watch_set(&t->watches[STREAM], t->stream_over || congested || awaits_body(t) ? 0 : wanted,
		  on_stream);
	watch_set(&t->watches[OUTCOME], t->succeeded ? 0 : UV_READABLE, on_outcome);
	/* The connection has a limit of its own for a client that does not read. */
	if (congested)
		uv_timer_stop(&t->timer);
	else
		uv_timer_start(&t->timer, on_timer,
			       awaits_body(t) ? limits.reader_ms : limits.storage_ms, 0);
}

static void settle(struct transfer *t)
{
	if (!t->ended && t->succeeded && t->stream_over)
		send_piece(t, span_of(NULL, 0), true);
	if (t->ended) {
		destroy(t);
		return;
	}
	memory_hold(&t->memory, t->backlog.capacity);
	if (t->watch_count == ENDS)
		watch_depot(t);
	if (is_inbound(t))
		conn_pause_body(t->conn, !awaits_body(t));
}

static void on_stream(uv_poll_t *poll, int status, int events)
{
	struct transfer *t = poll->data;

	watch_events(&t->watches[STREAM], status, events);
	(is_inbound(t) ? write_stream : read_stream)(t);
	settle(t);
}

static void reply_imported(struct transfer *t, const struct stored *stored)
{
	cleanup_buf struct buf text = BUF_INIT(MIB);
	cleanup_json json_t *value = stored_json(stored);

	if (!value || json_put(&text, value) < 0 || buf_put(&text, "\n", 1) < 0)
		conn_cut(t->conn);
	else
		conn_send(t->conn, &(struct http_reply){ .status = 201, .type = HTTP_JSON },
			  buf_span(&text), true);
	t->ended = true;
}

static void hear_outcome(struct transfer *t)
{
	struct problem problem;
	struct stored stored;
	struct broker_msg m;
	int r = channel_receive(t->fds[OUTCOME], broker_msg_fields, &m, NULL);

	if (r == -EAGAIN)
		return;
	if (r < 0) {
		problem_set(&problem, PROBLEM_NODE_FAILED, "the node's broker restarted; %s",
			    is_inbound(t) ? "it was either stored whole or not at all" :
					    "try again");
		fail_with(t, &problem);
	} else if (m.type == BROKER_UPLOAD && t->order.is_upload) {
		conn_send(t->conn, &(struct http_reply){ .status = 204 }, span_of(NULL, 0), true);
		t->ended = true;
	} else if (m.type == BROKER_STORED && !is_inbound(t)) {
		t->succeeded = true;
	} else if (m.type == BROKER_STORED &&
		   wire_decode(stored_fields, &stored, m.page.records) == 0) {
		reply_imported(t, &stored);
	} else {
		problem_of_refusal(&problem, &m);
		fail_with(t, &problem);
	}
}

static void on_outcome(uv_poll_t *poll, int status, int events)
{
	struct transfer *t = poll->data;

	watch_events(&t->watches[OUTCOME], status, events);
	hear_outcome(t);
	settle(t);
}

static void on_timer(uv_timer_t *timer)
{
	struct transfer *t = timer->data;
	struct problem problem;

	if (awaits_body(t))
		problem_set(&problem, PROBLEM_REQUEST_TIMEOUT, "the body paused for over %u ms",
			    limits.reader_ms);
	else
		problem_set(&problem, PROBLEM_STORAGE_FAILED,
			    "the node made no progress with the %s for %u ms", subject(t),
			    limits.storage_ms);
	fail_with(t, &problem);
	settle(t);
}

static void on_answered(struct ask *ask, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct transfer *t = container_of(ask, struct transfer, ask);
	struct problem problem;

	(void)answer;
	for (int i = 0; i < ENDS && !t->ended; i++) {
		t->fds[i] = take_fd(&fds->fd[i]);
		if (uv_poll_init(t->timer.loop, &t->watches[i].poll, t->fds[i]) == 0) {
			t->watches[t->watch_count++].poll.data = t;
		} else {
			problem_set(&problem, PROBLEM_OVERLOADED, "the %s cannot be watched",
				    subject(t));
			fail_with(t, &problem);
		}
	}
	if (!t->ended && is_inbound(t))
		write_stream(t);
	settle(t);
}

static void on_refused(struct ask *ask, const struct problem *problem)
{
	struct transfer *t = container_of(ask, struct transfer, ask);

	fail_with(t, problem);
	settle(t);
}

static void on_body(struct handler *h, struct span bytes, bool last)
{
	struct transfer *t = container_of(h, struct transfer, handler);
	struct problem problem;

	t->body_ended = last;
	if (buf_put(&t->backlog, bytes.data, bytes.len) < 0) {
		problem_no_memory(&problem);
		fail_with(t, &problem);
	} else if (t->watch_count == ENDS && !t->stream_over) {
		write_stream(t);
	}
	settle(t);
}

static void on_room(struct handler *h)
{
	settle(container_of(h, struct transfer, handler));
}

static void on_abort(struct handler *h, const struct problem *problem)
{
	struct transfer *t = container_of(h, struct transfer, handler);

	if (problem)
		fail_with(t, problem);
	t->ended = true;
	settle(t);
}

int transfer_start(const struct visit *v, const struct transfer_order *order,
		   struct problem *problem)
{
	if (streams_admit(v->conn, problem) < 0)
		return -EINVAL;

	struct transfer *t = malloc(sizeof(*t));

	if (!t)
		return problem_no_memory(problem);
	*t = (struct transfer){
		.handler = { .room = on_room, .abort = on_abort },
		.ask = { .type = order->is_upload ? BROKER_ASK_TEMPLATE : BROKER_ASK_STORAGE,
			 .peer = v->peer,
			 .storage = &t->order.storage,
			 .library = &t->order.upload,
			 .answered = on_answered,
			 .refused = on_refused },
		.order = *order,
		.conn = v->conn,
		.fds = { -1, -1 },
		.backlog = BUF_INIT(BACKLOG_MAX),
	};
	t->handler.body = is_inbound(t) ? on_body : NULL;
	t->order.storage.caller = t->order.upload.caller = v->pass.caller;
	if (ask_start(&t->ask, problem) < 0) {
		free(t);
		return -EINVAL;
	}
	streams_open++;
	uv_timer_init(conn_loop(v->conn), &t->timer);
	t->timer.data = t;
	conn_untime_body(v->conn);
	conn_attach(v->conn, &t->handler);
	settle(t);
	return 0;
}
