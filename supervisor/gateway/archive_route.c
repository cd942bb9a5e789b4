/*
 * Export and import: moves an archive between the client and the depot, unread, and holds each back
 * while the other is behind. The stream's end says nothing of success, which comes on a channel of its
 * own; a reply is finished only after that. Each event changes the state and ends in settle().
 */
#include <strings.h>
#include <sys/socket.h>

#include "supervisor/gateway/limits.h"
#include "supervisor/gateway/query.h"
#include "supervisor/gateway/stored_call.h"
#include "supervisor/gateway/stored_json.h"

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
	struct storage_request request;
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
	struct buf backlog; /* of an import */
	size_t memory;
};

static void on_stream(uv_poll_t *poll, int status, int events);
static void on_outcome(uv_poll_t *poll, int status, int events);
static void on_timer(uv_timer_t *timer);

static bool is_import(const struct transfer *t)
{
	return t->request.action == STORAGE_IMPORT;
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
	return is_import(t) && t->watch_count == ENDS && !t->stream_over && t->backlog.len == 0;
}

static void watch_depot(struct transfer *t)
{
	bool congested = !is_import(t) && conn_congested(t->conn);
	int wanted = is_import(t) ? UV_WRITABLE : UV_READABLE;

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
	if (is_import(t))
		conn_pause_body(t->conn, !awaits_body(t));
}

static void on_stream(uv_poll_t *poll, int status, int events)
{
	struct transfer *t = poll->data;

	watch_events(&t->watches[STREAM], status, events);
	(is_import(t) ? write_stream : read_stream)(t);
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
			    is_import(t) ? "the archive was either stored whole or not at all" :
					   "try again");
		fail_with(t, &problem);
	} else if (m.type == BROKER_STORED && !is_import(t)) {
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
			    "the node made no progress with the archive for %u ms",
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
			problem_set(&problem, PROBLEM_OVERLOADED, "the archive cannot be watched");
			fail_with(t, &problem);
		}
	}
	if (!t->ended && is_import(t))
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

static int start(const struct visit *v, const struct storage_request *request,
		 struct problem *problem)
{
	if (streams_admit(problem) < 0)
		return -EINVAL;

	struct transfer *t = malloc(sizeof(*t));

	if (!t)
		return problem_no_memory(problem);
	*t = (struct transfer){
		.handler = { .body = request->action == STORAGE_IMPORT ? on_body : NULL,
			     .room = on_room,
			     .abort = on_abort },
		.ask = { .type = BROKER_ASK_STORAGE,
			 .peer = v->peer,
			 .storage = &t->request,
			 .answered = on_answered,
			 .refused = on_refused },
		.request = *request,
		.conn = v->conn,
		.fds = { -1, -1 },
		.backlog = BUF_INIT(BACKLOG_MAX),
	};
	t->request.caller = v->pass.caller;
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

static int read_export(const struct visit *v, struct storage_request *q, struct problem *problem)
{
	/* Its replies end with the connection, so one that was cut short would look whole. */
	if (v->request->legacy)
		return problem_invalid(problem, "an export needs HTTP/1.1");
	if (query_check(v->request->query, (const char *[]){ NULL }, problem) < 0)
		return -EINVAL;
	memcpy(q->sandbox, v->pass.sandbox, sizeof(q->sandbox));
	return q->kind == ITEM_PAUSED ? 0 : stored_path_name(v, q->name, sizeof(q->name), problem);
}

void route_export(const struct visit *v)
{
	struct storage_request request = { .action = STORAGE_EXPORT, .kind = v->variant };
	struct problem problem;

	if (read_export(v, &request, &problem) < 0 || start(v, &request, &problem) < 0)
		conn_send_problem(v->conn, &problem);
}

static int read_import(const struct visit *v, struct storage_request *q, struct problem *problem)
{
	const char *encoding = http_header(v->request, "Content-Encoding") ?: "identity";
	struct span query = v->request->query;

	if (query_check(query, (const char *[]){ "name", "new_id", NULL }, problem) < 0 ||
	    query_text(query, "name", q->name, sizeof(q->name), problem) < 0 ||
	    query_flag(query, "new_id", &q->new_id, problem) < 0)
		return -EINVAL;
	if (!v->request->has_body || strcasecmp(encoding, "identity") != 0)
		return problem_invalid(problem,
				       "the body must be an archive, just as it was exported");
	return 0;
}

void route_import(const struct visit *v)
{
	struct storage_request request = { .action = STORAGE_IMPORT };
	struct problem problem;

	if (read_import(v, &request, &problem) < 0 || start(v, &request, &problem) < 0)
		conn_send_problem(v->conn, &problem);
}
