/* Reads a guest's HTTP/1 requests, strictly, by llhttp. */
#pragma once

#include <llhttp.h>

#include "lib/error.h"
#include "supervisor/egress/head.h"

struct request {
	struct head head;
	struct head trailers; /* its headers alone */
	bool has_head, complete;

	llhttp_t parser;
	bool has_target;
	uint64_t left;	 /* of a body that is not chunked */
	size_t overhead; /* taken since the last byte of a body */
	struct buf *out;
	bool framed;
};

void request_init(struct request *q);
void request_done(struct request *q);

/*
 * Each takes bytes from the front of in, and returns 0 or a negative errno, after which there is no
 * telling where the next request starts: -EBADMSG, or -EMSGSIZE past HEAD_BYTES_MAX. The message
 * quotes nothing of the request.
 */

int request_take_head(struct request *q, struct buf *in, struct error *err);
/*
 * Appends at most SIDE_BACKLOG_BYTES to out, unless that is NULL. If framed, chunks keep their sizes
 * and lose their extensions, and the last one is left to the caller.
 */
int request_take_body(struct request *q, struct buf *in, struct buf *out, bool framed,
		      struct error *err);
