/* E2B's process.Process, and the /v1 routes of processes. Those that answer as a run does are there. */
#include "lib/clock.h"
#include "supervisor/gateway/call/call.h"
#include "supervisor/gateway/call/deeds.h"
#include "supervisor/gateway/conn/connect.h"
#include "supervisor/gateway/conn/query.h"
#include "supervisor/gateway/limits.h"
#include "supervisor/gateway/run/process_reply.h"
#include "supervisor/gateway/run/process_request.h"
#include "supervisor/gateway/run/run_request.h"

#define KEEPALIVE_DEFAULT_S 50
#define KEEPALIVE_MAX_S 86400
#define HELD_NOTICE_MS 2000
/* About what jansson needs for a short string, and for an object's member. */
#define VALUE_BYTES 128

struct process_call {
	struct call call;
	struct process_request request;
	uint64_t deadline_ms;  /* the client's, or NEVER */
	uint64_t keepalive_ms; /* between events */
	uint64_t quiet_ms;     /* when the silence will have lasted that long, or too long */
	char approval[APPROVAL_ID_SIZE]; /* that it waits for, or empty */
	struct process_events events;
	json_t *items;
	struct buf text; /* of StreamInput */
};

static void on_done(struct call *c)
{
	struct process_call *p = (struct process_call *)c;

	process_events_done(&p->events);
	json_decref(p->items);
	buf_done(&p->text);
}

static void allow_silence(struct process_call *p, uint64_t ms)
{
	uint64_t now_ms = monotonic_ms();

	p->quiet_ms = now_ms + ms;
	call_set_timer(&p->call, MIN(ms, p->deadline_ms - MIN(p->deadline_ms, now_ms)));
}

static void refuse_late(struct process_call *p)
{
	call_refuse(&p->call, PROBLEM_REQUEST_TIMEOUT, "the %s ran past its timeout of %llu ms",
		    p->request.method == METHOD_START ? "command" : "request",
		    (unsigned long long)p->request.timeout_ms);
}

static void on_timer(struct call *c)
{
	struct process_call *p = (struct process_call *)c;
	uint64_t now_ms = monotonic_ms();

	if (now_ms >= p->deadline_ms && p->approval[0]) {
		call_refuse(c, PROBLEM_NOT_APPROVED,
			    "the approval %s is still pending at the request's timeout of %llu ms; "
			    "send the same request again to wait on, or give it a longer timeout",
			    p->approval, (unsigned long long)p->request.timeout_ms);
	} else if (now_ms >= p->deadline_ms) {
		refuse_late(p);
	} else if (now_ms < p->quiet_ms) {
		allow_silence(p, p->quiet_ms - now_ms);
	} else if (p->request.method == METHOD_STREAM_INPUT || conn_congested(c->visit.conn)) {
		/* It is the client that we wait for. */
		allow_silence(p, p->keepalive_ms);
	} else if (p->events.phase == EVENTS_RUNNING) {
		call_emit(c, process_keepalive());
		allow_silence(p, p->keepalive_ms);
	} else {
		call_refuse(c, PROBLEM_SANDBOX_FAILED, "the operation made no progress for %u ms",
			    limits.agent_ms);
	}
}

/* The agent kills the command at its timeout, and the client should hear of that after it. */
static void start_clock(struct process_call *p)
{
	p->deadline_ms = p->request.timeout_ms ? monotonic_ms() + p->request.timeout_ms : NEVER;
	if (p->request.method == METHOD_START && p->deadline_ms != NEVER)
		p->deadline_ms += limits.overdue_ms;
	allow_silence(p, limits.agent_ms);
}

/* The SDKs hang up at their timeout, so they are told a little sooner what they were waiting for. */
static void on_held(struct call *c, const struct broker_msg *notice)
{
	struct process_call *p = (struct process_call *)c;

	if (p->deadline_ms != NEVER && !p->approval[0])
		p->deadline_ms -= (p->request.method == METHOD_START ? limits.overdue_ms : 0) +
				  MIN(p->request.timeout_ms / 4, HELD_NOTICE_MS);
	memcpy(p->approval, notice->held.approval, sizeof(p->approval));
	allow_silence(p, notice->held.left_ms + limits.storage_ms);
}

