/* A queue of bytes that grows up to a stated bound: put at the back, drop from the front. */
#pragma once

#include "lib/cursor.h"

struct buf {
	uint8_t *data; /* the first byte held; moves when the buffer changes */
	size_t len;
	size_t max;
	uint8_t *base;
	size_t capacity;
};

/* An empty buffer that will hold at most max_bytes. It allocates nothing until it is used. */
#define BUF_INIT(max_bytes) ((struct buf){ .max = (max_bytes) })
#define cleanup_buf __attribute__((cleanup(buf_done)))

/* Frees the memory. The buffer is left empty, with its bound, and can be used again. */
void buf_done(struct buf *b);
/* The same, having zeroed it. What the buffer left behind when it grew is out of reach. */
void buf_wipe(struct buf *b);

/* Each returns 0, or -EMSGSIZE past the bound or -ENOMEM, with the contents unchanged. */

/* Makes room for len more bytes at data + len. Fill them, then add to b->len. */
int buf_reserve(struct buf *b, size_t len);
int buf_put(struct buf *b, const void *data, size_t len);
/* Puts the text and its NUL, as cursor_string() takes it. */
int buf_put_string(struct buf *b, const char *text);

/* Drops the first len bytes, which it must hold. Their memory stays valid until the next put. */
void buf_drop(struct buf *b, size_t len);

/* One read of at most len bytes, fewer near the bound. Returns the count, 0 at the end, or -errno. */
int buf_read(struct buf *b, int fd, size_t len);
/* Writes and drops as much as fd takes. Returns 0, also when fd would block, or -errno. */
int buf_flush(struct buf *b, int fd);

static inline struct span buf_span(const struct buf *b)
{
	return span_of(b->data, b->len);
}
