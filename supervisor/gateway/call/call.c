/* The life of a call. Each event changes its state, and ends in settle(). */
#include "supervisor/gateway/call/call.h"

#include <stdio.h>
#include <sys/socket.h>

#include "lib/msg/no_queue.h"
#include "supervisor/gateway/call/deeds.h"
#include "supervisor/gateway/call/old_agent.h"
#include "supervisor/gateway/conn/connect.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/json/slow_json.h"
#include "supervisor/gateway/limits.h"

/* What one call may read before the others have their turn. */
#define AGENT_READ_BYTES (128 * KIB)
#define AGENT_TURN_FRAMES 128
/* The frames that are made of one body: twice the largest that is taken whole, PROCESS_BODY_MAX. */
#define BODY_FRAMES_BYTES_MAX (32 * MIB)
#define TO_AGENT_MAX (BODY_FRAMES_BYTES_MAX + AGENT_FRAME_MAX)

static void on_agent(uv_poll_t *poll, int status, int events);
static void on_timer(uv_timer_t *timer);

static void free_watch(uv_handle_t *handle)
{
	free(container_of(handle, struct watch, poll));
}

static void free_call(uv_handle_t *handle)
{
	free(handle->data);
}

static void close_stream(struct call *c)
{
	if (c->watch) {
		uv_close((uv_handle_t *)&c->watch->poll, free_watch);
		streams_open--;
	}
	c->watch = NULL;
	review_forget(&c->review);
	fate_forget(&c->fate);
	close_fd(&c->agent);
	outcome_tell(&c->result);
	c->to_agent.len = c->from_agent.len = 0;
	c->agent_deaf = c->agent_silent = c->frames_wait = false;
}

void call_hang_up(struct call *c)
{
	close_stream(c);
}

static void destroy(struct call *c)
{
	if (c->kind->done)
		c->kind->done(c);
	ask_cancel(&c->ask);
	slow_json_abandon(c->parsing);
	close_stream(c);
	buf_done(&c->text);
	buf_done(&c->deed);
	buf_done(&c->to_agent);
	buf_done(&c->from_agent);
	hoard_set(&c->hoard, 0);
	uv_close((uv_handle_t *)&c->timer, free_call);
}

static size_t bytes_held(const struct call *c)
{
	return c->text.capacity + c->to_agent.capacity + c->from_agent.capacity + c->kind_bytes;
}

static void refuse_memory(struct call *c, size_t limit)
{
	struct problem problem;

	hoard_problem(&problem, PROBLEM_OVERLOADED, limit);
	call_fail(c, &problem);
}

static void account(struct call *c)
{
	if (!hoard_grow(&c->hoard, bytes_held(c), c->watch, c->for_guest))
		refuse_memory(c, memory_limit(c->watch, c->for_guest));
}

static void on_evicted(struct hoard *hoard, size_t limit)
{
	struct call *c = container_of(hoard, struct call, hoard);

	refuse_memory(c, limit);
	destroy(c);
}

/* An agent that has stopped reading may have said why, so that is no failure yet. */
static void write_agent(struct call *c)
{
	ssize_t n = c->agent_deaf ? -1 :
				    send(c->agent, c->to_agent.data, c->to_agent.len,
					 MSG_DONTWAIT | MSG_NOSIGNAL);

	if (n < 0) {
		c->agent_deaf = c->agent_deaf || errno != EAGAIN;
		return;
	}
	buf_drop(&c->to_agent, n);
	if (c->kind->room && c->to_agent.len < CALL_BACKLOG_BYTES)
		c->kind->room(c);
}

void call_flush(struct call *c)
{
	if (c->watch && c->to_agent.len > 0)
		write_agent(c);
}

void call_set_timer(struct call *c, uint64_t ms)
{
	if (!fate_is_awaited(&c->fate))
		uv_timer_start(&c->timer, on_timer, ms, 0);
}

static void watch_agent(struct call *c)
{
	bool congested = conn_congested(c->visit.conn), held_up = congested || c->frames_wait;
	bool writing = c->to_agent.len > 0 && !c->agent_deaf;

	if (held_up)
		conn_await_room(c->visit.conn);
	watch_set(c->watch,
		  (held_up || c->agent_silent ? 0 : UV_READABLE) | (writing ? UV_WRITABLE : 0),
		  on_agent);
	if (c->kind->timer || c->kind->untimed || fate_is_awaited(&c->fate))
		return;
	/* The connection has a limit of its own for a client that does not read. */
	if (congested)
		uv_timer_stop(&c->timer);
	else
		call_set_timer(c, limits.agent_ms);
}

static void settle(struct call *c)
{
	if (!c->ended && c->watch && c->to_agent.len > 0 && !(c->watch->events & UV_WRITABLE))
		write_agent(c);
	account(c);
	if (c->ended) {
		destroy(c);
		return;
	}
	if (c->watch)
		watch_agent(c);
	conn_pause_body(c->visit.conn, c->body_held || c->to_agent.len >= CALL_BACKLOG_BYTES);
}

