#include "supervisor/gateway/conn/gzip.h"

/* The largest window, and gzip's header in place of zlib's. */
#define GZIP_WINDOW (MAX_WBITS + 16)
#define MEMORY_LEVEL 8
#define PACK_STEP_BYTES (32 * KIB)

int gzip_unpack(struct gzip *g, struct buf *in, uint8_t *out, size_t size, struct problem *problem)
{
	z_stream *z = &g->stream;
	int r = Z_OK;

	if (!g->end && inflateInit2(z, GZIP_WINDOW) != Z_OK)
		return problem_no_memory(problem);
	g->end = inflateEnd;
	z->next_in = in->data;
	z->avail_in = in->len;
	z->next_out = out;
	z->avail_out = size;
	while (z->avail_out > 0 && (g->whole ? z->avail_in > 0 : r == Z_OK)) {
		/* Several members in a row are one file. */
		if (g->whole)
			inflateReset(z);
		r = inflate(z, Z_NO_FLUSH);
		g->whole = r == Z_STREAM_END;
	}
	if (r == Z_MEM_ERROR)
		return problem_no_memory(problem);
	if (r != Z_OK && r != Z_STREAM_END && r != Z_BUF_ERROR)
		return problem_invalid(problem, "the body is not valid gzip: %s",
				       z->msg ?: zError(r));
	buf_drop(in, in->len - z->avail_in);
	return (int)(size - z->avail_out);
}

int gzip_pack(struct gzip *g, struct span bytes, bool last, struct buf *out)
{
	z_stream *z = &g->stream;

	/* The fastest level: every other client waits meanwhile. */
	if (!g->end && deflateInit2(z, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
				    Z_DEFAULT_STRATEGY) != Z_OK)
		return -ENOMEM;
	g->end = deflateEnd;
	z->next_in = bytes.data;
	z->avail_in = bytes.len;
	do {
		int r = buf_reserve(out, PACK_STEP_BYTES);

		if (r < 0)
			return r;
		z->next_out = out->data + out->len;
		z->avail_out = PACK_STEP_BYTES;
		deflate(z, last ? Z_FINISH : Z_NO_FLUSH);
		out->len += PACK_STEP_BYTES - z->avail_out;
	} while (z->avail_out == 0);
	return 0;
}

void gzip_done(struct gzip *g)
{
	if (g->end)
		g->end(&g->stream);
	g->end = NULL;
}
