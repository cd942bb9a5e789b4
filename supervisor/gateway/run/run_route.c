/*
 * POST /v1/run, and its like in a long-lived sandbox: moves bytes between a client and an agent, and
 * keeps the time. What the bytes mean is for run_input and run_reply. Each event changes the state
 * and ends in settle().
 */
#include <stdio.h>
#include <sys/socket.h>

#include "lib/clock.h"
#include "lib/msg/no_queue.h"
#include "supervisor/gateway/call/broker_link.h"
#include "supervisor/gateway/call/deeds.h"
#include "supervisor/gateway/call/fate.h"
#include "supervisor/gateway/call/outcome.h"
#include "supervisor/gateway/call/review.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/hoard.h"
#include "supervisor/gateway/limits.h"
#include "supervisor/gateway/routes.h"
#include "supervisor/gateway/run/run_input.h"
#include "supervisor/gateway/run/run_reply.h"
#include "supervisor/gateway/run/slow_feed.h"
#include "supervisor/gateway/watch.h"

/* What one run may read, and send, before the others have their turn. */
#define AGENT_READ_BYTES (128 * KIB)
#define SEND_BYTES (128 * KIB)
#define SEND_MAX (1 * MIB)
/* With this much waiting for the agent, the client is not read. */
#define STDIN_BACKLOG_BYTES (256 * KIB)
/* At a timeout, output that has already left the guest still counts, up to so many reads. */
#define LAST_READS 4

enum run_state {
	RUN_READING, /* the request */
	RUN_ASKING,  /* the broker */
	RUN_GRANTED,
	RUN_REPLYING, /* the reply is whole, and not all sent */
	RUN_ENDED,    /* the connection is no longer ours */
};

struct run {
	struct handler handler;
	enum run_kind kind;
	struct ask ask;
	struct sandbox_use use;
	struct conn *conn;
	enum run_state state;
	bool reply_by_lines;
	struct run_input input;
	struct slow_feed *parsing; /* has the input meanwhile */
	struct run_reply reply;
	struct review review;
	struct fate fate;
	bool is_sealed; /* it may get no more input */
	struct problem sealed_why;
	struct outcome_watch result;
	struct hoard hoard;
	bool for_guest;

	int agent, lease;
	bool has_volumes;
	bool agent_deaf;	  /* a write failed; what it said before that may still be read */
	bool heard;		  /* from the agent, since the deadline last came */
	size_t undelivered_bytes; /* up to the end of EXEC */
	struct watch watch;
	bool watching;
	uv_timer_t timer;
	int open_handles;
	uint64_t began_us, asked_us, granted_us, exited_us;
};

static void on_agent(uv_poll_t *poll, int status, int events);
static void on_deadline(uv_timer_t *timer);
static void settle(struct run *run);

static void on_closed(uv_handle_t *handle)
{
	struct run *run = handle->data;

	if (--run->open_handles == 0)
		free(run);
}

static void release_sandbox(struct run *run)
{
	review_forget(&run->review);
	fate_forget(&run->fate);
	close_fd(&run->lease);
	streams_open -= run->kind != RUN_ONCE && run->agent >= 0;
	if (run->watching)
		uv_close((uv_handle_t *)&run->watch.poll, on_closed);
	run->watching = false;
	close_fd(&run->agent);
	uv_timer_stop(&run->timer);
	run_input_done(&run->input);
}

static void tell_outcome(struct run *run)
{
	struct outcome *o = &run->result.outcome;
	struct run_reply *r = &run->reply;

	if (!o->ask_id)
		return;
	o->pid = r->pid;
	o->ended = run->exited_us > 0 && !r->background;
	o->end = r->end;
	o->bytes = r->streams[0].cutter.total_bytes + r->streams[1].cutter.total_bytes;
	if (o->is_run) {
		transcript_end(&r->transcript, o);
		o->output = buf_span(&r->transcript.frames);
	}
	outcome_tell(&run->result);
}

static void destroy(struct run *run)
{
	ask_cancel(&run->ask);
	tell_outcome(run);
	slow_feed_abandon(run->parsing);
	release_sandbox(run);
	run_reply_done(&run->reply);
	hoard_set(&run->hoard, 0);
	uv_close((uv_handle_t *)&run->timer, on_closed);
}

static void set_deadline(struct run *run, uint64_t ms)
{
	/* The loop's own clock is as old as this turn. */
	uv_update_time(run->timer.loop);
	uv_timer_start(&run->timer, on_deadline, ms, 0);
}

