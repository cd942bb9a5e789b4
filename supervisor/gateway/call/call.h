/*
 * One operation on a sandbox, from its request to the end of its reply: the body, the question to the
 * broker, and the stream to the agent. It holds each side back while the other is behind. A kind of
 * call says only what the bytes mean, in callbacks; its own struct starts with a struct call.
 *
 * The functions below are for those callbacks, and call none of them. Once a call has ended they do
 * nothing, and it is freed when the callback returns.
 */
#pragma once

#include "lib/msg/agent_msg.h"
#include "supervisor/gateway/call/broker_link.h"
#include "supervisor/gateway/call/fate.h"
#include "supervisor/gateway/call/outcome.h"
#include "supervisor/gateway/call/review.h"
#include "supervisor/gateway/hoard.h"
#include "supervisor/gateway/routes.h"
#include "supervisor/gateway/watch.h"

#define CALL_JSON_DEFAULT_MAX (2 * MIB)
#define CALL_NEXT_HEADER "X-Next-Token: "
/* With this much waiting for the agent, the client is not read. */
#define CALL_BACKLOG_BYTES (256 * KIB)

struct call;

/* Only size and begin are required. */
struct call_kind {
	size_t size;	 /* of the kind's own struct, which starts as zeros */
	size_t json_max; /* of the body, if not CALL_JSON_DEFAULT_MAX */
	bool untimed;	 /* it may make no progress for any time, and has no timer() */
	/*
	 * With the body's object, borrowed: {} for an empty body, and for DIALECT_STREAM what its one
	 * frame holds. A kind that has body() is begun at once, with NULL.
	 */
	void (*begin)(struct call *c, json_t *body);
	void (*body)(struct call *c, struct span bytes, bool last);
	/* The broker has said yes. A stream to an agent is the call's by now. */
	void (*granted)(struct call *c, const struct broker_msg *answer, struct channel_fds *fds);
	/* It has said no, and this ends the call in place of call_fail(). */
	void (*refused)(struct call *c, const struct problem *problem);
	/* It has said BROKER_HELD. A kind with a timer() has to allow for the wait. */
	void (*held)(struct call *c, const struct broker_msg *notice);
	/* Any frame of the agent's but FAILED, which ends the call with its problem. Trust none. */
	void (*heard)(struct call *c, const struct agent_msg *m);
	/* The agent has said FAILED, and this ends the call in place of call_fail(). */
	void (*faulted)(struct call *c, const struct problem *problem);
	/* Some of to_agent has left, and less than CALL_BACKLOG_BYTES waits. */
	void (*room)(struct call *c);
	/* After call_set_timer(). A kind without it fails after limits.agent_ms with no progress. */
	void (*timer)(struct call *c);
	/* Frees what the kind holds, however the call ended. */
	void (*done)(struct call *c);
};

struct call {
	struct visit visit;
	struct ask ask;		/* its peer and callbacks are filled in */
	struct sandbox_use use; /* its pass is filled in */
	struct buf to_agent;	/* frames put here are sent as soon as there is a stream */
	struct buf deed;	/* as in deeds.h, for call_use(); empty if the action says it all */
	size_t kind_bytes; /* memory that the kind holds, which counts against the gateway's limits */
	struct outcome_watch result; /* a kind adds the bytes that it sends */
	bool body_held;		     /* set by the kind, which then gets no more of the body */
	bool ended;

	/* The rest is call.c's. */
	const struct call_kind *kind;
	struct handler handler;
	struct buf text, from_agent;
	struct slow_json *parsing;
	struct watch *watch; /* NULL while there is no stream */
	int agent;
	bool agent_deaf, agent_silent, frames_wait;
	struct review review;
	struct fate fate;
	uv_timer_t timer;
	struct hoard hoard;
	bool for_guest;
};

/* A route_fn's whole work. */
void call_start(const struct visit *v, const struct call_kind *kind);

/*
 * Asks the broker for the action on the request's sandbox; a refusal ends the call. detail is for the
 * audit log, or NULL. Asking again closes the last stream, and drops what was queued for it.
 */
void call_use(struct call *c, enum sandbox_action action, const char *detail);
/* The same for a question that the kind has put in c->ask. */
void call_ask(struct call *c);
/* Closes the stream of an operation that is over, while the call goes on. */
void call_hang_up(struct call *c);

/* Each queues a frame for the agent. */
void call_tell(struct call *c, const struct agent_msg *m);
void call_tell_family(struct call *c, enum agent_msg_type type, wire_fn *fields,
		      const void *message);
/* Sends what the stream takes of them now, as the call is about to end. For a kind with no room(). */
void call_flush(struct call *c);
/* Decodes a frame of a family. If it is anything else, the call ends and this returns false. */
bool call_hear_family(struct call *c, const struct agent_msg *m, enum agent_msg_type type,
		      wire_fn *fields, void *message);
/* Queues CONTEXT for the request's account, if it names one: by ?user=, ?username= or Authorization. */
void call_tell_user(struct call *c);

/* A piece of the reply, as conn_send(). The last ends the call. */
void call_send(struct call *c, const struct http_reply *head, struct span bytes, bool last);
/* A whole reply; the head needs no type. It takes the reference, and NULL counts as lack of memory. */
void call_reply(struct call *c, int status, json_t *value);
void call_reply_with(struct call *c, struct http_reply head, json_t *value);
/* The same for JSON that is text already. */
void call_reply_text(struct call *c, struct http_reply head, struct span text);
/* A page of one of E2B's lists, as call_reply(). next is the token of the page after it, or NULL. */
void call_reply_page(struct call *c, json_t *items, const char *next);
/* Status 204. */
void call_reply_empty(struct call *c);
/* One event of a streamed reply: a Connect frame or a line, as the dialect is. It takes the reference. */
void call_emit(struct call *c, json_t *event);
/* Ends a streamed reply in good order. */
void call_finish(struct call *c);

/* Each ends the call, as conn_send_problem(). */
void call_fail(struct call *c, const struct problem *problem);
void call_refuse(struct call *c, enum problem_code code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void call_no_memory(struct call *c);
/* The agent has broken the protocol. */
void call_broken(struct call *c);
/* The broker's answer cannot be decoded. */
void call_misanswered(struct call *c);

/* Replaces the last one. */
void call_set_timer(struct call *c, uint64_t ms);
