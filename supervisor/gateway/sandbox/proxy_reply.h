/*
 * The reply of a server in a sandbox, taken apart by llhttp so that the gateway can frame it anew. No
 * I/O. The server is not trusted: one reply is all that it gets, and what follows that is dropped.
 */
#pragma once

#include "supervisor/gateway/conn/http.h"

/* Replies of status 1xx before the real one. All are dropped. */
#define PROXY_INTERIM_MAX 1000
#define PROXY_REASON_SIZE 64

enum proxy_stage {
	PROXY_HEAD,
	/* From here on the head is valid. */
	PROXY_BODY,
	PROXY_UPGRADED, /* all further bytes count as the body */
	PROXY_COMPLETE,
};

struct proxy_reply {
	enum proxy_stage stage;
	struct http_reply head;

	llhttp_t llhttp;
	bool to_head, may_upgrade;
	uint32_t interim;
	size_t framing_bytes; /* since the head's start, or the last byte of the body */
	char reason[PROXY_REASON_SIZE];
	struct buf text, lines;
	struct buf *body;
};

/* For the answer to that request. */
void proxy_reply_init(struct proxy_reply *r, const struct http_request *request);
/* Frees the head's headers. More of the body can still be parsed. */
void proxy_reply_done(struct proxy_reply *r);

/* Each returns 0, or a negative errno after which the reply is of no more use. */

/* Appends to body what the bytes hold of it, which is no more than they are. */
int proxy_reply_parse(struct proxy_reply *r, struct span bytes, struct buf *body,
		      struct problem *problem);
/* The server has closed its half in good order, which must complete the reply. */
int proxy_reply_end(struct proxy_reply *r, struct problem *problem);
