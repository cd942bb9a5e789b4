/* A stream to egress (lib/egress/relay_msg.h), from its question to the first answer. */
#pragma once

#include "guest/agent/net/loop.h"
#include "lib/egress/relay_msg.h"

/* More wait their turn. It is under the vmm's limit, which counts a stream a little longer than we do. */
#define CALLS_MAX (RELAY_STREAMS_MAX - 16)

struct call;
/* What goes wrong on the way comes as DENIED or FAILED too. It may end the call, and free it. */
typedef void call_fn(struct call *c, const struct relay_msg *answer);

struct call {
	struct list node;
	struct watch stream;
	struct buf in, out; /* after the answer, in has what followed it */
	call_fn *answered;
	bool crowded; /* the sandbox had all the connections that it may when this was made */
};

/* Returns a stream to egress that may still be connecting, or -errno. Tests put their own here. */
extern int (*call_dial)(void);

/* The answer comes later, and once. Returns 0, or -ENOMEM with nothing to end. */
int call_start(struct call *c, const struct relay_msg *question, call_fn *answered);
void call_end(struct call *c);
/* Lets the host send more ahead of our reading. */
void call_widen(struct call *c);

/* Dials for those whose turn has come. It follows each turn of the loop. */
void calls_advance(void);
