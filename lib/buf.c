#include "lib/buf.h"

#include <assert.h>

#include "lib/util.h"

#define BUF_FIRST_CAPACITY 256

void buf_done(struct buf *b)
{
	free(b->base);
	*b = BUF_INIT(b->max);
}

void buf_wipe(struct buf *b)
{
	if (b->base)
		explicit_bzero(b->base, b->capacity);
	buf_done(b);
}

int buf_reserve(struct buf *b, size_t len)
{
	if (len > b->max - b->len)
		return -EMSGSIZE;

	size_t dropped = b->base ? (size_t)(b->data - b->base) : 0;

	if (b->base && len <= b->capacity - dropped - b->len)
		return 0;
	if (dropped > 0) {
		memmove(b->base, b->data, b->len);
		b->data = b->base;
	}

	/* Half as much again as is needed, so that neither moving nor growing is done often. */
	size_t needed = b->len + len;
	size_t capacity = MAX(needed + needed / 2, BUF_FIRST_CAPACITY);

	if (capacity <= b->capacity)
		return 0;

	uint8_t *grown = realloc(b->base, capacity);

	if (!grown)
		return -ENOMEM;
	b->base = b->data = grown;
	b->capacity = capacity;
	return 0;
}

int buf_put(struct buf *b, const void *data, size_t len)
{
	int r = buf_reserve(b, len);

	if (r < 0 || len == 0)
		return r;
	memcpy(b->data + b->len, data, len);
	b->len += len;
	return 0;
}

int buf_put_string(struct buf *b, const char *text)
{
	return buf_put(b, text, strlen(text) + 1);
}

void buf_drop(struct buf *b, size_t len)
{
	assert(len <= b->len);
	b->len -= len;
	b->data = b->len > 0 ? b->data + len : b->base;
}

int buf_read(struct buf *b, int fd, size_t len)
{
	len = MIN(MIN(len, b->max - b->len), (size_t)INT32_MAX);
	if (len == 0)
		return -EMSGSIZE;

	int r = buf_reserve(b, len);

	if (r < 0)
		return r;

	ssize_t n = read(fd, b->data + b->len, len);

	if (n < 0)
		return -errno;
	b->len += n;
	return (int)n;
}

int buf_flush(struct buf *b, int fd)
{
	while (b->len > 0) {
		ssize_t n = write(fd, b->data, b->len);

		if (n < 0)
			return errno == EAGAIN ? 0 : -errno;
		buf_drop(b, n);
	}
	return 0;
}
