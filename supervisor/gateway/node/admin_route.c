/*
 * The operator's routes: takes the whole request, asks the broker, and carries it over the stream
 * of lib/msg/admin.h, and the reply back. Each event changes the state and ends in settle().
 */
#include <stdio.h>
#include <sys/socket.h>

#include "supervisor/gateway/call/broker_link.h"
#include "supervisor/gateway/hoard.h"
#include "supervisor/gateway/limits.h"
#include "supervisor/gateway/node/admin_text.h"
#include "supervisor/gateway/node/disk_key_text.h"
#include "supervisor/gateway/routes.h"
#include "supervisor/gateway/watch.h"
#include "supervisor/gateway/worker.h"

/* What one request may read, send or parse before the others have their turn. */
#define TURN_BYTES (128 * KIB)
/* The outcome and the body's length. */
#define REPLY_HEAD_BYTES 8

enum errand_state {
	ERRAND_READING,	 /* the request */
	ERRAND_ASKING,	 /* the broker */
	ERRAND_GRANTED,	 /* the stream is open */
	ERRAND_ANSWERED, /* it has closed */
	ERRAND_REPLYING,
	ERRAND_ENDED, /* the connection is no longer ours */
};

struct errand {
	struct handler handler;
	struct ask ask;
	struct conn *conn;
	enum errand_state state;
	bool changes; /* it is not a GET */
	size_t memory;
	bool for_guest;

	/* While it is parsing, this group is the worker's. */
	struct work work;
	struct buf request, answer;
	char detail[ADMIN_DETAIL_SIZE];
	struct span unsent; /* of the reply, in the answer */
	struct problem problem;
	int result;

	bool parsing;
	int stream, lease;
	struct watch watch;
	bool watching;
	uv_timer_t timer;
	int open_handles;
};

static void on_stream(uv_poll_t *poll, int status, int events);

static void on_closed(uv_handle_t *handle)
{
	struct errand *e = handle->data;

	if (--e->open_handles == 0)
		free(e);
}

static void release_stream(struct errand *e)
{
	if (e->watching)
		uv_close((uv_handle_t *)&e->watch.poll, on_closed);
	e->watching = false;
	close_fd(&e->stream);
	close_fd(&e->lease);
	uv_timer_stop(&e->timer);
}

static void drop_request(struct errand *e)
{
	if (admin_brings_key(e->ask.action))
		buf_wipe(&e->request);
	buf_done(&e->request);
}

static void destroy(struct errand *e)
{
	ask_cancel(&e->ask);
	release_stream(e);
	drop_request(e);
	buf_done(&e->answer);
	memory_hold(&e->memory, 0);
	uv_close((uv_handle_t *)&e->timer, on_closed);
}

static void end_with(struct errand *e, const struct problem *problem)
{
	if (e->state >= ERRAND_REPLYING)
		return;
	conn_send_problem(e->conn, problem);
	e->state = ERRAND_ENDED;
}

/* Until the broker has agreed, this may be anybody, and gives way as a run does. */
static void account(struct errand *e)
{
	size_t before = e->memory;
	size_t limit = memory_limit(e->state >= ERRAND_GRANTED, e->for_guest);
	struct problem problem;

	memory_hold(&e->memory, e->request.capacity + e->answer.capacity);
	if (e->memory <= MAX(before, HOARD_SMALL_BYTES) || memory_held() <= limit)
		return;
	hoard_problem(&problem, PROBLEM_OVERLOADED, limit);
	end_with(e, &problem);
}

static void send_reply(struct errand *e)
{
	static const struct http_reply head = { .status = 200, .type = HTTP_JSON };

	if (!conn_congested(e->conn)) {
		struct span piece = span_of(e->unsent.data, MIN(e->unsent.len, TURN_BYTES));

		e->unsent = span_of(piece.data + piece.len, e->unsent.len - piece.len);
		conn_send(e->conn, &head, piece, e->unsent.len == 0);
	}
	if (e->unsent.len == 0)
		e->state = ERRAND_ENDED;
	else
		conn_await_room(e->conn);
}

