/* Reads one HTTP reply of a node, which is not trusted. No I/O happens here. */
#pragma once

#include <llhttp.h>

#include "cli/json.h"
#include "lib/error.h"
#include "lib/msg/broker_msg.h"
#include "lib/msg/held_notice.h"

/* Takes one line of a streamed reply, borrowed. A negative result ends the reply with that error. */
typedef int reply_event_fn(void *context, const json_t *event, struct error *err);
/* Takes the next piece of a reply that is plain bytes, likewise. */
typedef int reply_bytes_fn(void *context, struct span bytes, struct error *err);

struct reply {
	llhttp_t parser;
	reply_event_fn *on_event;
	reply_bytes_fn *on_bytes; /* may be set after reply_init(), in place of on_event */
	void *context;
	struct buf pending; /* the body, or the line so far */
	size_t head_bytes;
	/* From the last interim reply which said that the request waits for an approver. */
	char notice[96];
	char approval[APPROVAL_ID_SIZE]; /* empty if there was none */
	uint64_t held_ms;
	bool in_body;
	bool complete;
	bool keeps_connection; /* once complete */
	json_t *document;      /* the body, once complete, unless it was streamed */
	size_t document_bytes;
	int failure;
	struct error *err;
};

/* With on_event, a successful reply is taken as one JSON object a line. It must not move later. */
void reply_init(struct reply *reply, reply_event_fn *on_event, void *context);
void reply_done(struct reply *reply);

/*
 * Takes the next bytes; none means that the connection has ended. Returns 0, or an error after
 * which it takes no more: -EREMOTEIO is the node's own refusal, with its message.
 */
int reply_feed(struct reply *reply, struct span bytes, struct error *err);

/* Words an error object of the API, and returns -EREMOTEIO. */
int reply_refusal(const json_t *problem, struct error *err);

/* Whether the node refused the request with that code. */
static inline bool reply_refused_as(const struct reply *reply, const char *code)
{
	return strcmp(json_text(reply->document, "code"), code) == 0;
}
