/*
 * PUT /v1/node/update: carries an update file to the stream of lib/msg/update_msg.h, unread, and
 * holds the client back while that is behind. The node may answer at any point. Each event ends in
 * settle().
 */
#include <stdio.h>
#include <sys/socket.h>

#include "lib/update/update_file.h"
#include "supervisor/gateway/call/broker_link.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/limits.h"
#include "supervisor/gateway/node/admin_text.h"
#include "supervisor/gateway/routes.h"
#include "supervisor/gateway/watch.h"

/* The client is not read while anything waits, so this is never reached. */
#define BACKLOG_MAX (1 * MIB)
#define ANSWER_MAX (4 * KIB)

struct delivery {
	struct handler handler;
	struct ask ask;
	struct conn *conn;
	bool ended; /* the connection is no longer ours */
	char detail[ADMIN_DETAIL_SIZE];

	int stream, lease;
	struct watch watch;
	bool watching;
	uv_timer_t timer;
	int open_handles;

	bool body_ended;
	bool stream_over; /* it takes no more */
	struct buf backlog, answer;
};

static void on_stream(uv_poll_t *poll, int status, int events);
static void on_timer(uv_timer_t *timer);

static void on_closed(uv_handle_t *handle)
{
	struct delivery *d = handle->data;

	if (--d->open_handles == 0)
		free(d);
}

static void destroy(struct delivery *d)
{
	ask_cancel(&d->ask);
	d->open_handles = 1 + d->watching;
	if (d->watching)
		uv_close((uv_handle_t *)&d->watch.poll, on_closed);
	uv_close((uv_handle_t *)&d->timer, on_closed);
	close_fd(&d->stream);
	close_fd(&d->lease);
	buf_done(&d->backlog);
	buf_done(&d->answer);
}

static void end_with(struct delivery *d, const struct problem *problem)
{
	if (!d->ended)
		conn_send_problem(d->conn, problem);
	d->ended = true;
}

static bool awaits_body(const struct delivery *d)
{
	return d->watching && !d->stream_over && d->backlog.len == 0;
}

static void settle(struct delivery *d)
{
	if (d->ended) {
		destroy(d);
		return;
	}
	if (d->watching) {
		watch_set(&d->watch,
			  UV_READABLE | (d->stream_over || awaits_body(d) ? 0 : UV_WRITABLE),
			  on_stream);
		uv_timer_start(&d->timer, on_timer,
			       awaits_body(d) ? limits.reader_ms : limits.admin_ms, 0);
	}
	conn_pause_body(d->conn, !awaits_body(d));
}

static void write_stream(struct delivery *d)
{
	if (!d->watching || d->stream_over)
		return;

	ssize_t n = d->backlog.len == 0 ? 0 :
					  send(d->stream, d->backlog.data, d->backlog.len,
					       MSG_DONTWAIT | MSG_NOSIGNAL);

	if (n > 0)
		buf_drop(&d->backlog, n);
	d->stream_over = n < 0 ? errno != EAGAIN : d->body_ended && d->backlog.len == 0;
	if (d->stream_over)
		shutdown(d->stream, SHUT_WR);
}

static void read_stream(struct delivery *d)
{
	int n = buf_read(&d->answer, d->stream, ANSWER_MAX);
	struct problem problem;
	struct span object;

	if (n > 0 || n == -EAGAIN)
		return;
	if (admin_read_reply(buf_span(&d->answer), &object, &problem) < 0) {
		end_with(d, &problem);
		return;
	}
	conn_send(d->conn, &(struct http_reply){ .status = 200, .type = HTTP_JSON }, object, true);
	d->ended = true;
}

static void on_stream(uv_poll_t *poll, int status, int events)
{
	struct delivery *d = poll->data;

	events = watch_events(&d->watch, status, events);
	if (events & UV_WRITABLE)
		write_stream(d);
	if (events & UV_READABLE)
		read_stream(d);
	settle(d);
}