static void hear_failure(struct call *c, const struct agent_msg *m)
{
	struct problem problem;

	if (!old_agent_is_cause(m, &problem))
		problem_set(&problem, problem_of_cause(m->problem.cause), "%s", m->problem.text);
	outcome_fail(&c->result, &problem);
	(c->kind->faulted ?: call_fail)(c, &problem);
}

/* A frame of one byte may cost a TLS record and a system call. The rest wait for on_room(). */
static void hear_frames(struct call *c)
{
	struct agent_msg m;
	int len = 0, count = 0;

	c->frames_wait = false;
	while (!c->ended && (len = agent_take(buf_span(&c->from_agent), &m)) > 0) {
		if (++count > AGENT_TURN_FRAMES) {
			c->frames_wait = true;
			return;
		}
		buf_drop(&c->from_agent, len);
		outcome_hear(&c->result, &m);
		if (m.type == AGENT_FAILED)
			hear_failure(c, &m);
		else if (c->kind->heard)
			c->kind->heard(c, &m);
		else
			call_broken(c);
	}
	if (len < 0)
		call_broken(c);
}

static void fail_by_fate(struct call *c)
{
	struct problem problem;

	fate_problem(&c->fate,
		     "the sandbox was killed or reached its end of life before it answered",
		     &problem);
	call_fail(c, &problem);
}

static void on_fate(uv_timer_t *timer)
{
	fail_by_fate(timer->data);
	settle(timer->data);
}

static void read_agent(struct call *c)
{
	static uint8_t bytes[AGENT_READ_BYTES];
	ssize_t n = read(c->agent, bytes, sizeof(bytes));

	if (n < 0 && errno == EAGAIN)
		return;
	c->agent_silent = n <= 0;
	if (n <= 0 && fate_await(&c->fate, &c->timer, on_fate))
		return;
	if (n <= 0)
		fail_by_fate(c);
	else if (buf_put(&c->from_agent, bytes, n) < 0)
		call_no_memory(c);
	else
		hear_frames(c);
}

static void on_agent(uv_poll_t *poll, int status, int events)
{
	struct call *c = poll->data;

	events = watch_events(c->watch, status, events);
	if ((events & UV_READABLE) && !c->agent_silent && !c->frames_wait)
		read_agent(c);
	if ((events & UV_WRITABLE) && !c->ended && c->watch && c->to_agent.len > 0)
		write_agent(c);
	settle(c);
}

static void on_timer(uv_timer_t *timer)
{
	struct call *c = timer->data;

	if (c->kind->timer)
		c->kind->timer(c);
	else
		call_refuse(c, PROBLEM_SANDBOX_FAILED, "the operation made no progress for %u ms",
			    limits.agent_ms);
	settle(c);
}

static void open_stream(struct call *c, int fd)
{
	struct watch *watch = calloc(1, sizeof(*watch));

	c->agent = fd;
	if (!watch || uv_poll_init(c->timer.loop, &watch->poll, fd) < 0) {
		free(watch);
		call_refuse(c, PROBLEM_OVERLOADED, "the sandbox's stream cannot be watched");
		return;
	}
	watch->poll.data = c;
	c->watch = watch;
	streams_open++;
}

static void on_withdrawn(struct review *review, const struct problem *why)
{
	struct call *c = container_of(review, struct call, review);

	call_fail(c, why);
	settle(c);
}

/* A command that has started stays as it is. What is still being done for the client is reviewed. */
static void take_terms(struct call *c, const struct broker_msg *answer)
{
	enum sandbox_action action = c->use.action;
	struct problem problem;
	struct terms terms;

	if (terms_put_first(answer->terms, &terms, &c->to_agent, &problem) < 0) {
		call_fail(c, &problem);
	} else if (action == USE_PROCESS_INPUT || action >= USE_FILE_READ) {
		c->review.request = (struct review_request){
			.deed = action == USE_PROCESS_INPUT ? span_of(NULL, 0) : buf_span(&c->deed),
			.feeds = action == USE_PROCESS_INPUT ? terms.feeds : 0,
			.port = c->use.port,
			.approved = terms.approved,
		};
		c->review.withdrawn = on_withdrawn;
		review_watch(&c->review, c->ask.peer, answer->sandbox.id);
	}
}

static void on_answered(struct ask *ask, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct call *c = container_of(ask, struct call, ask);

	outcome_begin(&c->result, ask, answer);
	if ((answer->type == BROKER_SANDBOX || answer->type == BROKER_GRANT) && fds->count > 0)
		open_stream(c, take_fd(&fds->fd[0]));
	if (c->watch)
		fate_watch(&c->fate,
			   answer->type == BROKER_GRANT ? answer->grant.sandbox :
							  answer->sandbox.id,
			   c->agent);
	if (!c->ended && c->watch && c->ask.type == BROKER_ASK_USE)
		take_terms(c, answer);
	if (!c->ended && c->kind->granted)
		c->kind->granted(c, answer, fds);
	settle(c);
}

static void on_refused(struct ask *ask, const struct problem *problem)
{
	struct call *c = container_of(ask, struct call, ask);

	(c->kind->refused ?: call_fail)(c, problem);
	settle(c);
}

