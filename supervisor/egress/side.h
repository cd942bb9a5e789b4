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

/* Passes on what one has sent, and then its end. Returns 1 if anything moved, 0, or -ENOMEM. */
static inline int side_pass(struct side *from, struct side *to)
{
	size_t len = to->out.len < SIDE_BACKLOG_BYTES ? MIN(from->in.len, SIDE_BACKLOG_BYTES) : 0;
	bool ends = from->in_ended && len == from->in.len && !to->out_ended;

	if (len > 0 && buf_put(&to->out, from->in.data, len) < 0)
		return -ENOMEM;
	buf_drop(&from->in, len);
	to->out_ended |= ends;
	return len > 0 || ends;
}