/* Before the reply: the client's next request must not find this run still holding them. */
static void release_volumes(struct run *run)
{
	if (run->has_volumes)
		close_fd(&run->lease);
}

static void end_with(struct run *run, const struct problem *problem)
{
	if (run->state >= RUN_REPLYING)
		return;
	outcome_fail(&run->result, problem);
	release_volumes(run);
	if (run->state == RUN_GRANTED && run->reply_by_lines && run->reply.begun) {
		run_reply_fail(&run->reply, problem);
		run->state = RUN_REPLYING;
	} else {
		conn_send_problem(run->conn, problem);
		run->state = RUN_ENDED;
	}
}

static void end_broken(struct run *run, const char *what, uint32_t limit_ms)
{
	struct problem problem;

	if (limit_ms > 0)
		problem_set(&problem, PROBLEM_SANDBOX_FAILED, "%s within %u ms", what, limit_ms);
	else
		problem_set(&problem, PROBLEM_SANDBOX_FAILED, "%s", what);
	end_with(run, &problem);
}

static void finish(struct run *run)
{
	struct run_timings timings = {
		.queue_us = run->granted_us - run->asked_us,
		.run_us = run->exited_us - run->granted_us,
		.total_us = monotonic_us() - run->began_us,
	};

	release_volumes(run);
	run_reply_finish(&run->reply, &timings);
	run->state = RUN_REPLYING;
}

static void account(struct run *run)
{
	size_t bytes = run->input.text.capacity + run->input.frames.capacity +
		       run->input.request.wish.capacity + run->input.request.policy.capacity +
		       run_reply_held(&run->reply);
	bool begun = run->state >= RUN_GRANTED;
	struct problem problem;

	if (hoard_grow(&run->hoard, bytes, begun, run->for_guest))
		return;
	hoard_problem(&problem, begun ? PROBLEM_SANDBOX_FAILED : PROBLEM_OVERLOADED,
		      memory_limit(begun, run->for_guest));
	end_with(run, &problem);
}

/* Unlike end_with(), this also drops a reply that is whole and waits for its reader. */
static void on_evicted(struct hoard *hoard, size_t limit)
{
	struct run *run = container_of(hoard, struct run, hoard);
	struct problem problem;

	hoard_problem(&problem,
		      run->state >= RUN_GRANTED ? PROBLEM_SANDBOX_FAILED : PROBLEM_OVERLOADED,
		      limit);
	outcome_fail(&run->result, &problem);
	release_volumes(run);
	conn_send_problem(run->conn, &problem);
	destroy(run);
}

static void send_reply(struct run *run)
{
	static struct buf piece = { .max = SEND_MAX };
	struct http_reply head = { .status = 200,
				   .type = run->reply_by_lines ? HTTP_NDJSON : HTTP_JSON };
	struct json_queue *json = &run->reply.json;

	if (!conn_congested(run->conn) && !json_queue_empty(json)) {
		piece.len = 0;

		/* With no memory to go on, the reply ends short, as JSON that is not whole. */
		bool failed = json_queue_take(json, &piece, SEND_BYTES) < 0;
		bool last = failed || (run->state == RUN_REPLYING && json_queue_empty(json));

		if (failed)
			head.status = 503;
		conn_send(run->conn, &head, buf_span(&piece), last);
		if (last) {
			run->state = RUN_ENDED;
			return;
		}
	}
	if (conn_congested(run->conn) || !json_queue_empty(json))
		conn_await_room(run->conn);
}

static void write_agent(struct run *run)
{
	struct buf *frames = &run->input.frames;

	if (frames->len == 0)
		return;

	ssize_t n = send(run->agent, frames->data, frames->len, MSG_DONTWAIT | MSG_NOSIGNAL);

	if (n < 0) {
		run->agent_deaf = errno != EAGAIN;
		return;
	}
	buf_drop(frames, n);
	if (frames->len == 0 && frames->capacity > 4 * RUN_STDIN_LINE_MAX)
		buf_done(frames);
	run->undelivered_bytes -= MIN(run->undelivered_bytes, (size_t)n);
}

/* In a long-lived sandbox the timeout is the agent's to keep. This is for one that does not. */
static void await_end(struct run *run)
{
	uint64_t timeout_ms = run->input.request.timeout_ms;

	run->heard = false;
	if (timeout_ms > 0)
		set_deadline(run, timeout_ms + limits.overdue_ms);
	else
		uv_timer_stop(&run->timer);
}

static void end_by_fate(struct run *run)
{
	struct problem problem;

	fate_problem(&run->fate, "the sandbox ended, or was paused, before it gave a result",
		     &problem);
	end_with(run, &problem);
}