static void settle(struct errand *e)
{
	if (e->parsing)
		return;
	account(e);
	if (e->state == ERRAND_REPLYING)
		send_reply(e);
	if (e->state == ERRAND_GRANTED)
		watch_set(&e->watch, UV_READABLE | (e->request.len > 0 ? UV_WRITABLE : 0),
			  on_stream);
	if (e->state == ERRAND_ENDED)
		destroy(e);
}

static void ask_broker(struct errand *e)
{
	struct problem problem;

	e->state = ERRAND_ASKING;
	if (ask_start(&e->ask, &problem) < 0)
		end_with(e, &problem);
}

static void parse_request(struct work *work)
{
	struct errand *e = container_of(work, struct errand, work);

	if (admin_brings_key(e->ask.action))
		e->result = disk_key_read_request(e->ask.action, &e->request, e->detail,
						  &e->problem);
	else
		e->result = admin_read_request(&e->request, e->detail, &e->problem);
}

static void parse_answer(struct work *work)
{
	struct errand *e = container_of(work, struct errand, work);

	e->result = admin_read_reply(buf_span(&e->answer), &e->unsent, &e->problem);
}

static void on_parsed(struct work *work)
{
	struct errand *e = container_of(work, struct errand, work);

	e->parsing = false;
	if (e->result < 0)
		end_with(e, &e->problem);
	else if (e->state == ERRAND_READING)
		ask_broker(e);
	else if (e->state == ERRAND_ANSWERED)
		e->state = ERRAND_REPLYING;
	settle(e);
}

/* Ends in settle(), now or later. */
static void parse(struct errand *e, void (*run)(struct work *work), size_t bytes)
{
	e->work = (struct work){ .run = run, .done = on_parsed };
	e->parsing = true;
	if (bytes > TURN_BYTES) {
		worker_submit(&e->work);
	} else {
		run(&e->work);
		on_parsed(&e->work);
	}
}

/* A server may answer without reading it all, so a failure here is left for the reading to tell. */
static void write_stream(struct errand *e)
{
	ssize_t n = send(e->stream, e->request.data, e->request.len, MSG_DONTWAIT | MSG_NOSIGNAL);

	if (n < 0 && errno == EAGAIN)
		return;
	buf_drop(&e->request, n < 0 ? e->request.len : (size_t)n);
	if (e->request.len == 0) {
		drop_request(e);
		shutdown(e->stream, SHUT_WR);
	}
}

static void on_stream(uv_poll_t *poll, int status, int events)
{
	struct errand *e = poll->data;
	struct problem problem;
	int n = -EAGAIN;

	events = watch_events(&e->watch, status, events);
	if ((events & UV_WRITABLE) && e->request.len > 0)
		write_stream(e);
	/* A short answer must not look large to account(). */
	if (events & UV_READABLE)
		n = buf_read(&e->answer, e->stream, MIN(e->answer.len + 4 * KIB, TURN_BYTES));
	if (e->answer.len == e->answer.max || n == -ENOMEM) {
		problem_set(&problem, PROBLEM_NODE_FAILED,
			    "the node's answer is over %llu bytes, or there is no memory for it",
			    ADMIN_REPLY_MAX);
		end_with(e, &problem);
	} else if (n <= 0 && n != -EAGAIN) {
		release_stream(e);
		e->state = ERRAND_ANSWERED;
		parse(e, parse_answer, e->answer.len);
		return;
	}
	settle(e);
}

static void on_deadline(uv_timer_t *timer)
{
	struct errand *e = timer->data;
	struct problem problem;

	problem_set(&problem, PROBLEM_NOT_READY,
		    "the node did not answer within %u ms; a change may or may not have been made",
		    limits.admin_ms);
	end_with(e, &problem);
	settle(e);
}