static void on_granted(struct call *c, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct process_call *p = (struct process_call *)c;

	(void)answer;
	(void)fds;
	if (p->approval[0])
		start_clock(p);
	p->approval[0] = '\0';
}

static int read_head(struct process_call *p, struct problem *problem)
{
	static const char *const none[] = { NULL };
	const struct visit *v = &p->call.visit;
	uint64_t keepalive_s = 0;

	p->request.method = v->variant;
	p->request.pid = v->number;
	if (query_check(v->request->query, none, problem) < 0 ||
	    header_number(v->request, "Connect-Timeout-Ms", PROCESS_TIMEOUT_MAX_MS,
			  &p->request.timeout_ms, problem) < 0 ||
	    header_number(v->request, "Keepalive-Ping-Interval", KEEPALIVE_MAX_S, &keepalive_s,
			  problem) < 0)
		return -EINVAL;
	p->keepalive_ms = 1000 * (keepalive_s ?: KEEPALIVE_DEFAULT_S);
	start_clock(p);
	return 0;
}

static void ask(struct process_call *p)
{
	struct call *c = &p->call;
	struct span frames = buf_span(&c->to_agent);
	struct problem problem;
	int r = 0;

	if (p->request.action == USE_EXEC)
		r = deed_of_start(frames, NULL, &c->deed, &problem);
	else if (p->request.action == USE_PROCESS_INPUT)
		r = deed_of_input(frames, p->request.method == METHOD_STREAM_INPUT, &c->deed,
				  &problem);
	if (r < 0)
		call_fail(c, &problem);
	call_use(c, p->request.action, p->request.detail);
}

static void begin(struct call *c, json_t *body)
{
	struct process_call *p = (struct process_call *)c;
	struct problem problem;

	if (c->visit.variant == METHOD_START)
		call_tell_user(c);
	if (read_head(p, &problem) < 0 ||
	    (body && process_request_parse(&p->request, body, &c->to_agent, &problem) < 0))
		call_fail(c, &problem);
	else if (body)
		ask(p);
}

static void hear_event(struct call *c, const struct agent_msg *m)
{
	struct process_call *p = (struct process_call *)c;
	cleanup_json json_t *events = json_array();
	bool started = p->events.phase != EVENTS_STARTING;
	uint64_t before = p->events.offsets[0] + p->events.offsets[1];
	int r = process_event(&p->events, m, events);
	struct process_msg passed;

	if (r == -ENOMEM) {
		call_no_memory(c);
	} else if (r < 0) {
		call_broken(c);
	} else if (p->events.phase == EVENTS_DONE) {
		call_flush(c);
		call_finish(c);
	} else if (p->events.timed_out && p->request.method == METHOD_START) {
		call_flush(c);
		refuse_late(p);
	} else if (json_array_size(events) > 0) {
		for (size_t i = 0; i < json_array_size(events); i++)
			call_emit(c, json_incref(json_array_get(events, i)));
		allow_silence(p, p->events.phase == EVENTS_RUNNING ? p->keepalive_ms :
								     limits.agent_ms);
	}
	/* Each of these replaces the last, so an agent that does not read them loses nothing. */
	if (started && p->events.offsets[0] + p->events.offsets[1] > before &&
	    c->to_agent.len < AGENT_DATA_MAX) {
		passed.type = PROCESS_PASSED;
		memcpy(passed.passed, p->events.offsets, sizeof(passed.passed));
		call_tell_family(c, AGENT_PROCESS, process_msg_fields, &passed);
	}
}

/* A byte that is not ASCII may become U+FFFD, which takes three. */
static size_t weight_of(struct span strings)
{
	size_t bytes = 0;

	for (size_t i = 0; i < strings.len; i++)
		bytes += !strings.data[i] ? VALUE_BYTES : strings.data[i] < 0x80 ? 1 : 3;
	return bytes;
}

static void add_item(struct process_call *p, const struct process_info *info)
{
	struct call *c = &p->call;
	size_t held_max = 2 * limits.reply_bytes;

	c->kind_bytes += sizeof(*info) + weight_of(span_text(info->cwd)) + weight_of(info->argv) +
			 weight_of(info->env);
	if (c->kind_bytes > held_max)
		call_refuse(c, PROBLEM_TOO_LARGE, "the list would take over %zu bytes", held_max);
	else if (json_array_append_new(p->items, process_info_json(info, c->visit.dialect)) < 0)
		call_no_memory(c);
}