static void on_fate(uv_timer_t *timer)
{
	end_by_fate(timer->data);
	settle(timer->data);
}

/* False if there was nothing to read, or the run is over. */
static bool read_agent(struct run *run)
{
	static uint8_t bytes[AGENT_READ_BYTES];
	ssize_t n = read(run->agent, bytes, sizeof(bytes));
	bool starting = run->reply.phase == RUN_STARTING;
	struct problem problem;

	if (n < 0 && errno == EAGAIN)
		return false;
	run->heard = true;
	if (n <= 0) {
		run->agent_deaf = true;
		if (!fate_await(&run->fate, &run->timer, on_fate))
			end_by_fate(run);
		return false;
	}
	if (run_reply_feed(&run->reply, span_of(bytes, n), &problem) < 0) {
		end_with(run, &problem);
	} else if (run->reply.phase == RUN_RUNNING && starting) {
		await_end(run);
	} else if (run->reply.phase > RUN_RUNNING) {
		if (run->exited_us == 0) {
			run->exited_us = monotonic_us();
			uv_timer_start(&run->timer, on_deadline, limits.collect_ms, 0);
		}
		if (run->reply.phase == RUN_OVER)
			finish(run);
	}
	return run->state == RUN_GRANTED;
}

static bool wants_stdin(const struct run *run)
{
	return run->state < RUN_REPLYING && !run->agent_deaf && run->reply.phase <= RUN_RUNNING;
}

/* Collected files are bounded, so a slow reader need not keep the sandbox waiting. */
static bool is_held_up(const struct run *run)
{
	return run->reply_by_lines && run->reply.phase == RUN_RUNNING &&
	       (conn_congested(run->conn) || !json_queue_empty(&run->reply.json));
}

static void watch_agent(struct run *run)
{
	int events = (is_held_up(run) ? 0 : UV_READABLE) |
		     (run->input.frames.len > 0 ? UV_WRITABLE : 0);

	watch_set(&run->watch, fate_is_awaited(&run->fate) ? 0 : events, on_agent);
}

static void settle(struct run *run)
{
	if (run->state == RUN_GRANTED && run->reply.phase == RUN_DELIVERING &&
	    run->undelivered_bytes == 0 && !fate_is_awaited(&run->fate)) {
		run_reply_delivered(&run->reply);
		set_deadline(run, run->kind == RUN_ONCE ? run->input.request.timeout_ms :
							  limits.deliver_ms);
	}
	if (!wants_stdin(run))
		run_input_done(&run->input);
	account(run);
	if (run->state == RUN_REPLYING || (run->state == RUN_GRANTED && run->reply_by_lines))
		send_reply(run);

	/* The reply has gone first: tearing a sandbox down takes CPU time from it. */
	if (run->state == RUN_ENDED) {
		destroy(run);
		return;
	}
	if (run->state == RUN_REPLYING)
		release_sandbox(run);
	if (run->state == RUN_GRANTED)
		watch_agent(run);
	conn_pause_body(run->conn, run->parsing || run->input.frames.len >= STDIN_BACKLOG_BYTES);
}

static void on_agent(uv_poll_t *poll, int status, int events)
{
	struct run *run = poll->data;

	events = watch_events(&run->watch, status, events);
	if (events & UV_READABLE)
		read_agent(run);
	if ((events & UV_WRITABLE) && wants_stdin(run))
		write_agent(run);
	settle(run);
}

/* The output of a command that has been killed can take any time to reach a slow client. */
static void bear_with_agent(struct run *run)
{
	if (run->heard || is_held_up(run))
		set_deadline(run, limits.overdue_ms);
	else
		end_broken(run, "the sandbox did not end the command at its timeout", 0);
	run->heard = false;
}

static void on_deadline(uv_timer_t *timer)
{
	struct run *run = timer->data;
	enum run_phase phase = run->reply.phase;

	for (int i = 0; i < LAST_READS && read_agent(run); i++)
		continue;
	if (run->state == RUN_GRANTED && !fate_is_awaited(&run->fate)) {
		if (run->reply.phase < RUN_RUNNING) {
			end_broken(run, "the sandbox did not take the request", limits.deliver_ms);
		} else if (phase > RUN_RUNNING) {
			end_broken(run, "the sandbox did not hand over its files",
				   limits.collect_ms);
		} else if (run->kind != RUN_ONCE) {
			if (phase == RUN_RUNNING && run->reply.phase == RUN_RUNNING)
				bear_with_agent(run);
		} else if (run->reply.phase == RUN_RUNNING) {
			run->exited_us = monotonic_us();
			run_reply_time_out(&run->reply);
			finish(run);
		}
	}
	settle(run);
}

