/* gzip streams, by zlib, a bounded piece at a time. No I/O. */
#pragma once

#define ZLIB_CONST
#include <zlib.h>

#include "lib/util.h"
#include "supervisor/gateway/problem.h"

/* What zlib holds for one stream, at most. */
#define GZIP_STATE_BYTES (272 * KIB)

/* It starts as zeros, and then serves one direction. It must not move. */
struct gzip {
	z_stream stream;
	int (*end)(z_stream *stream);
	bool whole; /* what has been unpacked so far ends with a checksum that was right */
};

/*
 * Unpacks from the start of in, and drops what it used, until size bytes are made or in is empty.
 * Returns how many were made, or a negative errno with the problem.
 */
int gzip_unpack(struct gzip *g, struct buf *in, uint8_t *out, size_t size, struct problem *problem);
/* Appends what the bytes pack to, which may be nothing yet. Returns 0 or a negative errno. */
int gzip_pack(struct gzip *g, struct span bytes, bool last, struct buf *out);
void gzip_done(struct gzip *g);