static void on_timer(uv_timer_t *timer)
{
	struct delivery *d = timer->data;
	struct problem problem;

	if (awaits_body(d))
		problem_set(&problem, PROBLEM_REQUEST_TIMEOUT, "the body paused for over %u ms",
			    limits.reader_ms);
	else
		problem_set(&problem, PROBLEM_NOT_READY,
			    "the node made no progress with the update for %u ms; "
			    "the system that runs is as it was",
			    limits.admin_ms);
	end_with(d, &problem);
	settle(d);
}

static void on_granted(struct ask *ask, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct delivery *d = container_of(ask, struct delivery, ask);
	struct problem problem;

	(void)answer;
	d->stream = take_fd(&fds->fd[ADMIN_FD_STREAM]);
	d->lease = take_fd(&fds->fd[ADMIN_FD_LEASE]);
	d->watching = uv_poll_init(d->timer.loop, &d->watch.poll, d->stream) == 0;
	d->watch.poll.data = d;
	if (!d->watching) {
		problem_set(&problem, PROBLEM_OVERLOADED, "the request's stream cannot be watched");
		end_with(d, &problem);
	}
	write_stream(d);
	settle(d);
}

static void on_body(struct handler *h, struct span bytes, bool last)
{
	struct delivery *d = container_of(h, struct delivery, handler);
	struct problem problem;

	d->body_ended = last;
	if (buf_put(&d->backlog, bytes.data, bytes.len) < 0) {
		problem_no_memory(&problem);
		end_with(d, &problem);
	} else {
		write_stream(d);
	}
	settle(d);
}

static void on_abort(struct handler *h, const struct problem *problem)
{
	struct delivery *d = container_of(h, struct delivery, handler);

	if (problem)
		end_with(d, problem);
	d->ended = true;
	settle(d);
}

static void on_refused(struct ask *ask, const struct problem *problem)
{
	on_abort(&container_of(ask, struct delivery, ask)->handler, problem);
}

static int read_request(const struct http_request *request, char older[RELEASE_VERSION_SIZE],
			struct problem *problem)
{
	if (query_check(request->query, (const char *[]){ "older", NULL }, problem) < 0 ||
	    query_text(request->query, "older", older, RELEASE_VERSION_SIZE, problem) < 0)
		return -EINVAL;
	if (older[0] && !version_is_sound(older))
		return problem_invalid(problem,
				       "older must be the update's version, such as 1.2.3");
	if (!request->has_body)
		return problem_invalid(problem, "the body must be a signed update file");
	if (request->length > UPDATE_BYTES_MAX)
		return problem_set(problem, PROBLEM_TOO_LARGE,
				   "an update holds at most %llu MiB of files",
				   UPDATE_FILES_BYTES_MAX / MIB);
	return 0;
}

static int start(const struct visit *v, const char *older, struct problem *problem)
{
	struct delivery *d = malloc(sizeof(*d));

	if (!d)
		return problem_no_memory(problem);
	*d = (struct delivery){
		.handler = { .body = on_body, .abort = on_abort },
		.ask = { .type = BROKER_ASK_ADMIN,
			 .peer = v->peer,
			 .action = ADMIN_UPDATE,
			 .detail = d->detail,
			 .answered = on_granted,
			 .refused = on_refused },
		.conn = v->conn,
		.stream = -1,
		.lease = -1,
		.backlog = BUF_INIT(BACKLOG_MAX),
		.answer = BUF_INIT(ANSWER_MAX),
	};
	snprintf(d->detail, sizeof(d->detail), "%s%s", older[0] ? "older=" : "", older);

	int r = buf_put(&d->backlog, older, strlen(older)) ?: buf_put(&d->backlog, "\n", 1);

	if ((r < 0 ? problem_no_memory(problem) : ask_start(&d->ask, problem)) < 0) {
		buf_done(&d->backlog);
		free(d);
		return -EINVAL;
	}
	uv_timer_init(conn_loop(v->conn), &d->timer);
	d->timer.data = d;
	conn_untime_body(v->conn);
	conn_attach(v->conn, &d->handler);
	settle(d);
	return 0;
}

void route_update(const struct visit *v)
{
	char older[RELEASE_VERSION_SIZE];
	struct problem problem;

	if (read_request(v->request, older, &problem) < 0 || start(v, older, &problem) < 0)
		conn_send_problem(v->conn, &problem);
}