static int add_granted(struct run *run, const struct broker_msg *grant, struct problem *problem)
{
	struct run_input *in = &run->input;

	if (grant->variables.len > 0 &&
	    run_request_add_variables(&in->request, grant->variables, &in->frames, problem) < 0)
		return -EINVAL;
	if (run->kind != RUN_ONCE || grant->mounts.count == 0)
		return 0;
	run->has_volumes = true;
	return run_request_add_mounts(&in->request, &grant->mounts, &in->frames, problem);
}

static bool breaks_seal(const struct run *run)
{
	return run->is_sealed && run->input.streamed;
}

static void on_withdrawn(struct review *review, const struct problem *why)
{
	struct run *run = container_of(review, struct run, review);

	run->is_sealed = true;
	run->sealed_why = *why;
	run->input.streamed = false;
	if (run->input.request.terminal)
		end_with(run, why);
	settle(run);
}

static int take_terms(struct run *run, const struct broker_msg *grant, struct problem *problem)
{
	struct run_input *in = &run->input;
	size_t before = in->frames.len;
	struct terms terms;

	if (terms_put_first(grant->terms, &terms, &in->frames, problem) < 0)
		return -EINVAL;
	in->request.exec_end += in->frames.len - before;
	if (!in->by_lines || run->kind == RUN_ATTACH)
		return 0;

	uint32_t kind = terms_feed_kind(&terms, in->request.terminal);

	run->is_sealed = !(terms.feeds & kind);
	if (run->is_sealed) {
		problem_set(&run->sealed_why, PROBLEM_POLICY_DENIED,
			    "the command may get no input: %s",
			    kind ? terms.feeds_rule : "it was approved without any");
		*problem = run->sealed_why;
		return breaks_seal(run) ? -EINVAL : 0;
	}
	run->review.request.feeds = kind;
	run->review.withdrawn = on_withdrawn;
	review_watch(&run->review, run->ask.peer,
		     run->kind == RUN_ONCE ? grant->grant.sandbox : grant->sandbox.id);
	return 0;
}

static void on_granted(struct ask *ask, const struct broker_msg *grant, struct channel_fds *fds)
{
	struct run *run = container_of(ask, struct run, ask);
	struct problem problem;

	run->agent = take_fd(&fds->fd[GRANT_FD_AGENT]);
	if (run->kind == RUN_ONCE)
		run->lease = take_fd(&fds->fd[GRANT_FD_LEASE]);
	else
		streams_open += run->agent >= 0;
	run->state = RUN_GRANTED;
	run->granted_us = monotonic_us();
	outcome_begin(&run->result, ask, grant);
	fate_watch(&run->fate, run->kind == RUN_ONCE ? grant->grant.sandbox : grant->sandbox.id,
		   run->agent);
	if (add_granted(run, grant, &problem) < 0 || take_terms(run, grant, &problem) < 0) {
		end_with(run, &problem);
		settle(run);
		return;
	}
	run->undelivered_bytes = run->input.request.exec_end;
	/* First of all, so that the guest wakes while the rest is done. */
	write_agent(run);

	run_reply_init(&run->reply, &run->input.request, grant, run->reply_by_lines);
	run->watching = uv_poll_init(run->timer.loop, &run->watch.poll, run->agent) == 0;
	run->watch.poll.data = run;
	run->open_handles += run->watching;
	if (!run->watching)
		end_broken(run, "the sandbox's stream cannot be watched", 0);
	else if (run->undelivered_bytes > 0)
		set_deadline(run, limits.deliver_ms);
	settle(run);
}

static void on_refused(struct ask *ask, const struct problem *problem)
{
	struct run *run = container_of(ask, struct run, ask);

	end_with(run, problem);
	settle(run);
}

static void on_held(struct ask *ask, const struct broker_msg *notice)
{
	struct run *run = container_of(ask, struct run, ask);

	conn_send_held(run->conn, notice->held.approval, notice->held.left_ms);
}

static int ask_broker(struct run *run, struct problem *problem)
{
	account(run);
	if (run->state != RUN_READING)
		return 0;
	if (run->kind != RUN_ONCE && streams_admit(run->conn, problem) < 0)
		return -EBUSY;
	conn_untime_body(run->conn);
	run->state = RUN_ASKING;
	run->asked_us = monotonic_us();
	snprintf(run->use.detail, sizeof(run->use.detail), "%s", run->input.request.command);
	run->ask.wish = buf_span(&run->input.request.wish);
	run->ask.deed = buf_span(&run->input.request.deed);
	run->ask.policy = buf_span(&run->input.request.policy);
	return ask_start(&run->ask, problem);
}