static void on_granted(struct ask *ask, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct errand *e = container_of(ask, struct errand, ask);
	struct problem problem;

	(void)answer;
	e->stream = take_fd(&fds->fd[ADMIN_FD_STREAM]);
	e->lease = take_fd(&fds->fd[ADMIN_FD_LEASE]);
	e->state = ERRAND_GRANTED;
	e->watching = uv_poll_init(e->timer.loop, &e->watch.poll, e->stream) == 0;
	e->watch.poll.data = e;
	e->open_handles += e->watching;
	if (e->watching) {
		if (e->changes)
			conn_shield_reply(e->conn);
		uv_timer_start(&e->timer, on_deadline, limits.admin_ms, 0);
		write_stream(e);
	} else {
		problem_set(&problem, PROBLEM_OVERLOADED, "the request's stream cannot be watched");
		end_with(e, &problem);
	}
	settle(e);
}

static void on_abort(struct handler *h, const struct problem *problem)
{
	struct errand *e = container_of(h, struct errand, handler);

	if (problem)
		end_with(e, problem);
	else
		e->state = ERRAND_ENDED;
	settle(e);
}

static void on_refused(struct ask *ask, const struct problem *problem)
{
	on_abort(&container_of(ask, struct errand, ask)->handler, problem);
}

static void on_room(struct handler *h)
{
	settle(container_of(h, struct errand, handler));
}

static void refuse_size(struct problem *problem, size_t max)
{
	problem_set(problem, PROBLEM_TOO_LARGE, "the request is over %zu bytes", max);
}

static void on_body(struct handler *h, struct span bytes, bool last)
{
	struct errand *e = container_of(h, struct errand, handler);
	int r = e->changes ? buf_put(&e->request, bytes.data, bytes.len) : 0;
	struct problem problem;

	if (admin_brings_key(e->ask.action) && bytes.len > 0)
		conn_wipe_used(e->conn);
	if (r == -EMSGSIZE)
		refuse_size(&problem, e->request.max);
	else if (r < 0)
		problem_no_memory(&problem);
	if (r < 0)
		end_with(e, &problem);
	account(e);
	if (!last || e->state != ERRAND_READING) {
		settle(e);
	} else if (e->changes) {
		parse(e, parse_request, e->request.len);
	} else {
		ask_broker(e);
		settle(e);
	}
}

void route_admin(const struct visit *v)
{
	const struct http_request *request = v->request;
	enum admin_action action = v->variant;
	struct conn *c = v->conn;
	bool changes = strcmp(request->method, "GET") != 0;
	struct span query = request->query;
	size_t max = admin_brings_key(action) ? DISK_KEY_BODY_MAX : ADMIN_REQUEST_MAX;
	struct problem problem;

	if (request->length > max) {
		refuse_size(&problem, max);
		conn_send_problem(c, &problem);
		return;
	}
	/* Or "?dry_run=true" would be taken for a real change. */
	if (changes && query.len > 0) {
		problem_set(&problem, PROBLEM_INVALID_REQUEST,
			    "a %s takes no query; put its fields in the body, as JSON",
			    request->method);
		conn_send_problem(c, &problem);
		return;
	}

	struct buf text = BUF_INIT(max);
	int r = admin_brings_key(action) ? buf_reserve(&text, max) :
					   buf_put(&text, query.data, query.len);
	struct errand *e = r == 0 ? malloc(sizeof(*e)) : NULL;

	if (!e) {
		buf_done(&text);
		problem_no_memory(&problem);
		conn_send_problem(c, &problem);
		return;
	}
	*e = (struct errand){
		.handler = { .body = on_body, .room = on_room, .abort = on_abort },
		.for_guest = conn_is_guest(c),
		.ask = { .type = BROKER_ASK_ADMIN,
			 .peer = v->peer,
			 .action = action,
			 .detail = e->detail,
			 .answered = on_granted,
			 .refused = on_refused },
		.conn = c,
		.changes = changes,
		.request = text,
		/* One more, to see the end of the largest. */
		.answer = BUF_INIT(REPLY_HEAD_BYTES + ADMIN_REPLY_MAX + 1),
		.stream = -1,
		.lease = -1,
		.open_handles = 1,
	};
	snprintf(e->detail, sizeof(e->detail), "%.*s", (int)query.len, query.data);
	uv_timer_init(conn_loop(c), &e->timer);
	e->timer.data = e;
	conn_attach(c, &e->handler);
	if (!request->has_body)
		on_body(&e->handler, span_of(NULL, 0), true);
}