static void on_held(struct ask *ask, const struct broker_msg *notice)
{
	struct call *c = container_of(ask, struct call, ask);

	conn_send_held(c->visit.conn, notice->held.approval, notice->held.left_ms);
	if (c->kind->held)
		c->kind->held(c, notice);
	settle(c);
}

void call_ask(struct call *c)
{
	struct problem problem;

	if (c->ended)
		return;
	if (c->watch)
		close_stream(c);
	if (!c->kind->timer)
		uv_timer_stop(&c->timer);
	/* From here on the broker's limit holds, and then the call's own. */
	conn_untime_body(c->visit.conn);
	ask_cancel(&c->ask);
	if (ask_start(&c->ask, &problem) < 0)
		call_fail(c, &problem);
}

void call_use(struct call *c, enum sandbox_action action, const char *detail)
{
	struct problem problem;

	if (action_has_stream(action) && !c->watch && streams_admit(c->visit.conn, &problem) < 0)
		call_fail(c, &problem);
	c->use.action = action;
	snprintf(c->use.detail, sizeof(c->use.detail), "%s", detail ?: "");
	c->ask.type = BROKER_ASK_USE;
	c->ask.use = &c->use;
	c->ask.deed = buf_span(&c->deed);
	call_ask(c);
}

static void on_parsed(void *call, json_t *body, const struct problem *problem)
{
	struct call *c = call;

	c->parsing = NULL;
	if (body)
		c->kind->begin(c, body);
	else
		call_fail(c, problem);
	settle(c);
}

static int unwrap(struct buf *text, struct problem *problem)
{
	struct span message;
	int len = connect_take(buf_span(text), text->max, &message, problem);

	if (len < 0)
		return len;
	if (len == 0 || (size_t)len != text->len)
		return problem_invalid(problem, "the request must be one whole Connect frame");
	buf_drop(text, CONNECT_HEAD_BYTES);
	return 0;
}

static void refuse_size(struct call *c)
{
	call_refuse(c, PROBLEM_TOO_LARGE, "the request is over %zu bytes", c->text.max);
}

static void on_body(struct handler *h, struct span bytes, bool last)
{
	struct call *c = container_of(h, struct call, handler);
	struct problem problem;

	if (c->kind->body) {
		c->kind->body(c, bytes, last);
	} else if (bytes.len > c->text.max - c->text.len) {
		refuse_size(c);
	} else if (buf_put(&c->text, bytes.data, bytes.len) < 0) {
		call_no_memory(c);
	} else if (last && c->visit.dialect == DIALECT_STREAM && unwrap(&c->text, &problem) < 0) {
		call_fail(c, &problem);
	} else if (last && !(c->parsing = slow_json_start(&c->text, on_parsed, c))) {
		cleanup_json json_t *body = json_load_object(c->text.len > 0 ? buf_span(&c->text) :
									       span_text("{}"),
							     "the request", &problem);

		buf_done(&c->text);
		on_parsed(c, body, &problem);
		return;
	}
	settle(c);
}

static void on_room(struct handler *h)
{
	struct call *c = container_of(h, struct call, handler);

	hear_frames(c);
	settle(c);
}

static void on_trim(struct handler *h)
{
	struct call *c = container_of(h, struct call, handler);

	if (c->to_agent.len == 0)
		buf_done(&c->to_agent);
	if (c->from_agent.len == 0)
		buf_done(&c->from_agent);
	hoard_set(&c->hoard, MIN(c->hoard.bytes, bytes_held(c)));
}

static void on_abort(struct handler *h, const struct problem *problem)
{
	struct call *c = container_of(h, struct call, handler);

	if (problem)
		call_fail(c, problem);
	outcome_fail(&c->result, NULL);
	c->ended = true;
	settle(c);
}

void call_start(const struct visit *v, const struct call_kind *kind)
{
	struct call *c = calloc(1, kind->size);
	struct problem problem;

	if (!c) {
		problem_no_memory(&problem);
		conn_send_problem(v->conn, &problem);
		return;
	}
	*c = (struct call){
		.visit = *v,
		.hoard.evicted = on_evicted,
		.for_guest = conn_is_guest(v->conn),
		.ask = { .peer = v->peer,
			 .labels = v->labels,
			 .hasty = http_lists(v->request, "Prefer", NO_QUEUE_PREFERENCE),
			 .answered = on_answered,
			 .refused = on_refused,
			 .held = on_held },
		.use.pass = v->pass,
		.to_agent = BUF_INIT(TO_AGENT_MAX),
		.kind = kind,
		.handler = { .body = on_body, .room = on_room, .trim = on_trim, .abort = on_abort },
		.text = BUF_INIT(kind->json_max ?: CALL_JSON_DEFAULT_MAX),
		.from_agent = BUF_INIT(AGENT_FRAME_MAX + AGENT_READ_BYTES),
		.agent = -1,
	};
	uv_timer_init(conn_loop(v->conn), &c->timer);
	c->timer.data = c;
	if (kind->body)
		kind->begin(c, NULL);
	else if (v->request->length > c->text.max)
		refuse_size(c);
	if (!c->ended)
		conn_attach(v->conn, &c->handler);
	settle(c);
}