static void on_fed(struct run_input *in, int result, const struct problem *problem)
{
	struct run *run = container_of(in, struct run, input);
	struct problem refusal;

	run->parsing = NULL;
	if (result < 0)
		end_with(run, problem);
	else if (breaks_seal(run))
		end_with(run, &run->sealed_why);
	else if (run->state == RUN_READING && in->ready && ask_broker(run, &refusal) < 0)
		end_with(run, &refusal);
	else if (run->state == RUN_GRANTED && !(run->watch.events & UV_WRITABLE))
		write_agent(run);
	settle(run);
}

static void on_body(struct handler *h, struct span bytes, bool last)
{
	struct run *run = container_of(h, struct run, handler);
	struct problem problem;

	if (!wants_stdin(run))
		return;
	if (run->kind == RUN_ATTACH) {
		if (last)
			on_fed(&run->input, 0, NULL);
		return;
	}
	if (slow_feed_needed(&run->input, bytes, last))
		run->parsing = slow_feed_start(&run->input, bytes, last, on_fed);
	if (run->parsing) {
		conn_untime_body(run->conn);
		settle(run);
	} else {
		on_fed(&run->input, run_input_feed(&run->input, bytes, last, &problem), &problem);
	}
}

static void on_room(struct handler *h)
{
	settle(container_of(h, struct run, handler));
}

static void on_abort(struct handler *h, const struct problem *problem)
{
	struct run *run = container_of(h, struct run, handler);

	outcome_fail(&run->result, problem);
	if (problem)
		end_with(run, problem);
	else
		run->state = RUN_ENDED;
	settle(run);
}

static int read_query(struct run *run, const struct visit *v, struct problem *problem)
{
	static const char *const none[] = { NULL };
	struct run_input *in = &run->input;

	in->ready = run->kind == RUN_ATTACH;
	if (run->kind == RUN_ATTACH)
		return run_request_parse_attach(v->request->query, v->number, &in->request,
						&in->frames, problem);
	return run->kind == RUN_EXEC ? query_check(v->request->query, none, problem) : 0;
}

void route_run(const struct visit *v)
{
	enum run_kind kind = v->variant;
	const struct http_request *request = v->request;
	struct conn *c = v->conn;
	bool by_lines = http_lists(request, "Content-Type", HTTP_NDJSON);
	struct problem problem;

	if (!by_lines && request->length > RUN_BODY_MAX) {
		problem_set(&problem, PROBLEM_TOO_LARGE, "the request is over %llu bytes",
			    RUN_BODY_MAX);
		conn_send_problem(c, &problem);
		return;
	}

	struct run *run = malloc(sizeof(*run));

	if (!run) {
		problem_no_memory(&problem);
		conn_send_problem(c, &problem);
		return;
	}
	*run = (struct run){
		.handler = { .body = on_body, .room = on_room, .abort = on_abort },
		.hoard.evicted = on_evicted,
		.for_guest = conn_is_guest(c),
		.kind = kind,
		.use = { .action = kind == RUN_EXEC ? USE_EXEC : USE_PROCESS_ATTACH,
			 .pass = v->pass },
		.ask = { .type = kind == RUN_ONCE ? BROKER_ASK_RUN : BROKER_ASK_USE,
			 .use = &run->use,
			 .peer = v->peer,
			 .labels = v->labels,
			 .hasty = http_lists(request, "Prefer", NO_QUEUE_PREFERENCE),
			 .template = run->input.request.template,
			 .command = run->input.request.command,
			 .mounts = &run->input.request.mounts,
			 .answered = on_granted,
			 .refused = on_refused,
			 .held = on_held },
		.conn = c,
		.reply_by_lines = kind == RUN_ATTACH || http_lists(request, "Accept", HTTP_NDJSON),
		.agent = -1,
		.lease = -1,
		.open_handles = 1,
		.began_us = monotonic_us(),
	};
	run_input_init(&run->input, by_lines);
	run->input.request.kind = kind;
	uv_timer_init(conn_loop(c), &run->timer);
	run->timer.data = run;
	if (read_query(run, v, &problem) < 0) {
		end_with(run, &problem);
		destroy(run);
		return;
	}
	conn_attach(c, &run->handler);
}
