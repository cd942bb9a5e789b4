/* One party to a connection, as bytes in memory. The layers between guest and server do no I/O. */
#pragma once

#include "lib/buf.h"
#include "lib/util.h"

/* Whoever fills a buffer adds nothing while it holds this much, and at most this much at a time. */
#define SIDE_BACKLOG_BYTES (64 * KIB)
#define SIDE_BUFFER_MAX (4 * SIDE_BACKLOG_BYTES)

struct side {
	struct buf in;	/* what it has sent */
	bool in_ended;	/* and nothing will be added to that: a half-close */
	struct buf out; /* what it is to be sent */
	bool out_ended; /* and then a half-close */
};

#define SIDE_INIT \
	((struct side){ .in = BUF_INIT(SIDE_BUFFER_MAX), .out = BUF_INIT(SIDE_BUFFER_MAX) })

static inline void side_done(struct side *side)
{
	buf_done(&side->in);
	buf_done(&side->out);
}