static void hear_list(struct call *c, const struct agent_msg *m)
{
	struct process_call *p = (struct process_call *)c;
	struct process_msg item;

	p->items = p->items ?: json_array();
	if (m->type == AGENT_DONE)
		call_reply(c, 200, json_pack("{s:O}", "processes", p->items));
	else if (!call_hear_family(c, m, AGENT_PROCESS, process_msg_fields, &item))
		return;
	else if (item.type != PROCESS_INFO)
		call_broken(c);
	else
		add_item(p, &item.info);
}

static void hear_done(struct call *c, const struct agent_msg *m)
{
	if (m->type != AGENT_DONE) {
		call_broken(c);
	} else if (c->visit.dialect == DIALECT_V1) {
		call_reply_empty(c);
	} else if (c->visit.dialect == DIALECT_UNARY) {
		call_reply(c, 200, json_object());
	} else {
		call_emit(c, json_object());
		call_finish(c);
	}
}

static void take_messages(struct call *c, struct span bytes, bool last)
{
	struct process_call *p = (struct process_call *)c;
	bool asked = p->request.selected;
	struct problem problem;

	p->text.max = 2 * PROCESS_MESSAGE_MAX;
	if (field_check_room(buf_put(&p->text, bytes.data, bytes.len), &problem) < 0 ||
	    process_request_feed(&p->request, &p->text, last, &c->to_agent, &problem) < 0)
		call_fail(c, &problem);
	else if (!asked && p->request.selected)
		ask(p);
	c->kind_bytes = p->text.capacity;
}

static void route_process(const struct visit *v)
{
#define COMMON                                                                      \
	.size = sizeof(struct process_call), .begin = begin, .granted = on_granted, \
	.held = on_held, .timer = on_timer, .done = on_done
	static const struct call_kind events = { COMMON, .json_max = PROCESS_BODY_MAX,
						 .heard = hear_event };
	static const struct call_kind control = { COMMON, .json_max = PROCESS_BODY_MAX,
						  .heard = hear_done };
	static const struct call_kind list = { COMMON, .heard = hear_list };
	static const struct call_kind input = { COMMON, .body = take_messages, .heard = hear_done };
	static const struct call_kind *const kinds[PROCESS_METHODS] = {
		[METHOD_START] = &events,
		[METHOD_CONNECT] = &events,
		[METHOD_LIST] = &list,
		[METHOD_STREAM_INPUT] = &input,
	};

	call_start(v, kinds[v->variant] ?: &control);
}

#define RPC(name) "POST", "/process.Process/" name, route_process

const struct route process_routes[] = {
	{ RPC("Start"), DIALECT_STREAM, METHOD_START },
	{ RPC("Connect"), DIALECT_STREAM, METHOD_CONNECT },
	{ RPC("StreamInput"), DIALECT_STREAM, METHOD_STREAM_INPUT },
	{ RPC("List"), DIALECT_UNARY, METHOD_LIST },
	{ RPC("SendInput"), DIALECT_UNARY, METHOD_SEND_INPUT },
	{ RPC("CloseStdin"), DIALECT_UNARY, METHOD_CLOSE_STDIN },
	{ RPC("Update"), DIALECT_UNARY, METHOD_UPDATE },
	{ RPC("SendSignal"), DIALECT_UNARY, METHOD_SEND_SIGNAL },
	{ "POST", "/v1/sandboxes/{id}/exec", route_run, DIALECT_V1, RUN_EXEC },
	{ "GET", "/v1/sandboxes/{id}/processes", route_process, DIALECT_V1, METHOD_LIST },
	{ "GET", "/v1/sandboxes/{id}/processes/{pid}/output", route_run, DIALECT_V1, RUN_ATTACH },
	{ "POST", "/v1/sandboxes/{id}/processes/{pid}/input", route_process, DIALECT_V1,
	  METHOD_V1_INPUT },
	{ "POST", "/v1/sandboxes/{id}/processes/{pid}/signal", route_process, DIALECT_V1,
	  METHOD_V1_SIGNAL },
	{ 0 },
};
